/* The device's peak rate: each work-item makes `rounds` times ${p.unrolled} multiply-adds on each of ${p.sums}
 * vectors, which are enough to hide their latency and stay in registers.
 */
<%namespace name="vectors" file="/lib/vectors.mako"/>\
${vectors.declare(p.dtype, p.lanes)}
${k.head}
{
  ${k.rebase}
  const index_t item = GID_0 * LDIM_0 + LID_0;
  const vec factor = scale, term = shift;
  GLOBAL_MEM real *own = sums + item * LANES;
% for i in range(p.sums):
  vec sum${i} = VEC_AT(own) + ${i};
% endfor
  for (index_t round = 0; round < rounds; round++) {
% for i in list(range(p.sums)) * p.unrolled:
    sum${i} = sum${i} * factor + term;
% endfor
  }
% for i in range(1, p.sums):
  sum0 += sum${i};
% endfor
  VEC_AT(own) = sum0;
}
