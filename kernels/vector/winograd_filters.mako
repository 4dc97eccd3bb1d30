/* Filters transformed for vector/winograd:
 *   transformed[group][block][point][panel][c][f], a block being work.block filters.
 * One task is a run of channels of one block.
 */
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="copy" file="/vector/lib/copy.mako"/>\
<%namespace name="transforms" file="/vector/lib/transform.mako"/>\
${worker.declare(p)}
#define PANEL ${p.panel}
${copy.declare("read", p.real, p.dtype, p.lanes)}
${transforms.declare(p)}
${transforms.declare_filters(p)}
${k.head}
{
  ${k.rebase}
  GLOBAL_MEM real *temp = scratch + GID_0 * work.scratch;
  for (index_t task; (task = draw(ticket, tasks, GDIM_0)) >= 0;) {
    const index_t c = take(&task, (filters.depth + work.run - 1) / work.run) * work.run;
    GLOBAL_MEM real *points = transformed + task * work.block_pitch + c * PANEL;
    const index_t f = take(&task, (filters.width + work.block - 1) / work.block) * work.block, group = task;
    transform_filters(points, temp + work.weights, temp,
        w + group * filters.group_pitch + f * filters.width_pitch + c * filters.depth_pitch, &filters, &weights,
        MIN(work.run, filters.depth - c), MIN(work.block, filters.width - f));
  }
}
