/* The filters' points, in the order in which conv/winograd/vector/gather reads them:
 *   transformed[group][block][run][point][panel][c][f] = filter transform of w[group, block, panel, f, run, c]
 * The last panel is padded with zeros. One task is a piece of a run of channels of one block of filters.
 */
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="copy" file="/vector/lib/copy.mako"/>\
<%namespace name="transforms" file="/conv/winograd/vector/lib/transform.mako"/>\
${worker.declare(p)}
${copy.declare("read", p.real, p.dtype, p.lanes)}
#define PANEL ${p.panel}
${transforms.declare(p)}
${transforms.declare_filters(p)}
${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM real *temp = scratch + worker * arena.size, *taps = temp + arena.taps;
  Phases phases;
  find_phases(&phases, phase_table, &split);
  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {
    const index_t in_run = take(&task, blocking.pieces) * blocking.piece, run = take(&task, blocking.runs);
    const index_t c = run * blocking.run + in_run, depth = MIN(blocking.run - in_run, split.depth - c);
    GLOBAL_MEM real *points = transformed + (task * blocking.runs + run) * blocking.run_pitch + in_run * PANEL;
    const index_t f = take(&task, blocking.blocks) * blocking.block, group = task;
    transform_filters(points, taps, temp, w + group * filters.group_pitch, &filters, &weights, &phases,
        c, MIN(blocking.piece, depth), f, MIN(blocking.block, split.width - f));
  }
}

${k.caller}
