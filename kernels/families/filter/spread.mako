/* Carries `truth` along the middle axis of (outer, length, inner) cells, forward and then backward:
 *   target[j] = truth, if mask[j] is true and target[j - 1] is `truth`; else source[j]
 * One work-item owns `lines` neighbouring lines.
 */
<%namespace name="indices" file="/lib/cells.mako"/>\
${indices.declare()}
${k.head}
{
  ${k.rebase}
  index_t outer = GID_0 * LDIM_0 + LID_0;
  if (outer >= count) return;
  const index_t start = take(&outer, runs) * lines, width = MIN(lines, inner - start);
  const index_t first = outer * length * inner + start, last = first + (length - 1) * inner;
  /* Cells are worked on as whether they hold `truth`. */
  const ga_bool flip = !truth, goes_forward = forward, goes_backward = backward;

  if (lines == 1) {
    ga_bool held = 0;
    for (index_t at = first; at <= last; at += inner) {
      held = ((source[at] != 0) ^ flip) | (held & (goes_forward & (mask[at] != 0)));
      target[at] = held ^ flip;
    }
    for (index_t at = last - inner; goes_backward && at >= first; at -= inner) {
      held = (target[at] ^ flip) | (held & (mask[at] != 0));
      target[at] = held ^ flip;
    }
    return;
  }
  VECTORISE for (index_t i = first; i < first + width; i++) target[i] = source[i] != 0;
  for (index_t at = first + inner; at <= last; at += inner)
    VECTORISE for (index_t i = at; i < at + width; i++)
      target[i] = (((source[i] != 0) ^ flip) | ((target[i - inner] ^ flip) & goes_forward & (mask[i] != 0))) ^ flip;
  for (index_t at = last - inner; goes_backward && at >= first; at -= inner)
    VECTORISE for (index_t i = at; i < at + width; i++)
      target[i] = ((target[i] ^ flip) | ((target[i + inner] ^ flip) & (mask[i] != 0))) ^ flip;
}
