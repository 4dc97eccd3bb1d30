/* The forward pass or the input gradient, by Winograd's method:
 *   target tile = activation(bias + result transform of (sum over c of image points * filter points))
 * One task is a box of tiles for a group and a range of filters. It takes them through all three
 * stages in its own scratch: images[point][tile][c], then for each block of filters
 * products[point][tile][f], then a box of results. A task of one block keeps only a run of the images.
 * Channels and filters are the split ones of lib/phases.mako.
 * Filters come from `transformed`, which conv/winograd/vector/filters writes, or are transformed by
 * each task when too few tiles would reuse them.
 * The guard then clears the results whose windows are all zero, and sums directly those that cells
 * outside their windows may have spoiled.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="copy" file="/vector/lib/copy.mako"/>\
<%namespace name="staging" file="/vector/lib/stage.mako"/>\
<%namespace name="matrix" file="/vector/lib/matrix.mako"/>\
<%namespace name="transforms" file="/conv/winograd/vector/lib/transform.mako"/>\
<%namespace name="guarding" file="/conv/winograd/vector/lib/guard.mako"/>\
<%namespace name="moments" file="/norm/lib/moments.mako"/>\
<%!
  from clconv.families.conv.winograd.vector.landing import PhaseCells
  from clconv.families.norm.statistics import FIELDS
%>\
${worker.declare(p)}
${worker.declare_boxes()}
${staging.declare(p)}
% if p.dtype == p.target_dtype == p.real:
#define write_box read_box
% else:
${copy.declare("write", p.target_dtype, p.real, p.lanes)}
% endif
${matrix.declare(p)}
${transforms.declare(p)}
${worker.declare_record(PhaseCells)}
${guarding.declare_notes(p)}
${transforms.declare_images(p, guarded=True)}
${transforms.declare_filters(p)}
${guarding.declare(p)}
${epilogue.declare_vectors(p)}\
% if k.takes("moments"):
${moments.declare(p.target_dtype, p.lanes)}
% endif
/* Adds `bias` to LANES neighbouring filters of a box of results, and applies the activation.
 * `added` is null, or a box of the residual that lies as the results. */
INLINE void finish_box(GLOBAL_MEM real *results, const index_t *extent, const index_t *pitch, const vec bias,
    GLOBAL_MEM const real *added, const index_t activation${epilogue.parameters()})
{
  for (index_t n = 0; n < extent[0]; n++)
  for (index_t plane = 0; plane < extent[1]; plane++)
  for (index_t row = 0; row < extent[2]; row++) {
    GLOBAL_MEM real *cell = results + n * pitch[0] + plane * pitch[1] + row * pitch[2];
    ROLLED for (index_t i = 0; i < extent[3]; i++, cell += pitch[3]) {
      vec value = VEC_AT(cell) + bias;
      if (added) value += VEC_AT(added + (cell - results));
      ${epilogue.activate("value", "vec", "activation")}
      VEC_AT(cell) = value;
    }
  }
}

/* The cells of one phase of a box that exist in the target. */
typedef struct { index_t extent[4], in_results, in_target; } Landed;

OUT_OF_LINE void land(Landed *landed, GLOBAL_MEM const PhaseCells *cells, const Landing *landing,
    const index_t *origin, const index_t *extent)
{
  const index_t firsts[4] = {0, cells->first_plane, cells->first_row, cells->first_cell};
  const index_t ends[4] = {origin[0] + extent[0], cells->end_plane, cells->end_row, cells->end_cell};
  landed->in_results = 0;
  landed->in_target = cells->offset;
  ROLLED for (int axis = 0; axis < 4; axis++) {
    const index_t joined = axis == 3 ? landing->joined : 1, start = origin[axis] * joined;
    const index_t first = MAX(start, firsts[axis]);
    landed->extent[axis] = MAX(MIN(start + extent[axis] * joined, ends[axis]) - first, 0);
    landed->in_results += (first - start) * landing->result_pitch[axis];
    landed->in_target += first * landing->target_pitch[axis];
  }
}

