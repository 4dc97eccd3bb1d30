## The guard, which keeps each result to its own window; see conv/winograd/guard.py for the rule.
## It works on one box: a number for each staged cell, in `scales`, with the pitches `guard.pitch`.
<%namespace name="micro_kernel" file="/vector/lib/micro_kernel.mako"/>
<%namespace name="worker" file="/vector/lib/worker.mako"/>
<%!
  from clconv.families.conv.winograd.guard import LARGEST_SCALE
  from clconv.families.conv.winograd.vector.guard import TileResult
%>

<%def name="declare_notes(p)">\
/* Takes a staged segment into each cell's magnitude, which is the largest of its phases' sums. The
 * sum of the phase in hand grows in `sums`. */
OUT_OF_LINE void note_magnitudes(GLOBAL_MEM real *magnitudes, GLOBAL_MEM real *sums, GLOBAL_MEM const real *staged,
    const index_t pitch, const index_t cells, const Segment segment)
{
  const index_t channels = segment.count;
  const ivec all_but_sign = ~AS_IVEC((vec)(${p.real.literal(-0.0)}));
  ROLLED for (index_t first = 0; first < cells; first += LANES) {
% for i in range(p.lanes):
    GLOBAL_MEM const real *cell${i} = staged + MIN(first + ${i}, cells - 1) * pitch;
    vec v${i} = 0;
% endfor
    ROLLED for (index_t c = 0; c < channels; c += LANES) {
      const ivec kept = LANE_INDEX < SPREAD(MIN(channels - c, LANES)) ? all_but_sign : SPREAD(0);
% for i in range(p.lanes):
      v${i} += AS_VEC(AS_IVEC(VEC_AT(cell${i} + c)) & kept);
% endfor
    }
    /* Lane i of v0 becomes the sum of all lanes of vi. */
% for width in (1 << level for level in range(p.lanes.bit_length() - 1)):
% for low in range(0, p.lanes, 2 * width):
    v${low} = SHUFFLE(v${low}, v${low + width}, LOW_${width}) + SHUFFLE(v${low}, v${low + width}, HIGH_${width});
% endfor
% endfor
    if (segment.first) v0 += VEC_AT(sums + first);
    VEC_AT(sums + first) = v0 = v0 < ${p.real.literal(LARGEST_SCALE[p.real.dtype])} ? v0 : (vec)INFINITY;
    const vec others = segment.phase ? VEC_AT(magnitudes + first) : v0;
    VEC_AT(magnitudes + first) = v0 > others ? v0 : others;
  }
}
</%def>

## Needs the staging functions and read_weights.
<%def name="declare(p)">\
${worker.declare_record(TileResult)}

/* to[i] = the largest of `from` in the window of `taps` that starts at cell i. They may be one array.
 * Returns the cells that have such a window. */
OUT_OF_LINE index_t widen(GLOBAL_MEM real *to, GLOBAL_MEM const real *from, const index_t *taps, const Guard *guard,
    const index_t *dilation, index_t cells)
{
  ROLLED for (int axis = 0; axis < 3; axis++) {
    const index_t apart = dilation[axis] * guard->pitch[axis + 1];
    ROLLED for (index_t tap = 1; tap < taps[axis]; tap++, from = to) {
      cells -= apart;
      ROLLED for (index_t i = 0; i < cells; i += LANES) {
        const vec own = VEC_AT(from + i), next = VEC_AT(from + i + apart);
        VEC_AT(to + i) = own > next ? own : next;
      }
    }
  }
  return cells;
}

/* The results of a box, by what becomes of them. Those in a tile of zeros are in none of these. */
typedef struct { index_t trusted, blanks, doubted; } Verdict;

/* Lists the offsets of the blank results, and of the doubted ones among the results and among the
 * staged cells. A `range` of zero doubts all that are not blank. A result's scale is no less than in
 * `scales`, which are of the shortest phase's windows, and no more than in `bounds`, of the longest's. */
OUT_OF_LINE Verdict judge(GLOBAL_MEM index_t *blanks, GLOBAL_MEM index_t *doubted, GLOBAL_MEM index_t *windows,
    GLOBAL_MEM const real *scales, GLOBAL_MEM const real *bounds, GLOBAL_MEM const index_t *scale_tiles,
    GLOBAL_MEM const index_t *result_tiles, const index_t tiles, GLOBAL_MEM const TileResult *in_tile,
    const index_t count, const index_t cell_pitch, const real range)
{
  Verdict verdict = {0, 0, 0};
  for (index_t tile = 0; tile < tiles; tile++) {
    GLOBAL_MEM const real *own = scales + scale_tiles[tile], *most = bounds + scale_tiles[tile];
    real peak = 0, least = INFINITY;
    ROLLED for (index_t i = 0; i < count; i++) {
      peak = MAX(peak, most[in_tile[i].scale]);
      least = MIN(least, own[in_tile[i].scale]);
    }
    if (peak == 0) continue;
    if (peak < INFINITY && least * range >= peak) {
      verdict.trusted += count;
      continue;
    }
    ROLLED for (index_t i = 0; i < count; i++) {
      const real scale = own[in_tile[i].scale];
      const index_t result = result_tiles[tile] + in_tile[i].result;
      if (most[in_tile[i].scale] == 0) {
        blanks[verdict.blanks++] = result;
      } else if (peak < INFINITY && scale * range >= peak) {
        verdict.trusted++;
      } else {
        windows[verdict.doubted] = (scale_tiles[tile] + in_tile[i].scale) * cell_pitch;
        doubted[verdict.doubted++] = result;
      }
    }
  }
  /* The micro-kernel takes whole register tiles. */
  ROLLED for (index_t i = 0; i < ${p.rows}; i++) windows[verdict.doubted + i] = 0;
  return verdict;
}

/* One panel of each listed result, from lane `lane` on, (+)= the direct sum over `step_count` staged
 * cells of its window. Lanes before that, and from `end` on, belong to other phases. */
OUT_OF_LINE void sum_directly(GLOBAL_MEM real *results, GLOBAL_MEM const index_t *doubted,
    GLOBAL_MEM const index_t *rows, const index_t count, GLOBAL_MEM const real *image,
    GLOBAL_MEM const real *panel, GLOBAL_MEM const index_t *steps, const index_t step_count, const bool add,
    const index_t lane, const index_t end)
{
  const ivec added = SPREAD(add ? -1 : 0);
  for (index_t left = count; left > 0; left -= ${p.rows}, rows += ${p.rows}, doubted += ${p.rows}) {
${micro_kernel.declare_sums(p.rows, p.columns)}\
${micro_kernel.indexed(p)}\
    vec sums[${p.rows}][${p.columns}];
% for i, j in p.sums:
    sums[${i}][${j}] = sum${i}_${j};
% endfor
    ROLLED for (index_t i = 0; i < MIN(left, ${p.rows}); i++) {
      ROLLED for (int j = 0; j < ${p.columns} && j * LANES < end; j++) {
        GLOBAL_MEM real *result = results + doubted[i] + j * LANES;
        const vec old = VEC_AT(result), sum = sums[i][j] + AS_VEC(AS_IVEC(old) & added);
        VEC_AT(result) = WITHIN(LANE_INDEX + SPREAD(j * LANES - lane), end - lane) ? sum : old;
      }
    }
  }
}
</%def>
