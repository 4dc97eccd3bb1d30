## Copies between strided blocks, which convert, transpose or thin out as the pitches require.
<%namespace name="storage" file="/lib/storage.mako"/>
<%namespace name="vectors" file="/lib/vectors.mako"/>

## The lanes that the copies pick from two vectors. The built-in is a slow call on PoCL, but the
## only form whose lanes Oclgrind follows rightly. `pick` is the unsigned type as wide as a lane.
<%def name="declare_shuffles(dtype, lanes, pick=None)">\
#if defined(__x86_64__) || defined(__aarch64__)
#define SHUFFLE(a, b, picks) __builtin_shufflevector(a, b, picks)
#else
#define SHUFFLE(a, b, picks) shuffle2(a, b, (${pick or "u" + dtype.mask}${lanes})(picks))
#endif
#define ALTERNATE ${", ".join(str(2 * lane + (2 * lane >= lanes)) for lane in range(lanes))}
% for width in (1 << level for level in range(lanes.bit_length() - 1)):
#define LOW_${width} ${", ".join(str(lane + lanes - width if lane & width else lane) for lane in range(lanes))}
#define HIGH_${width} ${", ".join(str(lane + lanes if lane & width else lane + width) for lane in range(lanes))}
% endfor
</%def>

## Leaves the transpose of v0 .. in v0 ..: blocks of 1, 2, 4 .. lanes swap between pairs of rows.
<%def name="transpose(lanes)">\
% for width in (1 << level for level in range(lanes.bit_length() - 1)):
% for low in (row for row in range(lanes) if not row & width):
        swap = SHUFFLE(v${low}, v${low + width}, LOW_${width});
        v${low + width} = SHUFFLE(v${low}, v${low + width}, HIGH_${width});
        v${low} = swap;
% endfor
% endfor
</%def>

## Declares `name`_row, `name`_block and `name`_box, which copy `source` values to `target` ones.
<%def name="declare(name, target, source, lanes)">\
<%
    pointers = f"GLOBAL_MEM {c_type(target)} *restrict to, GLOBAL_MEM const {c_type(source)} *restrict from"
    def load(at):
        return capture(vectors.load, source, lanes, f"from + {at}")
    def move(to, at):
        return capture(storage.store, target, "to", to, capture(storage.load, source, "from", at))
%>\
/* to[i] = from[i * pitch]. A last vector overlaps the one before, which spares a scalar tail. */
INLINE void ${name}_row(${pointers.replace("restrict ", "")},
    const index_t count, const index_t pitch)
{
  if (pitch == 1 && count >= LANES) {
    ROLLED for (index_t i = 0; i < count - LANES; i += LANES) {
      ${vectors.store(target, lanes, "to + i", load("i"))};
      KEEP_LOOP;
    }
    ${vectors.store(target, lanes, "to + count - LANES", load("count - LANES"))};
  } else if (pitch == 2 && count >= LANES) {
    ROLLED for (index_t next = 0; next < count; next += LANES) {
      const index_t i = MIN(next, count - LANES);
      const vec low = ${load("2 * i")}, high = ${load("2 * i + LANES - 1")};
      ${vectors.store(target, lanes, "to + i", "SHUFFLE(low, high, ALTERNATE)")};
    }
  } else {
    ROLLED for (index_t i = 0; i < count; i++) ${move("i", "i * pitch")};
  }
}

/* to[r * to_row + c * to_column] = from[r * from_row + c * from_column] */
OUT_OF_LINE void ${name}_block(${pointers},
    index_t rows, index_t to_row, index_t from_row,
    index_t columns, index_t to_column, index_t from_column)
{
  if (columns == 1 || (to_row == 1 && rows > 1)) {
    SWAP(rows, columns);
    SWAP(to_row, to_column);
    SWAP(from_row, from_column);
  }
  if (to_row == columns * to_column && from_row == columns * from_column) {
    columns *= rows;
    rows = 1;
  }
  if (to_column == 1 && (from_row == 1 || from_row == 2) && from_column != 1 && rows >= LANES && columns >= LANES) {
    for (index_t next_column = 0; next_column < columns; next_column += LANES) {
      ROLLED for (index_t next_row = 0; next_row < rows; next_row += LANES) {
        const index_t r = MIN(next_row, rows - LANES), c = MIN(next_column, columns - LANES);
        const index_t first = r * from_row + c * from_column;
        vec swap;
% for i in range(lanes):
        PREFETCH(from + first + ${i} * from_column + 12 * LANES);
        vec v${i} = ${load(f"first + {i} * from_column")};
% endfor
        if (from_row == 2) {
% for i in range(lanes):
          v${i} = SHUFFLE(v${i}, ${load(f"first + {i} * from_column + LANES - 1")}, ALTERNATE);
% endfor
        }
${transpose(lanes)}\
% for i in range(lanes):
        ${vectors.store(target, lanes, f"to + (r + {i}) * to_row + c", f"v{i}")};
% endfor
      }
    }
  } else if (to_column == 1 && columns >= LANES) {
    for (index_t r = 0; r < rows; r++)
      ${name}_row(to + r * to_row, from + r * from_row, columns, from_column);
  } else {
    if (rows > columns) {
      SWAP(rows, columns);
      SWAP(to_row, to_column);
      SWAP(from_row, from_column);
    }
    for (index_t r = 0; r < rows; r++)
      ROLLED for (index_t c = 0; c < columns; c++)
        ${move("r * to_row + c * to_column", "r * from_row + c * from_column")};
  }
}

/* A box of `channels` channels; extents and pitches are (images, three axes). */
INLINE void ${name}_box(${pointers.replace("restrict ", "")},
    const index_t *extent, const index_t *to_pitch, const index_t *from_pitch,
    const index_t channels, const index_t to_channel, const index_t from_channel)
{
  /* Rows that follow each other on both sides are copied as one. */
  const bool joined = to_pitch[2] == extent[3] * to_pitch[3] && from_pitch[2] == extent[3] * from_pitch[3];
  const index_t rows = joined ? 1 : extent[2], cells = joined ? extent[2] * extent[3] : extent[3];
  for (index_t n = 0; n < extent[0]; n++)
    for (index_t i = 0; i < extent[1]; i++)
      for (index_t j = 0; j < rows; j++)
        ${name}_block(to + n * to_pitch[0] + i * to_pitch[1] + j * to_pitch[2],
            from + n * from_pitch[0] + i * from_pitch[1] + j * from_pitch[2],
            cells, to_pitch[3], from_pitch[3], channels, to_channel, from_channel);
}
</%def>