${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM real *temp = scratch + worker * arena.size;
  GLOBAL_MEM real *taps = temp + arena.taps, *staged = temp + arena.staged, *images = temp + arena.images;
  GLOBAL_MEM real *products = temp + arena.products, *own_filters = temp + arena.filters;
  /* Staging is over by the time that there are results. */
  GLOBAL_MEM real *results = staged, *restaged = temp + arena.restaged;
  GLOBAL_MEM real *scales = temp + arena.scales, *spare_scales = temp + arena.spare_scales;
  GLOBAL_MEM index_t *image_tiles = lists + worker * 3 * (arena.list_length + guard.list_length);
  GLOBAL_MEM index_t *result_tiles = image_tiles + arena.list_length, *scale_tiles = result_tiles + arena.list_length;
  GLOBAL_MEM index_t *blanks = scale_tiles + arena.list_length, *doubted = blanks + guard.list_length;
  GLOBAL_MEM index_t *windows = doubted + guard.list_length;
  GLOBAL_MEM const PhaseCells *phase_cells = (GLOBAL_MEM const PhaseCells *)landings;
  Phases phases;
  find_phases(&phases, phase_table, &split);
  index_t listed[4] = {0, 0, 0, 0}, tiles = 0;
  zero(staged, arena.cleared);
  zero(scales, arena.restaged - arena.scales);
% if k.takes("residual"):
  /* The residual's box has lanes and cells that nothing is read into. */
  zero(products, boxes.size[0] * pitches.result[0]);
% endif

  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {
    const index_t first_block = take(&task, blocking.ranges) * blocking.range_blocks;
    const index_t end_block = MIN(blocking.blocks, first_block + blocking.range_blocks);
    index_t origin[4], extent[4];
    const index_t box = take(&task, boxes.total);
    locate(box, &boxes, origin, extent);
    const index_t group = task;
    if (changed(listed, extent)) {
      list_tiles(image_tiles, &tiling, extent, source_images.staging.pitch);
      list_tiles(scale_tiles, &tiling, extent, guard.pitch);
      tiles = list_tiles(result_tiles, &tiling, extent, pitches.result);
      /* The product takes rows in pairs. */
      ROLLED for (index_t point = 0; tiles & 1 && point < tiling.points; point++)
        zero(images + point * pitches.image + tiles * matrices.a, matrices.a);
    }
    const SourceBox source_box = {source + group * filters.depth * from.channel_pitch, &from, &source_images, slots,
        phases.short_channels, image_tiles, origin, extent[0], tiles};
    GLOBAL_MEM const ${p.dtype.stored} *group_w = w + group * filters.group_pitch;
    /* Until every channel has been seen, the results are trusted. */
    Verdict verdict = {1, 0, 0};

    for (index_t block = first_block; block < end_block; block++) {
      const index_t f = block * blocking.block, width = MIN(blocking.block, split.width - f);
      /* The images hold the channels from `held` up to `seen`. */
      index_t held = 0, seen = block == first_block ? 0 : split.depth;
      for (index_t run = 0, c = 0; verdict.trusted && c < split.depth; run++, c += blocking.run) {
        if (c == seen) {
          held = c;
          seen = MIN(c + blocking.held, split.depth);
          transform_images(images, staged, temp, &source_box, held, seen - held, scales, spare_scales);
          if (seen == split.depth) {
            const index_t cells =
                widen(scales, scales, guard.shortest, &guard, tiling.dilation, extent[0] * guard.pitch[0]);
            const bool differ = widen(spare_scales, scales, guard.longer, &guard, tiling.dilation, cells) < cells;
            ROLLED for (real range = guard.range;; range = 0) {
              verdict = judge(blanks, doubted, windows, scales, differ ? spare_scales : scales, scale_tiles,
                  result_tiles, tiles, (GLOBAL_MEM const TileResult *)in_tile, guard.tile_results,
                  source_images.staging.pitch[3], range);
              /* A few trusted results do not repay the products of the whole box. */
              if (!verdict.trusted || 3 * verdict.trusted > verdict.doubted) break;
            }
            if (!verdict.trusted) break;
          }
        }
        const index_t depth = MIN(blocking.run, split.depth - c);
        GLOBAL_MEM const real *panels = own_filters;
        if (blocking.own_filters)
          transform_filters(own_filters, taps, temp, group_w, &filters, &weights, &phases, c, depth, f, width);
        else
          panels = transformed + ((group * blocking.blocks + block) * blocking.runs + run) * pitches.run;
        ROLLED for (index_t point = 0; point < tiling.points; point++)
        ROLLED for (index_t i = phases.point_spans[point].first; i < phases.point_spans[point].end; i++) {
          const Span span = phases.spans[i];
          const index_t first = MAX(span.channel, c), end = MIN(span.end_channel, c + depth);
          const index_t j = MAX(span.filter - f, 0), end_j = MIN(span.end_filter - f, width);
          if (first >= end || j >= end_j) continue;
          multiply(products + point * pitches.product + j, images + point * pitches.image + first - held,
              panels + point * pitches.filter + j * blocking.run + (first - c) * PANEL, &matrices, tiles,
              (end_j - j + PANEL - 1) / PANEL, end - first, first > 0);
        }
      }

      if (!verdict.trusted) zero(results, extent[0] * pitches.result[0]);
      ROLLED for (index_t tile = 0; verdict.trusted && tile < tiles; tile++)
        ROLLED for (index_t j = 0; j < width; j += LINE)
          transform(results + result_tiles[tile] + j, products + tile * matrices.c + j, temp, &result_transform,
              phases.short_filters[(f + j) / LINE]);
      ROLLED for (index_t i = 0; verdict.trusted && i < verdict.blanks; i++) zero(results + blanks[i], blocking.block);

      /* Directly, a phase at a time, since a zero in place of a tap that it lacks would not hide a NaN. */
      Segment channels, own;
      ROLLED for (index_t first = 0; verdict.doubted && first < split.depth; first += channels.count) {
        channels = segment_at(first, source_images.chunk, filters.depth);
        /* If all channels are staged at once, they serve every block. */
        if (block == first_block || channels.count < split.depth) stage_segment(restaged, &source_box, channels);
        ROLLED for (index_t j = 0; j < width; j += own.count) {
          const index_t lane = j & (PANEL - 1);
          own = segment_at(f + j, MIN(PANEL - lane, width - j), filters.width);
          const Interval listed_taps = phases.phase_taps[channels.phase + own.phase];
          ROLLED for (index_t c = 0; c < channels.count; c += weights.chunk) {
            const index_t depth = MIN(weights.chunk, channels.count - c);
            pack_weights(taps, group_w, &filters, &weights, &phases, first + c, depth, f + j, own.count, lane, true);
            sum_directly(results + j - lane, doubted, windows, verdict.doubted, restaged + c, taps,
                steps + listed_taps.first * weights.chunk, depth * (listed_taps.end - listed_taps.first),
                first + c > 0, lane, lane + own.count);
          }
        }
      }

<%def name="each_landing()">\
ROLLED for (index_t j = 0; j < width; j += own.count * landing.joined) {
        own = segment_at(f + j, width - j, filters.width);
        const index_t channel = group * filters.width + own.first;
        Landed at;
        land(&at, phase_cells + own.phase, &landing, origin, extent);
        at.in_target += channel * to.channel_pitch;
${caller.body()}\
      }\
</%def>\
% if k.takes("residual"):
      /* The products have served, and there are more of them than results. */
      <%self:each_landing>\
        read_box(products + at.in_results + j, residual + at.in_target, at.extent, landing.result_pitch,
            landing.target_pitch, own.count, 1, to.channel_pitch);
</%self:each_landing>
% endif
<% finishes = "true" if k.formula or k.takes("residual") else "(finish.bias || finish.activation)" %>\
      ROLLED for (index_t j = 0; ${finishes} && j < width; j += LANES) {
        vec_lanes start;
        index_t filter = segment_at(f + j, 1, filters.width).first;
        ROLLED for (int l = 0; l < LANES; l++, filter = filter + 1 < filters.width ? filter + 1 : 0)
          start.lane[l] = finish.bias ? ${storage.load(p.dtype, "bias", "group * filters.width + filter")} : 0;
        finish_box(results + j, extent, pitches.result, start.all, ${"products + j" if k.takes("residual") else "0"},
            finish.activation${epilogue.constants()});
      }
      <%self:each_landing>\
        write_box(target + at.in_target, results + at.in_results + j, at.extent, landing.target_pitch,
            landing.result_pitch, own.count, to.channel_pitch, 1);
% if k.takes("moments"):
        ROLLED for (index_t n = 0; n < extent[0]; n++) {
          const index_t image_box = box + (origin[0] + n - origin[0] / boxes.size[0]) * (boxes.total / boxes.counts[0]);
          note_moments(moments + (image_box * landing.phases + own.phase) * ${FIELDS} * to.channels + channel,
              to.channels, target + at.in_target + n * to.batch_pitch, at.extent + 1, landing.target_pitch + 1,
              own.count);
        }
% endif
</%self:each_landing>
    }
  }
}

${k.caller}
