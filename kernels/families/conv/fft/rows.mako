/* The last pass forward, the product of spectra, and the first pass back; or any of the three:
 *   target = inverse(scale * the sum of terms of a * conjugate(b) + its old value)
 * After a pass forward, the target itself is `a`. One task is a few rows.
 * On a CPU, a vector's lanes are different rows here, and a finished spectrum is stored that way.
 */
<%namespace name="fft" file="/conv/fft/lib/stages.mako"/>\
<%namespace name="copy" file="/vector/lib/copy.mako"/>\
${fft.declare(p)}
% if p.lanes > 1:
${copy.declare_shuffles(p.real, p.lanes)}
/* Moves a square of lanes, and transposes it. */
INLINE void transpose(GLOBAL_MEM vec *to, const index_t to_pitch, GLOBAL_MEM const vec *from, const index_t pitch)
{
  vec swap;
% for i in range(p.lanes):
  vec v${i} = from[${i} * pitch];
% endfor
${copy.transpose(p.lanes)}\
% for i in range(p.lanes):
  to[${i} * to_pitch] = v${i};
% endfor
}
% endif

<%call expr="fft.kernel(p)">
    const index_t first = take(&task, (rows.groups + rows.together - 1) / rows.together) * rows.together;
    const index_t count = MIN(rows.together, rows.groups - first) * rows.length, start = first * LANES * rows.pitch;
    GLOBAL_MEM vec *own = (GLOBAL_MEM vec *)target + task * rows.spectrum_pitch + start;
    GLOBAL_MEM const vec *a_at = (GLOBAL_MEM const vec *)a + start, *b_at = (GLOBAL_MEM const vec *)b + start;
% for digit in (2, 1, 0):
    const index_t digit${digit} = take(&task, product.counts[${digit}]);
    a_at += digit${digit} * product.a.pitches[${digit}] * rows.spectrum_pitch;
    b_at += digit${digit} * product.b.pitches[${digit}] * rows.spectrum_pitch;
% endfor

    if (rows.is_forward) {
% if p.lanes > 1:
      EACH(i, 2 * count / LANES) transpose(held + (i >> 1) * 2 * LANES + (i & 1), 2, own + i, rows.pitch);
% else:
      EACH(i, count) RE(held, i) = RE(own, i), IM(held, i) = IM(own, i);
% endif
      SYNC;
      forward(held, count, 1, stage_table, rows.stages, roots);
      if (product.terms) EACH(i, count) {
        vec x = scale * RE(held, i), y = scale * IM(held, i);
        TURN(x, y, RE(b_at, i), -IM(b_at, i))
        RE(held, i) = x, IM(held, i) = y;
      }
    } else {
      /* A term at a time, so that its spectra are read in order. A long sum errs less in parts. */
      for (index_t term = 0; term < product.terms;) {
        const bool adds = product.adds || term > 0;
        EACH(i, count) RE(held, i) = IM(held, i) = 0;
        for (const index_t end = MIN(term + product.part, product.terms); term < end; term++) {
          EACH(i, count) {
            RE(held, i) += RE(a_at, i) * RE(b_at, i) + IM(a_at, i) * IM(b_at, i);
            IM(held, i) += IM(a_at, i) * RE(b_at, i) - RE(a_at, i) * IM(b_at, i);
          }
          a_at += product.a.term * rows.spectrum_pitch, b_at += product.b.term * rows.spectrum_pitch;
        }
        EACH(i, count) {
          RE(held, i) *= scale, IM(held, i) *= scale;
          if (adds) RE(held, i) += RE(own, i), IM(held, i) += IM(own, i);
          if (term < product.terms) RE(own, i) = RE(held, i), IM(own, i) = IM(held, i);
        }
      }
    }
    SYNC;

    if (rows.is_inverse) inverse(held, count, 1, stage_table, rows.stages, roots);
% if p.lanes > 1:
    if (rows.is_inverse)
      EACH(i, 2 * count / LANES) transpose(own + i, rows.pitch, held + (i >> 1) * 2 * LANES + (i & 1), 2);
    else
% endif
      EACH(i, count) RE(own, i) = RE(held, i), IM(own, i) = IM(held, i);
</%call>
