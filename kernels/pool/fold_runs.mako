/* One stage of a global pool on a CPU:
 *   y[plane, part] = the ${p.fold} of x[plane, part * run : (part + 1) * run]
 * x is dense, as (planes, cells). One work-item owns `share` of all the `runs` runs.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="cells" file="/lib/cells.mako"/>\
<%namespace name="lanes" file="/lib/lanes.mako"/>\
<%namespace name="folds" file="/lib/folds.mako"/>\
${lanes.declare(p.dtype, p.lanes)}
${cells.declare()}
${lanes.declare_peek("cells", p.dtype, p.lanes, 1)}
${folds.declare()}
#define AT(offset) fold_of(load_cells(x + at + (offset)), 0, 0)

${k.head}
{
  ${k.rebase}
  const index_t first = GID_0 * share, last = MIN(first + share, runs), length = runs / parts * cells;
  index_t plane = first, part = take(&plane, parts);
  for (index_t index = first; index < last; index++) {
    index_t at = plane * cells + part * run;
    const index_t end = at + MIN(run, cells - part * run);
    Fold fold = fold_of(NEUTRAL, 0, 0);
    for (; at + 4 * LANES <= end; at += 4 * LANES)
      fold = join(fold, join(join(AT(0), AT(LANES)), join(AT(2 * LANES), AT(3 * LANES))));
    for (; at < end; at += LANES)
      fold = join(fold, fold_of(WITHIN(LANE_INDEX, end - at) ? peek_cells(x, at, 1, length, true) : (vec)(NEUTRAL), 0, 0));
    /* Each step folds pairs of lanes. */
% for _ in range(p.lanes.bit_length() - 1):
    fold = join(fold_of((vec)(fold.value.even, fold.value.even), 0, 0), fold_of((vec)(fold.value.odd, fold.value.odd), 0, 0));
% endfor
    ${storage.store(p.targets[0][1], "y", "index", "fold.value.s0" + " / divisor" * (p.fold == "mean"))};
    if (++part == parts) part = 0, plane++;
  }
}
