/* copy[row, group, column] = source[group, row, column], with zeros that fill out `chunks` chunks.
 * A row outside `bounds` is zero, or the one that the padding mode makes it.
 * Two items share up to SPAN chunks of a row and take them in turn. So a warp writes whole sectors of 32
 * bytes, and also reads them if neighbouring rows are neighbours in memory.
 */
<%namespace name="walks" file="/tiled/lib/walks.mako"/>\
${walks.declare(p.digits)}
${walks.declare_bounds()}
typedef ${p.bits.stored} element;
enum { CHUNK = 16 / sizeof(element), SPAN = ${p.span} };

${k.head}
{
  ${k.rebase}
  const index_t index = GID_0 * LDIM_0 + LID_0;
  if (index >= count) return;
  index_t group = index / 2;
  const index_t row = take(&group, rows.total), first = take(&group, (chunks + SPAN - 1) / SPAN) * SPAN;
  Place place = locate(shifted(start, group * groups.pitch), rows, row);
  index_t length = columns.length;
  if (GUARDS(bounds, place.code) != bounds.guards) {
    if (bounds.mode == PAD_ZEROS) length = 0;
    else place.offset = repeated(bounds, place);
  }
  GLOBAL_MEM uint4 *to = (GLOBAL_MEM uint4 *)copy + (row * groups.length + group) * chunks;
  ROLLED for (index_t chunk = first + (index & 1); chunk < MIN(first + SPAN, chunks); chunk += 2) {
    uint words[4] = {0, 0, 0, 0};
    UNROLL for (int e = 0; e < CHUNK; e++) {
      const index_t column = chunk * CHUNK + e;
      const uint bits = column < length ? source[place.offset + column * columns.pitch] : 0;
      words[e * 4 / CHUNK] |= bits << e * sizeof(element) % 4 * 8;
    }
    to[chunk] = vload4(0, words);
  }
}
