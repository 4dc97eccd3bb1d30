/* Filters in the order in which conv/direct/vector/gather reads them, padded with zeros to whole panels:
 *   packed[group][phase][panel][c][tap][f] = w[group, panel * pack.panel + f, c, tap]
 *   starts[group][panel][f] = bias[group, panel * pack.panel + f], or 0
 * One task is one panel of a range of groups.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="vectors" file="/lib/vectors.mako"/>\
<%namespace name="copy" file="/vector/lib/copy.mako"/>\
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%! from clconv.families.conv.direct.vector.pack import PackedTap %>\
${worker.declare(p)}
${worker.declare_record(PackedTap)}
/* The weights of one channel at one tap, for a panel of filters. */
#define ROW(c, tap) (to + table[tap].first + (panel * filters.depth + (c)) * table[tap].pitch)

${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM const PackedTap *table = (GLOBAL_MEM const PackedTap *)taps;
  const index_t apart = filters.width_pitch == 1 ? filters.depth_pitch : filters.width_pitch;
  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {
    const index_t panel = take(&task, pack.panels), first = panel * pack.panel;
    const index_t count = MIN(pack.panel, filters.width - first);
    ROLLED for (index_t group = task * pack.groups; group < MIN(filters.groups, (task + 1) * pack.groups); group++) {
      ROLLED for (index_t f = 0; f < pack.panel; f++)
        starts[(group * pack.panels + panel) * pack.panel + f] =
            pack.bias && f < count ? ${storage.load(p.dtype, "bias", "group * filters.width + first + f")} : 0;
      GLOBAL_MEM real *to = packed + group * pack.taps * pack.panels * filters.depth * pack.panel;
      GLOBAL_MEM const ${p.dtype.stored} *from = w + group * filters.group_pitch + first * filters.width_pitch;

      /* Squares of LANES filters by LANES channels or taps. The last of those overlap the ones before. */
      const index_t squared = pack.by_channels || pack.by_taps ? count & -LANES : 0;
      ROLLED for (index_t next_c = 0; squared && next_c < filters.depth; next_c += pack.by_channels ? LANES : 1)
      ROLLED for (index_t next_tap = 0; next_tap < pack.taps; next_tap += pack.by_taps ? LANES : 1)
      ROLLED for (index_t f = 0; f < squared; f += LANES) {
        const index_t c = MIN(next_c, filters.depth - pack.by_channels * LANES);
        const index_t tap = MIN(next_tap, pack.taps - pack.by_taps * LANES);
        const index_t at = f * filters.width_pitch + c * filters.depth_pitch + table[tap].in_w;
% for i in range(p.lanes):
        vec v${i} = ${vectors.load(p.dtype, p.lanes, f"from + at + {i} * apart")};
% endfor
        if (filters.width_pitch != 1) {
          vec swap;
${copy.transpose(p.lanes)}\
        }
% for i in range(p.lanes):
        VEC_AT(ROW(c + ${i} * pack.by_channels, tap + ${i} * pack.by_taps) + f) = v${i};
% endfor
      }

      ROLLED for (index_t c = 0; squared < pack.panel && c < filters.depth; c++)
      ROLLED for (index_t tap = 0; tap < pack.taps; tap++) {
        GLOBAL_MEM real *row = ROW(c, tap);
        const index_t at = c * filters.depth_pitch + table[tap].in_w;
        ROLLED for (index_t f = squared; f < pack.panel; f++)
          row[f] = f < count ? ${storage.load(p.dtype, "from", "at + f * filters.width_pitch")} : 0;
      }
    }
  }
}

${k.caller}
