/* The adjoint of padding that repeats cells, on a CPU:
 *   x[image, v, i] = sum of padded[image, j, i] over the j that stand for v, for i below `inner`
 * Both are dense. One work-item owns `share` of the `count` cells. It moves a run of like rows as vectors,
 * which may spill into its next row, and then sums the few cells with copies along the row anew.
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
/* So that a run is still in the first-level cache when its ends are summed. */
#define RUN_ELEMENTS 1024

/* The rows of a padded image that stand for one row of x. */
typedef struct {
  GLOBAL_MEM const real *image;
  index_t plane_pitch, row_pitch;
  Copies planes, rows;
} Sources;

% for kind, load in (("vec", "VEC_AT"), ("real", "*")):
/* The sum of what lies `at` in each of the rows. If `single`, there is one, and it is `own`. */
INLINE ${kind} ${kind}_sum(const Sources *from, Table table, GLOBAL_MEM const real *own, const index_t at,
    const bool single)
{
  if (single) return ${load}(own + at);
  ${kind} sum = 0;
  ROLLED EACH_COPY(j0, table, from->planes)
    ROLLED EACH_COPY(j1, table, from->rows)
      sum += ${load}(from->image + j0 * from->plane_pitch + j1 * from->row_pitch + at);
  return sum;
}

% endfor
/* Makes the cells from `first` to `last` of `rows` rows. The elements of x below `room` are the item's. */
INLINE void fold_rows(GLOBAL_MEM ${c_type(p.dtype)} *x, const Sources *from, Table table, const Rim rim,
    const index_t inner, const index_t rows, const index_t first, const index_t last, const index_t room,
    const bool single)
{
  const index_t pitch = rim.size * inner, from_pitch = from->row_pitch;
  GLOBAL_MEM const real *own = from->image + from->planes.own * from->plane_pitch + from->rows.own * from_pitch;
  ROLLED for (index_t row = 0; row < rows; row++)
    ROLLED for (index_t i = first * inner; i < last * inner; i += LANES) {
      const index_t to = row * pitch + i, at = row * from_pitch + rim.low * inner + i;
      PREFETCH(own + at + AHEAD);
      PREFETCH(x + to + AHEAD);
      poke_x(x, to, room, true, vec_sum(from, table, own, at, single));
    }
  ROLLED for (index_t cell = first;; cell++) {
    if (cell >= rim.lead) cell = MAX(cell, rim.tail);
    if (cell >= last) break;
    const Copies along = copies_of(table, rim, cell);
    if (along.begin == along.end) continue;
    if (inner >= LANES) {
      ROLLED for (index_t row = 0; row < rows; row++)
        ROLLED for (index_t next = 0; next < inner; next += LANES) {
          const index_t i = MIN(next, inner - LANES);
          vec sum = 0;
          ROLLED EACH_COPY(j, table, along) sum += vec_sum(from, table, own, row * from_pitch + j * inner + i, single);
          store_x(x + row * pitch + cell * inner + i, sum);
        }
      continue;
    }
    /* Most such cells have one copy, which is kept out of the loop. */
    const index_t apart = (table[along.begin] - along.own) * inner;
    ROLLED for (index_t i = 0; i < inner; i++)
      ROLLED for (index_t row = 0; row < rows; row++) {
        const index_t start = row * from_pitch + i, at = start + along.own * inner;
        real sum = real_sum(from, table, own, at, single) + real_sum(from, table, own, at + apart, single);
        ROLLED for (index_t copy = along.begin + 1; copy < along.end; copy++)
          sum += real_sum(from, table, own, start + table[copy] * inner, single);
        ${storage.store(p.dtype, "x", "row * pitch + cell * inner + i", "sum")};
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
  const index_t longest = MAX(RUN_ELEMENTS / from.row_pitch, 1);
  while (end > 0) {
    from.planes = copies_of(copies, planes, plane);
    from.rows = copies_of(copies, rows, row);
    index_t run = first == 0 && row >= rows.lead ? MIN(rows.tail - row, longest) : 1;
    if (run * along.size > end) run = end / along.size;
    run = MAX(run, 1);
    const index_t last = MIN(end, along.size);
    if (from.planes.begin == from.planes.end && from.rows.begin == from.rows.end)
      fold_rows(x, &from, copies, along, inner, run, first, last, end * inner, true);
    else
      fold_rows(x, &from, copies, along, inner, run, first, last, end * inner, false);
    first = 0;
    end -= run * along.size;
    x += run * along.size * inner;
    if ((row += run) < rows.size) continue;
    row = 0;
    if (++plane < planes.size) continue;
    plane = 0;
    from.image += planes.padded * from.plane_pitch;
  }
}

${k.caller}
