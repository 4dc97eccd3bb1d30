## How a worker stages a plane of the source, and writes a plane of results.
<%! from clconv.families.filter.vector import SIDE %>
<%namespace name="copy" file="/vector/lib/copy.mako"/>

## A last vector overlaps the one before, which spares a scalar tail.
<%def name="copy_row(conversion)">\
if (count < LANES) {
      ROLLED for (index_t i = 0; i < count; i++) to[i] = ${conversion}(from[i], &codes);
    } else {
      BY_VECTORS for (index_t i = 0; i < (count & -LANES); i++) to[i] = ${conversion}(from[i], &codes);
      BY_VECTORS for (index_t i = 0; i < LANES; i++) to[count - LANES + i] = ${conversion}(from[count - LANES + i], &codes);
    }\
</%def>

<%def name="declare(p)">\
<% side = min(p.lanes, SIDE) %>\
#define SIDE ${side}
typedef value side __attribute__((ext_vector_type(SIDE)));
typedef struct __attribute__((packed, aligned(sizeof(value)))) { side all; } unaligned_side;
#define SIDE_AT(pointer) (((GLOBAL_MEM unaligned_side *)(pointer))->all)
${copy.declare_shuffles(p.value, side, p.value.bits.stored.removeprefix("ga_").replace("byte", "char"))}\
#if defined(__x86_64__) || defined(__aarch64__)
#define BY_VECTORS _Pragma("clang loop vectorize(assume_safety) vectorize_width(${p.lanes}) interleave_count(1)")
#else
#define BY_VECTORS
#endif

/* A staged row is `before` elements of padding, `count` from the source's `start` on, and `after` more. */
typedef struct { index_t before, start, count, after; } RowParts;

/* With `is_inside` false, the whole plane is padding. */
OUT_OF_LINE void stage_plane(GLOBAL_MEM value *plane, GLOBAL_MEM const source_cell *source, const bool is_inside,
    GLOBAL_MEM const index_t *reads, GLOBAL_MEM const index_t *edges, const RowParts *parts, const Tiling *tiling,
    GLOBAL_MEM const value *code_table)
{
  const Codes codes = CODES(code_table);
  const value cval = outside(&codes);
  const index_t before = parts->before, count = parts->count, after = parts->after;
  ROLLED for (index_t row = 0; row < tiling->rows; row++, plane += tiling->pitch) {
    if (!is_inside || reads[row] < 0) {
      BY_VECTORS for (index_t i = 0; i < tiling->pitch; i++) plane[i] = cval;
      continue;
    }
    GLOBAL_MEM const source_cell *cells = source + reads[row], *from = cells + parts->start;
    GLOBAL_MEM value *to = plane + before;
    ${copy_row("value_of")}
    ROLLED for (index_t i = 0; i < before; i++) plane[i] = edges[i] < 0 ? cval : value_of(cells[edges[i]], &codes);
    ROLLED for (index_t i = before; i < before + after; i++)
      plane[count + i] = edges[i] < 0 ? cval : value_of(cells[edges[i]], &codes);
  }
}

/* Writes `count` rows that are neighbours in the target, whose columns lie `step` apart there. They go
 * through `turned_rows` in squares of SIDE cells. A last square overlaps the one before. */
OUT_OF_LINE void write_across(GLOBAL_MEM target_cell *target, GLOBAL_MEM const value *plane, const index_t count,
    const index_t columns, const index_t step, const index_t pitch, GLOBAL_MEM value *turned_rows,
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
      SIDE_AT(turned_rows + ${i} * count + row) = v${i};
% endfor
    }
    ROLLED for (index_t line = 0; line < SIDE; line++) {
      GLOBAL_MEM target_cell *to = target + (column + line) * step;
      GLOBAL_MEM const value *from = turned_rows + line * count;
      ROLLED for (index_t i = 0; i < count; i += 64 / sizeof(target_cell)) PREFETCH(to + SIDE * step + i);
      ${copy_row("cell_of")}
    }
  }
}

/* `columns` coordinates of each row, which lie `step` apart in the target. */
OUT_OF_LINE void write_plane(GLOBAL_MEM target_cell *target, GLOBAL_MEM const value *plane,
    GLOBAL_MEM const index_t *writes, const index_t columns, const index_t inner, const index_t step,
    const Tiling *tiling, GLOBAL_MEM value *turned_rows, GLOBAL_MEM const value *code_table)
{
  const Codes codes = CODES(code_table);
  const index_t count = columns * inner;
  ROLLED for (index_t row = 0; row < tiling->rows; row++) {
    if (writes[row] < 0) continue;
    GLOBAL_MEM target_cell *to = target + writes[row];
    GLOBAL_MEM const value *from = plane + row * tiling->pitch;
    if (step == inner) {
      ${copy_row("cell_of")}
      continue;
    }
    index_t run = 1;
    while (row + run < tiling->rows && writes[row + run] == writes[row] + run) run++;
    if (run >= SIDE && columns >= SIDE) {
      write_across(to, from, run, columns, step, tiling->pitch, turned_rows, code_table);
      row += run - 1;
      continue;
    }
    ROLLED for (index_t within = 0; within < inner; within++)
      ROLLED for (index_t i = 0; i < columns; i++) to[i * step + within] = cell_of(from[i * inner + within], &codes);
  }
}
</%def>
