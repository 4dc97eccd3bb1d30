## How a worker stages a plane of the source, and writes a plane of results.
<%! from clconv.families.filter.vector import SIDE %>
<%namespace name="copy" file="/vector/lib/copy.mako"/>
<%namespace name="by_vectors" file="/vector/lib/by_vectors.mako"/>

## A last vector overlaps the one before, which spares a scalar tail.
<%def name="copy_row(conversion)">\
if (count < LANES) {
      ROLLED for (index_t i = 0; i < count; i++) to[i] = ${conversion}(from[i], &codes);
    } else {
      BY_VECTORS for (index_t i = 0; i < (count & -LANES); i++) to[i] = ${conversion}(from[i], &codes);
      BY_VECTORS for (index_t i = 0; i < LANES; i++)
        to[count - LANES + i] = ${conversion}(from[count - LANES + i], &codes);
    }\
</%def>

<%def name="declare(p)">\
<% side = min(p.lanes, SIDE) %>\
#define SIDE ${side}
typedef value side __attribute__((ext_vector_type(SIDE)));
typedef struct __attribute__((packed, aligned(sizeof(value)))) { side all; } unaligned_side;
#define SIDE_AT(pointer) (((GLOBAL_MEM unaligned_side *)(pointer))->all)
${copy.declare_shuffles(p.value, side, p.value.bits.stored.removeprefix("ga_").replace("byte", "char"))}\
${by_vectors.declare(p.lanes)}\

/* Some padding of a staged row. `slope` is the step between the cells that it reads, if always 0 or -1. */
typedef struct { index_t at, count, slope; } Margin;
enum { UNEVEN = 2 };
/* A staged row has `count` elements between its two margins. They lie `step` apart from `start` on. */
typedef struct { index_t start, step, count; Margin margins[2]; } RowParts;

/* Fills `edges` with where a tile's rows read their padding. */
INLINE void divide_row(const Image *image, const index_t *origin, const index_t columns, RowParts *parts,
    GLOBAL_MEM index_t *edges)
{
  const ImageAxis *row = &image->axes[ROW];
  const index_t start = origin[ROW] - row->low, length = columns + row->taps - 1, inner = image->inner;
  const index_t low = MIN(MAX(-start, 0), length), high = MAX(MIN(row->size - start, length), low);
  parts->start = (start + low) * row->source_pitch, parts->step = inner > 1 ? 1 : row->source_pitch;
  parts->count = (high - low) * inner;
  for (int side = 0; side < 2; side++) {
    Margin *margin = &parts->margins[side];
    margin->at = side * high * inner, margin->count = (side ? length - high : low) * inner, margin->slope = 0;
    ROLLED for (index_t i = 0; i < margin->count; i++, edges++) {
      *edges = locate_column(margin->at + i, image, origin);
      if (i > 0) margin->slope = i == 1 || *edges - edges[-1] == margin->slope ? *edges - edges[-1] : UNEVEN;
      if (margin->slope < -1 || margin->slope > 0) margin->slope = UNEVEN;
    }
  }
}

/* A mirror and a constant go by vectors. */
INLINE void pad_row(GLOBAL_MEM value *to, GLOBAL_MEM const source_cell *cells, GLOBAL_MEM const index_t *edges,
    const index_t count, const index_t slope, const Codes *codes)
{
  if (count < LANES || slope > 0) {
    ROLLED for (index_t i = 0; i < count; i++) to[i] = edges[i] < 0 ? outside(codes) : value_of(cells[edges[i]], codes);
    return;
  }
  const index_t first = edges[0];
  const value same = first < 0 ? outside(codes) : value_of(cells[first], codes);
  ROLLED for (index_t next = 0; next < count; next += LANES) {
    const index_t at = MIN(next, count - LANES);
    if (slope == 0)
      VEC_AT(to + at) = same;
    else
      BY_VECTORS for (index_t i = 0; i < LANES; i++) to[at + i] = value_of(cells[first - at - i], codes);
  }
}

