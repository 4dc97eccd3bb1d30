/* Carries `truth` along the middle axis of (outer, length, inner) cells, forward and then backward:
 *   target[j] = truth, if mask[j] is true and target[j - 1] is `truth`; else source[j]
 * Each cell is 0 or 1. One work-item owns `lines` neighbouring lines.
 */
<%namespace name="indices" file="/lib/cells.mako"/>\
${indices.declare()}
typedef struct __attribute__((packed)) { ga_ulong cells; } eight;
#define EIGHT_AT(pointer) (((GLOBAL_MEM eight *)(pointer))->cells)
#define ONES 0x0101010101010101UL

/* From one line of cells to the next, if it `goes` that way. */
INLINE void carry(GLOBAL_MEM ga_bool *to, GLOBAL_MEM const ga_bool *own, GLOBAL_MEM const ga_bool *from,
    GLOBAL_MEM const ga_bool *mask, const index_t count, const ga_bool flip, const ga_bool goes)
{
  index_t i = 0;
  VECTORISE for (; i < (count & -8); i += 8) {
    const ga_ulong carried = (EIGHT_AT(from + i) ^ flip * ONES) & EIGHT_AT(mask + i) & goes * ONES;
    EIGHT_AT(to + i) = ((EIGHT_AT(own + i) ^ flip * ONES) | carried) ^ flip * ONES;
  }
  for (; i < count; i++) to[i] = ((own[i] ^ flip) | ((from[i] ^ flip) & mask[i] & goes)) ^ flip;
}

## Eight neighbours are the bytes of a word, which shifts of 1, 2 and 4 cells carry a truth through.
<%def name="carry_through(cells, shift, back)">\
ga_ulong open = EIGHT_AT(mask + at), cells = (EIGHT_AT(${cells} + at) ^ flip * ONES) | (open & held);
% for bits in (8, 16, 32):
      cells |= open & cells ${shift} ${bits}, open &= open ${shift} ${bits};
% endfor
      EIGHT_AT(target + at) = cells ^ flip * ONES;
      held = cells ${back} 56;\
</%def>\
${k.head}
{
  ${k.rebase}
  index_t outer = GID_0 * LDIM_0 + LID_0;
  if (outer >= count) return;
  const index_t start = take(&outer, runs) * lines, width = MIN(lines, inner - start);
  const index_t first = outer * length * inner + start, last = first + (length - 1) * inner;
  /* Cells are worked on as whether they hold `truth`. */
  const ga_bool flip = !truth, goes_forward = forward;

  if (lines == 1) {
    ga_ulong held = 0;
    index_t at = first;
#ifdef __ENDIAN_LITTLE__
    const index_t words = inner == 1 ? length / 8 : 0;
#else
    const index_t words = 0;
#endif
    for (index_t word = 0; forward && word < words; word++, at += 8) {
      ${carry_through("source", "<<", ">>")}
    }
    for (; at <= last; at += inner) {
      held = (source[at] ^ flip) | (held & goes_forward & mask[at]);
      target[at] = held ^ flip;
    }
    if (!backward) return;
    for (at = last, held = 0; at >= first + 8 * words; at -= inner) {
      held = (target[at] ^ flip) | (held & mask[at]);
      target[at] = held ^ flip;
    }
    for (held <<= 56, at = first + 8 * words - 8; at >= first; at -= 8) {
      ${carry_through("target", ">>", "<<")}
    }
    return;
  }
  VECTORISE for (index_t i = first; i < first + width; i++) target[i] = source[i];
  for (index_t at = first + inner; at <= last; at += inner)
    carry(target + at, source + at, target + at - inner, mask + at, width, flip, goes_forward);
  for (index_t at = last - inner; backward && at >= first; at -= inner)
    carry(target + at, target + at, target + at + inner, mask + at, width, flip, 1);
}
