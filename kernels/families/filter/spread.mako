/* Carries `truth` along the middle axis of (outer, length, inner) cells, forward and then backward:
 *   target[j] = truth, if mask[j] is true and target[j - 1] is `truth`; else source[j]
 * Each cell is 0 or 1, and the source may be the target. One work-item owns a line.
 */
<%namespace name="indices" file="/lib/cells.mako"/>\
${indices.declare()}
${k.head}
{
  ${k.rebase}
  index_t outer = GID_0 * LDIM_0 + LID_0;
  if (outer >= count) return;
  const index_t within = take(&outer, inner), first = outer * length * inner + within;
  /* Cells are worked on as whether they hold `truth`. */
  const ga_bool flip = !truth;
  ga_bool held = 0;
  for (index_t j = 0; j < length; j++) {
    held = (source[first + j * inner] ^ flip) | (held & forward & mask[first + j * inner]);
    target[first + j * inner] = held ^ flip;
  }
  for (index_t j = length - 2; backward && j >= 0; j--) {
    held = (target[first + j * inner] ^ flip) | (held & mask[first + j * inner]);
    target[first + j * inner] = held ^ flip;
  }
}
