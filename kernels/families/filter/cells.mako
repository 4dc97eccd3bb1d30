/* One pass of a stencil:
 *   target[u] = the fold over k of source[u - low + places[k]], with weights[k]
 * One work-item owns one result. If the pass smooths, a window of equal cells gives their value.
 */
<%namespace name="hints" file="/lib/hints.mako"/>\
<%namespace name="padding" file="/lib/padding.mako"/>\
<%namespace name="indices" file="/lib/cells.mako"/>\
<%namespace name="cells" file="/filter/lib/cells.mako"/>\
<%namespace name="folds" file="/filter/lib/folds.mako"/>\
${hints.declare()}
${padding.declare()}
${indices.declare()}
${cells.declare(p)}
/* A tap of a window that starts at `start`, and may reach past the image. */
INLINE value padded_tap(GLOBAL_MEM const source_cell *source, const Image *image, const index_t *start,
    GLOBAL_MEM const index_t *place, const Codes *codes)
{
  index_t at = 0, least = 0;
% for axis in range(p.ndim):
<% a = f"image->axes[{axis}]" %>\
  const index_t cell${axis} = padded_cell(start[${axis}] + place[${axis}], ${a}.size, ${a}.mode);
  at += cell${axis} * ${a}.source_pitch;
  least = MIN(least, cell${axis});
% endfor
  return least < 0 ? outside(codes) : value_of(source[at], codes);
}

#define TAP(tap) (is_inside ? value_of(from[corner + offsets[tap]], &codes) ${"\\"}
    : padded_tap(from, &image, start, places + (tap) * ${p.ndim}, &codes))

${k.head}
{
  ${k.rebase}
  index_t rest = GID_0 * LDIM_0 + LID_0;
  if (rest >= count) return;
  const Codes codes = CODES(code_table);
  const index_t within = take(&rest, image.inner);
  index_t to = within * image.inner_pitch, corner = 0, start[${p.ndim}];
  GLOBAL_MEM const source_cell *from = (GLOBAL_MEM const source_cell *)source + within;
  bool is_inside = true;
% for axis in reversed(range(p.ndim)):
<% a = f"image.axes[{axis}]" %>\
  start[${axis}] = take(&rest, ${a}.out) - ${a}.low;
  to += (start[${axis}] + ${a}.low) * ${a}.target_pitch;
  is_inside &= start[${axis}] >= 0 && start[${axis}] <= ${a}.size - ${a}.taps;
  corner += is_inside ? start[${axis}] * ${a}.source_pitch : 0;
% endfor

% if p.fold == "rank":
${folds.select(p, "value", 1, lambda tap, i: f"TAP({tap})", str)}\
% else:
  value chosen0 = ${folds.nothing(p)};
  const value first = smooths ? TAP(0) : 0;
  bool is_flat = smooths;
  for (index_t tap = 0; tap < taps; tap++) {
    const value cell = TAP(tap);
    ${folds.take(p, "value", "chosen0", "cell", "weights[tap]")}
    is_flat &= cell == first;
  }
  if (is_flat) chosen0 = first;
% endif
  ((GLOBAL_MEM target_cell *)target)[to] = cell_of(chosen0, &codes);
}
