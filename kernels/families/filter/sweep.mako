/* Carries `truth` through the cells in which `mask` is true, in one sweep over the rows and one back.
 * A row takes it from the rows that the sweep has passed, and then hands it along itself. So one launch
 * follows a path for as long as that does not turn back. Each cell is 0 or 1.
 * A row of `moves` is a tap: its shift on each of `axes` outer axes, along the row, and in memory. The
 * `earlier` ones come first. One work-item owns `slab` places on the first axis, of `rows` rows each.
 */
<%namespace name="hints" file="/lib/hints.mako"/>\
<%namespace name="indices" file="/lib/cells.mako"/>\
${hints.declare()}
${indices.declare()}
/* Eight neighbours are the bytes of a word. They are worked on as whether they hold `truth`. */
typedef struct __attribute__((packed)) { ga_ulong cells; } eight;
#define EIGHT_AT(pointer) (((GLOBAL_MEM eight *)(pointer))->cells)
#define ONES 0x0101010101010101UL

/* Returns whether a cell has changed. */
INLINE bool take_from(GLOBAL_MEM ga_bool *row, GLOBAL_MEM const ga_bool *from, GLOBAL_MEM const ga_bool *mask,
    const index_t count, const ga_bool flip)
{
  ga_ulong changed = 0;
  index_t i = 0;
  ROLLED for (; i + 8 <= count; i += 8) {
    const ga_ulong own = EIGHT_AT(row + i);
    const ga_ulong gained = (EIGHT_AT(from + i) ^ flip * ONES) & EIGHT_AT(mask + i) & ~(own ^ flip * ONES);
    EIGHT_AT(row + i) = own ^ gained, changed |= gained;
  }
  ROLLED for (; i < count; i++) {
    const ga_bool gained = (from[i] ^ flip) & mask[i] & ~(row[i] ^ flip);
    row[i] ^= gained, changed |= gained;
  }
  return changed != 0;
}

## Shifts by 1, 2 and 4 cells carry a truth through a word.
<%def name="through_word(shift, back)">\
ga_ulong open = EIGHT_AT(mask + at), cells = (EIGHT_AT(row + at) ^ flip * ONES) | (open & held);
% for bits in (8, 16, 32):
    cells |= open & cells ${shift} ${bits}, open &= open ${shift} ${bits};
% endfor
    EIGHT_AT(row + at) = cells ^ flip * ONES, held = cells ${back} 56;\
</%def>\
OUT_OF_LINE void hand_along(GLOBAL_MEM ga_bool *row, GLOBAL_MEM const ga_bool *mask, const index_t length,
    const bool forward, const bool backward, const ga_bool flip)
{
#ifdef __ENDIAN_LITTLE__
  const index_t in_words = length & -8;
#else
  const index_t in_words = 0;
#endif
  ga_ulong held = 0;
  ROLLED for (index_t at = 0; forward && at < in_words; at += 8) {
    ${through_word("<<", ">>")}
  }
  ROLLED for (index_t at = in_words; forward && at < length; at++)
    held = (row[at] ^ flip) | (held & mask[at]), row[at] = held ^ flip;
  if (!backward) return;
  held = 0;
  ROLLED for (index_t at = length - 1; at >= in_words; at--)
    held = (row[at] ^ flip) | (held & mask[at]), row[at] = held ^ flip;
  held <<= 56;
  ROLLED for (index_t at = in_words - 8; at >= 0; at -= 8) {
    ${through_word(">>", "<<")}
  }
}

${k.body_head}
{
  ${k.rebase}
  const index_t begin = worker * slab, end = MIN(begin + slab, sizes[0]), count = (end - begin) * rows;
  /* NumPy's arrays have at most 64 axes. */
  index_t at[64];
  for (index_t step = 0; step < 2 * count; step++) {
    const bool is_back = step >= count;
    index_t rest = begin * rows + (is_back ? 2 * count - 1 - step : step);
    const index_t start = rest * length;
    for (index_t axis = axes - 1; axis > 0; axis--) at[axis] = take(&rest, sizes[axis]);
    bool has_changed = !is_back;
    if (!is_back) VECTORISE for (index_t i = start; i < start + length; i++) target[i] = source[i];
    for (index_t tap = is_back ? earlier : 0; tap < (is_back ? taps : earlier); tap++) {
      GLOBAL_MEM const index_t *move = moves + tap * (axes + 2);
      bool is_inside = rest + move[0] >= begin && rest + move[0] < end;
      for (index_t axis = 1; axis < axes; axis++)
        is_inside &= at[axis] + move[axis] >= 0 && at[axis] + move[axis] < sizes[axis];
      const index_t first = start + MAX(-move[axes], 0), cells = start + MIN(length - move[axes], length) - first;
      if (is_inside)
        has_changed |= take_from(target + first, target + first + move[axes + 1], mask + first, cells, !truth);
    }
    if (has_changed) hand_along(target + start, mask + start, length, forward, backward, !truth);
  }
}

${k.caller}
