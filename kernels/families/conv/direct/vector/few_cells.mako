/* A pointwise forward pass or input gradient on a few cells, with the filters read where they lie:
 *   target[cell, f] = activation(bias[f] + sum over c of w[f, c] * source[cell, c])
 * One task is a range of filters of one group, for all cells. A vector's lanes are
 * ${"channels" if p.lanes_are_channels else "filters"}, since those are the neighbours in w.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="vectors" file="/lib/vectors.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="micro_kernel" file="/vector/lib/micro_kernel.mako"/>\
<%! from clconv.families.conv.direct.vector.few_cells import CellPlace %>\
${worker.declare(p)}
${worker.declare_record(CellPlace)}
#define PANEL ${p.panel}

/* A loop, since Oclgrind crashes on a written-out sum of lanes. */
INLINE real total(const vec sums)
{
  const vec_lanes parts = {sums};
  real sum = 0;
  ROLLED for (int l = 0; l < LANES; l++) sum += parts.lane[l];
  return sum;
}

% for rows in (p.rows, 1):
/* sums[i][f] += the products of `depth` channels, for ${rows} staged cells and a panel of filters. */
OUT_OF_LINE void multiply${rows}(GLOBAL_MEM real *restrict sums, GLOBAL_MEM const real *restrict cells,
    GLOBAL_MEM const ${p.dtype.stored} *restrict w, const index_t depth, const index_t cell_pitch,
    const index_t w_pitch)
{
${micro_kernel.declare_sums(rows, p.columns, indent=2)}\
% if p.lanes_are_channels:
  index_t c = 0;
  ROLLED for (; c + LANES <= depth; c += LANES) {
${micro_kernel.step(rows, p.columns, "VEC_AT(cells + {i} * cell_pitch + c)",
    capture(vectors.load, p.dtype, p.lanes, "w + {j} * w_pitch + c"), indent=4)}\
  }
% for i in range(rows):
% for j in range(p.columns):
  sums[${i} * PANEL + ${j}] += total(sum${i}_${j});
% endfor
% endfor
  ROLLED for (; c < depth; c++)
    ROLLED for (int i = 0; i < ${rows}; i++)
      ROLLED for (int f = 0; f < PANEL; f++)
        sums[i * PANEL + f] += cells[i * cell_pitch + c] * ${storage.load(p.dtype, "w", "f * w_pitch + c")};
% else:
  ROLLED for (index_t c = 0; c < depth; c++, w += w_pitch) {
${micro_kernel.step(rows, p.columns, "cells[{i} * cell_pitch + c]",
    capture(vectors.load, p.dtype, p.lanes, "w + {j} * LANES"), indent=4)}\
  }
${micro_kernel.add(rows, p.columns, "sums", "PANEL", indent=2)}\
${micro_kernel.save(rows, p.columns, "sums", "PANEL", indent=2)}\
% endif
}

% endfor
${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM real *staged = scratch + worker * blocking.scratch, *sums = staged + blocking.sums;
  GLOBAL_MEM const CellPlace *cells = (GLOBAL_MEM const CellPlace *)places;
  index_t staged_group = -1;
  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {
    const index_t first = take(&task, blocking.ranges) * blocking.range, group = task;
    const index_t end = MIN(first + blocking.range, filters.width);
    ROLLED for (index_t i = 0; group != staged_group && i < blocking.cells; i++)
      ROLLED for (index_t c = 0; c < filters.depth; c++) {
        const index_t at = cells[i].in_source + (group * filters.depth + c) * from.channel_pitch;
        staged[i * blocking.pitch + c] = ${storage.load(p.dtype, "source", "at")};
      }
    staged_group = group;

    /* sums[panel][cell][f]. A last panel that is not full moves back, and overlaps the one before. */
    zero(sums, blocking.range * blocking.cells);
    ROLLED for (index_t c = 0; c < filters.depth; c += blocking.chunk)
    ROLLED for (index_t f = first; f < end; f += PANEL) {
      GLOBAL_MEM const ${p.dtype.stored} *weights = w + group * filters.group_pitch + c * filters.depth_pitch
          + MIN(f, filters.width - PANEL) * filters.width_pitch;
      GLOBAL_MEM real *panel = sums + (f - first) * blocking.cells;
      const index_t depth = MIN(blocking.chunk, filters.depth - c);
      const index_t w_pitch = filters.${"width_pitch" if p.lanes_are_channels else "depth_pitch"};
      index_t i = 0;
% for rows in (p.rows, 1):
      ROLLED for (; i + ${rows} <= blocking.cells; i += ${rows})
        multiply${rows}(panel + i * PANEL, staged + i * blocking.pitch + c, weights, depth, blocking.pitch, w_pitch);
% endfor
    }

    ROLLED for (index_t i = 0; i < blocking.cells; i++)
    ROLLED for (index_t f = first; f < end; f++) {
      const index_t panel = f & -PANEL, channel = group * filters.width + f;
      const real sum = sums[(panel - first) * blocking.cells + i * PANEL + f - MIN(panel, filters.width - PANEL)];
      const index_t at = cells[i].in_target + channel * to.channel_pitch;
      ${epilogue.store(p.target_dtype, "target", "at", "sum", capture(epilogue.bias, p.dtype, "channel"))}
    }
  }
}

${k.caller}
