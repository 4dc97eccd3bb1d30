/* One part of the weight gradient, by Winograd's method, in the layout of w:
 *   parts[part] = scale * transposed filter transform of
 *       (sum over the part's tiles of image points of x * transposed result transform of y)
 * One task is a part for a group and a range of split channels and of filters. It keeps
 * sums[point][c][f] in its own scratch while it goes through the part's boxes.
 */
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="copy" file="/vector/lib/copy.mako"/>\
<%namespace name="staging" file="/vector/lib/stage.mako"/>\
<%namespace name="matrix" file="/vector/lib/matrix.mako"/>\
<%namespace name="transforms" file="/conv/winograd/vector/lib/transform.mako"/>\
<%namespace name="weight_parts" file="/conv/lib/weight_parts.mako"/>\
${worker.declare(p)}
${worker.declare_boxes()}
${staging.declare(p)}
% if p.dtype == p.real:
#define write_block read_block
% else:
${copy.declare("write", p.real, p.real, p.lanes)}
% endif
${matrix.declare(p, by_columns=True)}
${transforms.declare(p)}
${transforms.declare_images(p)}
${transforms.declare_weight_copy("write_weights", "write", "real", False)}
${weight_parts.declare()}
${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM real *temp = scratch + worker * arena.size;
  GLOBAL_MEM real *staged = temp + arena.staged, *taps = temp + arena.taps, *sums = temp + arena.sums;
  GLOBAL_MEM real *x_points = temp + arena.x_points, *y_points = temp + arena.y_points;
  GLOBAL_MEM index_t *x_tiles = lists + worker * 2 * arena.list_length, *y_tiles = x_tiles + arena.list_length;
  index_t listed[4] = {0, 0, 0, 0}, tiles = 0;
  Phases phases;
  find_phases(&phases, phase_table, &split);
  /* Tasks share out split channels, whose places in w only write_weights knows. */
  const Filters split_filters = {filters.groups, split.depth, split.width, filters.group_pitch, 0, 0};
  zero(staged, arena.cleared);

  for (index_t index; (index = draw(ticket, tasks, workers)) >= 0;) {
    const WeightTask task = weight_task(index, &share, &split_filters, &boxes);

    for (index_t box = task.first_box; box < task.end_box; box++) {
      index_t origin[4], extent[4];
      locate(box, &boxes, origin, extent);
      if (changed(listed, extent)) {
        list_tiles(x_tiles, &tiling, extent, x_images.staging.pitch);
        tiles = list_tiles(y_tiles, &tiling, extent, y_images.staging.pitch);
      }
      const SourceBox x_box = {x + task.group * filters.depth * from.channel_pitch, &from, &x_images, x_slots,
          phases.short_channels, x_tiles, origin, extent[0], tiles, is_strided ? read_slots : 0};
      const SourceBox y_box = {y + task.group * filters.width * to.channel_pitch, &to, &y_images, y_slots,
          phases.short_filters, y_tiles, origin, extent[0], tiles};
      transform_images(x_points, staged, temp, &x_box, task.channel, task.channels);
      transform_images(y_points, staged, temp, &y_box, task.filter, task.filters);
      for (index_t point = 0; point < tiling.points; point++)
      for (index_t i = phases.point_spans[point].first; i < phases.point_spans[point].end; i++) {
        const index_t first = MAX(phases.spans[i].channel - task.channel, 0);
        const index_t end = MIN(phases.spans[i].end_channel - task.channel, task.channels);
        if (first >= end) continue;
        multiply(sums + point * pitches.sums + first * matrices.c, x_points + point * pitches.x + first,
            y_points + point * pitches.y, &matrices, end - first, (task.filters + PANEL - 1) / PANEL, tiles,
            box > task.first_box);
      }
    }

    for (index_t j = 0; j < task.filters; j += PANEL) {
      for (index_t first = 0; first < task.channels; first += weights.chunk) {
        const index_t chunk = MIN(weights.chunk, task.channels - first);
        for (index_t i = 0; i < chunk; i++)
          for (index_t l = 0; l < PANEL; l += LINE)
            transform(taps + (i * weights.taps + weights.first_tap) * PANEL + l,
                sums + (first + i) * matrices.c + j + l, temp, &weights.transform,
                phases.short_channels[(task.channel + first) / LINE]);
        ROLLED for (index_t i = 0; scale != 1 && i < chunk * weights.taps * PANEL; i += LANES)
          VEC_AT(taps + i) *= scale;
        write_weights(taps, parts + task.part_at, &filters, &weights, &phases, task.channel + first, chunk,
            task.filter + j, MIN(PANEL, task.filters - j), false);
      }
    }
  }
}

${k.caller}
