/* The rate of the device's memory: `rounds` times, each work-item reads `reads` vectors and writes
 * `writes`, in `turns`. A CPU's item has its vectors on end; those of a GPU's items are interleaved.
 */
<%namespace name="vectors" file="/lib/vectors.mako"/>\
<%namespace name="hints" file="/lib/hints.mako"/>\
${vectors.declare(p.dtype, p.lanes)}\
${hints.declare()}\
${hints.declare_streams()}\
#define AHEAD (2048 / sizeof(real))

${k.head}
{
  ${k.rebase}
  const index_t item = GID_0 * LDIM_0 + LID_0;
% if p.interleaved:
  const index_t pitch = GDIM_0 * LDIM_0 * LANES;
  source += item * LANES;
  target += item * LANES;
% else:
  const index_t pitch = LANES;
  source += item * reads * LANES;
  target += item * writes * LANES;
% endif
  const index_t turn_reads = (reads + turns - 1) / turns, turn_writes = (writes + turns - 1) / turns;
  /* Integers, whose sum does not hold up the loads. */
  ivec sum = 0;
  for (index_t round = 0; round < rounds; round++)
    for (index_t turn = 0, read = 0, written = 0; turn < turns; turn++) {
      for (const index_t end = MIN(read + turn_reads, reads); read < end; read++) {
        PREFETCH(source + read * pitch + AHEAD);
        sum += IVEC_AT(source + read * pitch);
      }
      const vec value = as_${p.dtype.lane}${p.lanes}(sum);
      for (const index_t end = MIN(written + turn_writes, writes); written < end; written++) {
        if (CAN_STREAM && streams) {
          STREAM(target + written * pitch, value);
        } else {
          PREFETCH(target + written * pitch + AHEAD);
          VEC_AT(target + written * pitch) = value;
        }
      }
    }
  /* So that the last reads are not dead. */
  IVEC_AT(target) = sum;
  END_STREAMS;
}