/* With `is_inside` false, the whole plane is padding. */
OUT_OF_LINE void stage_plane(GLOBAL_MEM value *plane, GLOBAL_MEM const source_cell *source, const bool is_inside,
    GLOBAL_MEM const index_t *reads, GLOBAL_MEM const index_t *edges, const RowParts *parts, const Tiling *tiling,
    GLOBAL_MEM const value *code_table)
{
  const Codes codes = CODES(code_table);
  const value cval = outside(&codes);
  const index_t before = parts->margins[0].count, count = parts->count;
  ROLLED for (index_t row = 0; row < tiling->rows; row++, plane += tiling->pitch) {
    if (!is_inside || reads[row] < 0) {
      BY_VECTORS for (index_t i = 0; i < tiling->pitch; i++) plane[i] = cval;
      continue;
    }
    GLOBAL_MEM const source_cell *cells = source + reads[row], *from = cells + parts->start;
    GLOBAL_MEM value *to = plane + before;
    /* The processor fetches ahead by itself only where one row follows another. */
    if (row + 2 < tiling->rows && reads[row + 2] - reads[row] > 4 * tiling->pitch && parts->step == 1)
      ROLLED for (index_t i = 0; i < count; i += 64 / sizeof(source_cell))
        PREFETCH(source + reads[row + 2] + parts->start + i);
    if (parts->step != 1) {
      ROLLED for (index_t i = 0; i < count; i++) to[i] = value_of(from[i * parts->step], &codes);
    } else ${copy_row("value_of")}
    ROLLED for (const Margin *margin = parts->margins; margin < parts->margins + 2; margin++)
      pad_row(plane + margin->at, cells, edges + (margin - parts->margins) * before, margin->count, margin->slope,
          &codes);
  }
}

/* Writes `count` rows that are neighbours in the target, whose columns lie `step` apart there. They go
 * through `transposed` in squares of SIDE cells. A last square overlaps the one before. */
OUT_OF_LINE void write_across(GLOBAL_MEM target_cell *target, GLOBAL_MEM const value *plane, const index_t count,
    const index_t columns, const index_t step, const index_t pitch, GLOBAL_MEM value *transposed,
    GLOBAL_MEM const value *code_table)
{
  const Codes codes = CODES(code_table);
  ROLLED for (index_t next_column = 0; next_column < columns; next_column += SIDE) {
    const index_t column = MIN(next_column, columns - SIDE);
    ROLLED for (index_t next_row = 0; next_row < count; next_row += SIDE) {
      const index_t row = MIN(next_row, count - SIDE);
      side swap;
% for i in range(side):
      side v${i} = SIDE_AT(plane + (row + ${i}) * pitch + column);
% endfor
${copy.transpose(side)}\
% for i in range(side):
      SIDE_AT(transposed + ${i} * count + row) = v${i};
% endfor
    }
    ROLLED for (index_t line = 0; line < SIDE; line++) {
      GLOBAL_MEM target_cell *to = target + (column + line) * step;
      GLOBAL_MEM const value *from = transposed + line * count;
      ROLLED for (index_t i = 0; i < count; i += 64 / sizeof(target_cell)) PREFETCH(to + SIDE * step + i);
      ${copy_row("cell_of")}
    }
  }
}

/* Writes `columns` coordinates of each row. */
OUT_OF_LINE void write_plane(GLOBAL_MEM target_cell *target, GLOBAL_MEM const value *plane,
    GLOBAL_MEM const index_t *writes, const index_t columns, const Image *image,
    const Tiling *tiling, GLOBAL_MEM value *transposed, GLOBAL_MEM const value *code_table)
{
  const Codes codes = CODES(code_table);
  const index_t inner = image->inner, apart = image->inner_pitch, step = image->axes[ROW].target_pitch;
  const index_t count = columns * inner;
  ROLLED for (index_t row = 0; row < tiling->rows; row++) {
    if (writes[row] < 0) continue;
    GLOBAL_MEM target_cell *to = target + writes[row];
    GLOBAL_MEM const value *from = plane + row * tiling->pitch;
    if (step == inner && apart == 1) {
      ${copy_row("cell_of")}
      continue;
    }
    index_t run = 1;
    while (row + run < tiling->rows && writes[row + run] == writes[row] + run) run++;
    if (inner == 1 && run >= SIDE && columns >= SIDE) {
      write_across(to, from, run, columns, step, tiling->pitch, transposed, code_table);
      row += run - 1;
      continue;
    }
    ROLLED for (index_t within = 0; within < inner; within++)
      ROLLED for (index_t i = 0; i < columns; i++)
        to[i * step + within * apart] = cell_of(from[i * inner + within], &codes);
  }
}
</%def>
