/* The mean or the least of n neighbours on the axis `along`, at a cost that does not grow with n.
 * One work-item owns n results in a line. Their windows all hold one cell. Each result joins a tail, which
 * ends at that cell, and a head, which follows it. A window of equal cells gives their value.
 */
<%namespace name="padding" file="/lib/padding.mako"/>\
<%namespace name="indices" file="/lib/cells.mako"/>\
<%namespace name="cells" file="/filter/lib/cells.mako"/>\
<%namespace name="folds" file="/filter/lib/folds.mako"/>\
${padding.declare()}
${indices.declare()}
${cells.declare(p)}
INLINE value cell_at(GLOBAL_MEM const source_cell *line, const ImageAxis *axis, const index_t at, const Codes *codes)
{
  const index_t cell = padded_cell(at - axis->low, axis->size, axis->mode);
  return cell < 0 ? outside(codes) : value_of(line[cell * axis->source_pitch], codes);
}

${k.head}
{
  ${k.rebase}
  index_t rest = GID_0 * LDIM_0 + LID_0;
  if (rest >= count) return;
  const Codes codes = CODES(code_table);
  /* `tails` is dense, and has the results' shape. */
  index_t from = take(&rest, image.inner), to = from * image.inner_pitch, tail = from;
  index_t pitch = image.inner, first = 0, tail_pitch = 0;
  ImageAxis line = image.axes[0];
% for axis in reversed(range(p.ndim)):
  {
    const ImageAxis own = image.axes[${axis}];
    const index_t at = take(&rest, (own.out + own.taps - 1) / own.taps) * own.taps;
    if (along == ${axis}) line = own, first = at, tail_pitch = pitch;
    else from += at * own.source_pitch;
    to += at * own.target_pitch;
    tail += at * pitch;
    pitch *= own.out;
  }
% endfor
  GLOBAL_MEM const source_cell *cells = (GLOBAL_MEM const source_cell *)source + from;
  const index_t taps = line.taps, results = MIN(taps, line.out - first);

  const value shared = cell_at(cells, &line, first + taps - 1, &codes);
  value total = ${folds.nothing(p)};
  /* The windows from this one on have tails of equal cells. */
  index_t flat_from = taps;
  for (index_t r = taps - 1; r >= 0; r--) {
    const value cell = cell_at(cells, &line, first + r, &codes);
    ${folds.take(p, "value", "total", "cell", "*weights")}
    if (r < results) tails[tail + r * tail_pitch] = total;
    if (flat_from == r + 1 && cell == shared) flat_from = r;
  }
  total = ${folds.nothing(p)};
  for (index_t r = 0; r < results; r++) {
    if (r > 0) {
      const value cell = cell_at(cells, &line, first + taps - 1 + r, &codes);
      ${folds.take(p, "value", "total", "cell", "*weights")}
      if (cell != shared) flat_from = taps;
    }
    const value before = tails[tail + r * tail_pitch];
    const value result = r >= flat_from ? shared : ${"before + total" if p.fold == "sum" else "MIN(before, total)"};
    ((GLOBAL_MEM target_cell *)target)[to + r * line.target_pitch] = cell_of(result, &codes);
  }
}
