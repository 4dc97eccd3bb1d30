/* The adjoint of padding that repeats cells, on a CPU:
 *   x[image, v, i] = sum of padded[image, j, i] over the j that stand for v, for i below `inner`
 * Both are dense. One work-item owns `share` of the `count` cells. It moves each row as vectors, which
 * may spill into its next row, and then sums the few cells with copies along the row anew.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="vectors" file="/lib/vectors.mako"/>\
<%namespace name="hints" file="/lib/hints.mako"/>\
<%namespace name="cells" file="/lib/cells.mako"/>\
<%namespace name="copies" file="/conv/lib/copies.mako"/>\
${vectors.declare(p.dtype, p.lanes)}\
${vectors.declare_poke("x", p.dtype, p.lanes)}
${hints.declare()}
${cells.declare()}
${copies.declare()}
#define AHEAD (2048 / sizeof(real))

/* The rows of a padded image that stand for one row of x. */
typedef struct {
  GLOBAL_MEM const real *image;
  index_t plane_pitch, row_pitch;
  Copies planes, rows;
} Sources;

% for kind, load in (("vec", "VEC_AT"), ("real", "*")):
/* The sum of what lies `at` in each of the rows. If `single`, there is one. */
INLINE ${kind} ${kind}_sum(const Sources *from, Table table, const index_t at, const bool single)
{
  if (single) return ${load}(from->image + from->planes.own * from->plane_pitch + from->rows.own * from->row_pitch + at);
  ${kind} sum = 0;
  ROLLED EACH_COPY(j0, table, from->planes)
    ROLLED EACH_COPY(j1, table, from->rows)
      sum += ${load}(from->image + j0 * from->plane_pitch + j1 * from->row_pitch + at);
  return sum;
}

% endfor
/* Makes the cells from `first` to `last` of a row. Its elements below `room` are the item's. */
INLINE void fold_row(GLOBAL_MEM ${c_type(p.dtype)} *row, const Sources *from, Table table, const Rim rim,
    const index_t inner, const index_t first, const index_t last, const index_t room, const bool single)
{
  ROLLED for (index_t i = first * inner; i < last * inner; i += LANES) {
    PREFETCH(from->image + from->planes.own * from->plane_pitch + from->rows.own * from->row_pitch + i + AHEAD);
    PREFETCH(row + i + AHEAD);
    poke_x(row, i, room, true, vec_sum(from, table, rim.low * inner + i, single));
  }
  ROLLED for (index_t cell = first;; cell++) {
    if (cell >= rim.lead) cell = MAX(cell, rim.tail);
    if (cell >= last) break;
    const Copies along = copies_of(table, rim, cell);
    if (along.begin == along.end) continue;
    if (inner >= LANES) {
      ROLLED for (index_t next = 0; next < inner; next += LANES) {
        const index_t i = MIN(next, inner - LANES);
        vec sum = 0;
        ROLLED EACH_COPY(j, table, along) sum += vec_sum(from, table, j * inner + i, single);
        store_x(row + cell * inner + i, sum);
      }
    } else {
      ROLLED for (index_t i = 0; i < inner; i++) {
        real sum = 0;
        ROLLED EACH_COPY(j, table, along) sum += real_sum(from, table, j * inner + i, single);
        ${storage.store(p.dtype, "row", "cell * inner + i", "sum")};
      }
    }
  }
}

${k.body_head}
{
  ${k.rebase}
  const Rim planes = rims.axes[0], rows = rims.axes[1], along = rims.axes[2];
  index_t image = worker * share, first = take(&image, along.size);
  /* Counted from the start of the row at hand. */
  index_t end = first + MIN(share, count - worker * share);
  x += image * along.size * inner;
  index_t row = take(&image, rows.size), plane = take(&image, planes.size);

  Sources from;
  from.row_pitch = along.padded * inner;
  from.plane_pitch = rows.padded * from.row_pitch;
  from.image = padded + image * planes.padded * from.plane_pitch;
  for (; end > 0; end -= along.size, x += along.size * inner, first = 0) {
    from.planes = copies_of(copies, planes, plane);
    from.rows = copies_of(copies, rows, row);
    const index_t last = MIN(end, along.size);
    if (from.planes.begin == from.planes.end && from.rows.begin == from.rows.end)
      fold_row(x, &from, copies, along, inner, first, last, end * inner, true);
    else
      fold_row(x, &from, copies, along, inner, first, last, end * inner, false);
    if (++row < rows.size) continue;
    row = 0;
    if (++plane < planes.size) continue;
    plane = 0;
    from.image += planes.padded * from.plane_pitch;
  }
}

${k.caller}
