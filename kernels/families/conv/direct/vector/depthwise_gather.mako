/* A depthwise forward pass or input gradient, padded with zeros, in either order of channels:
 *   target[n, c, first + u * step] = activation(bias[c] + sum over taps of w[c, tap] * source[n, c, u, tap])
 * One task is a run of boxes for a range of channels. It stages a block of channels at a time, and
 * slides a tile of one row's sums over it, so that each loaded cell serves every tap that meets it.
 * A row of the window is taken in pieces of ${p.pieces} taps, less those that meet only padding.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
<%namespace name="boxes" file="/conv/direct/vector/lib/depthwise_boxes.mako"/>\
${boxes.declare(p)}
${epilogue.declare_vectors(p)}\

/* Some planes and rows of the window, for the cells of one phase in one plane of a box. */
typedef struct {
  /* Where the first of those planes would have the image's row zero, and its weights' row zero. */
  GLOBAL_MEM const real *image, *weights;
  index_t planes, plane_step;
  Span window_rows, rows;
  /* The image's row that row zero of the sums meets at tap zero. */
  index_t shift;
  GLOBAL_MEM real *sums;
  /* What the sums start from; if null, they go on. */
  GLOBAL_MEM const real *start;
} Sweep;

% for width in p.widths:
/* A column of tiles of ${width} cells, and `taps` taps along the row. */
OUT_OF_LINE void sweep${width}(const Sweep *sweep, const Tour *tour, const index_t height,
    GLOBAL_MEM const real *image, GLOBAL_MEM const real *weights, GLOBAL_MEM real *sums, const index_t taps,
    Fetches *waiting)
{
  const Axis down = tour->axes[1];
  const index_t row_step = down.shift_step * tour->source.pitch, sum_step = tour->axes[2].target_step * LANES;
  Fetches fetches = *waiting;
  ROLLED for (index_t u = sweep->rows.begin; u < sweep->rows.end; u++, sums += down.target_step * tour->target.pitch) {
    const index_t top = u * down.source_step + sweep->shift;
    const Span met = inside(sweep->window_rows, top, down.shift_step, height);
    const index_t rows = met.end - met.begin;
    vec ${", ".join(f"sum{i}" for i in range(width))};
    GLOBAL_MEM real *sum = sums;
    if (sweep->start) {
      ${" = ".join(f"sum{i}" for i in range(width))} = VEC_AT(sweep->start);
    } else {
      if (rows <= 0) continue;
% for i in range(width):
      sum${i} = VEC_AT(sum); sum += sum_step; OWN_REGISTER(sum);
% endfor
    }
    ROLLED for (index_t plane = 0; rows > 0 && plane < sweep->planes; plane++) {
      GLOBAL_MEM const real *first_cell =
          image + plane * sweep->plane_step + top * tour->source.pitch + met.begin * row_step;
      GLOBAL_MEM const real *first_weight = weights + plane * tour->axes[0].tap_pitch + met.begin * down.tap_pitch;
      index_t left = taps;
% for piece in p.pieces:
      ROLLED for (; left >= ${piece}; left -= ${piece}) {
        GLOBAL_MEM const real *cell = first_cell, *weight = first_weight;
        ROLLED for (index_t row = 0; row < rows; row++, cell += row_step, weight += down.tap_pitch) {
          fetch(&fetches);
% for tap in range(piece):
          const vec weight${tap} = VEC_AT(weight + ${tap} * LANES);
% endfor
% for offset, uses in p.meetings(width, piece):
          { const vec x = VEC_AT(cell + ${offset} * LANES); \
${" ".join(f"sum{i} += x * weight{tap};" for i, tap in uses)} }
% endfor
        }
        first_cell += ${piece} * DILATION * LANES;
        first_weight += ${piece} * LANES;
% if piece != p.pieces[0]:
        left -= ${piece};
        break;
% endif
      }
% endfor
    }
    sum = sums;
% for i in range(width):
    VEC_AT(sum) = sum${i}; sum += sum_step; OWN_REGISTER(sum);
% endfor
  }
  waiting->next = fetches.next;
}

% endfor
/* Cuts the rows of each phase into tiles of about one width. The last may pass the row's end. */
OUT_OF_LINE void sweep_tiles(const Sweep *sweep, const Tour *tour, const Visit *visit, Phases phases,
    const Tensor *from, Fetches *fetches)
{
  const Axis along = tour->axes[2];
  ROLLED for (index_t i = 0; i < along.phases; i++) {
    const AxisTaps phase = phases[along.first_phase + i];
    const Span all = {0, phase.taps};
    const index_t end = MIN(visit->u[2].end, phase.cells);
    ROLLED for (index_t u = visit->u[2].begin, width; u < end; u += width) {
      const index_t left = end - u;
      const index_t wanted = left > 2 * tour->widest ? tour->widest : left > tour->widest ? (left + 1) / 2 : left;
      width = ${"".join(f"wanted <= {width} ? {width} : " for width in p.widths[:-1])}${p.widths[-1]};
      const index_t first = u * STRIDE + phase.shift, reach = (MIN(width, left) - 1) * STRIDE;
      const Span met = inside(all, first + reach, DILATION, from->size[2] + reach);
      GLOBAL_MEM const real *image = sweep->image + (row_origin(visit, tour) + first + met.begin * DILATION) * LANES;
      GLOBAL_MEM const real *weights = sweep->weights + (phase.first_tap + met.begin) * LANES;
      GLOBAL_MEM real *sums = sweep->sums + ((u - visit->u[2].begin) * along.target_step + phase.first) * LANES;
% for width in p.widths:
      if (width == ${width})
        sweep${width}(sweep, tour, from->size[1], image, weights, sums, met.end - met.begin, fetches);
% endfor
    }
  }
}

/* The sums of one plane of a box. The window is taken in chunks whose rows stay in the first-level cache. */
INLINE void sum_plane(GLOBAL_MEM real *sums, GLOBAL_MEM const real *staged, GLOBAL_MEM const real *weights,
    GLOBAL_MEM const real *start, const index_t u, const AxisTaps own, const Tour *tour, const Visit *visit,
    Phases phases, const Tensor *from, Fetches *fetches)
{
  const Axis deep = tour->axes[0], down = tour->axes[1];
  const Span all = {0, own.taps};
  const index_t front = u * deep.source_step + own.shift;
  const Span met = inside(all, front, deep.shift_step, from->size[0]);
  ROLLED for (index_t i = 0; i < down.phases; i++) {
    const AxisTaps phase = phases[down.first_phase + i];
    Sweep sweep = {.plane_step = deep.shift_step * tour->plane_pitch, .shift = phase.shift, .start = start};
    sweep.rows.begin = visit->u[1].begin;
    sweep.rows.end = MIN(visit->u[1].end, phase.cells);
    sweep.sums = sums + phase.first * tour->target.pitch;
    ROLLED for (index_t plane = met.begin; sweep.start || plane < met.end; plane += tour->chunk_planes) {
      sweep.planes = MIN(tour->chunk_planes, met.end - plane);
      sweep.image = staged + (front + plane * deep.shift_step - visit->source.low[0]) * tour->plane_pitch
          - visit->source.low[1] * tour->source.pitch;
      sweep.weights = weights + (own.first_tap + plane) * deep.tap_pitch + phase.first_tap * down.tap_pitch;
      ROLLED for (index_t row = 0; row < phase.taps; row += tour->chunk_rows, sweep.start = 0) {
        sweep.window_rows.begin = row;
        sweep.window_rows.end = MIN(row + tour->chunk_rows, phase.taps);
        sweep_tiles(&sweep, tour, visit, phases, from, fetches);
      }
    }
  }
}

${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM real *staged = scratch + worker * regions.size, *sums = staged + regions.target;
  const Phases taps = (Phases)phases;
  index_t packed_channel = -1;
  <%boxes:each_visit source="source" target="target">
      GLOBAL_MEM real *start = staged + regions.weights + block * (tour.taps + 1) * LANES, *weights = start + LANES;
      if (packed_channel != visit.channels.begin) {
        read_cells(weights, tap_slots, w + c * tour.taps, tour.taps, 1, tour.taps, &fetches);
        VEC_AT(start) = 0;
        if (finish.bias) read_cells(start, target_slots, bias + c, 1, 1, 1, &fetches);
        if (c + LANES == visit.channels.end) packed_channel = visit.channels.begin;
      }
      ROLLED for (index_t u = visit.u[0].begin; u < visit.u[0].end; u++)
      ROLLED for (index_t i = 0; i < tour.axes[0].phases; i++) {
        if (u >= taps[i].cells) continue;
        sum_plane(sums, staged, weights, start, u, taps[i], &tour, &visit, taps, &from, &fetches);
        const index_t plane = (u - visit.u[0].begin) * tour.axes[0].target_step + taps[i].first;
        const index_t at = visit.target.at + plane * to.pitch[0] + c * to.channel_pitch;
% if k.takes("residual"):
        GLOBAL_MEM real *added = staged + regions.residual;
        read_plane(added, target_slots, &tour.target, residual + at, &to, &visit.target, &fetches);
% endif
        if (${"true" if k.formula or k.takes("residual") else "finish.activation"}) {
          ROLLED for (index_t row = 0; row < visit.target.count[1]; row++)
          ROLLED for (index_t cell = 0; cell < visit.target.count[2]; cell++) {
            const index_t slot = row * tour.target.pitch + cell * LANES;
            vec sum = VEC_AT(sums + slot)${" + VEC_AT(added + slot)" * k.takes("residual")};
            ${epilogue.activate("sum", "vec")}
            VEC_AT(sums + slot) = sum;
          }
        }
        write_plane(sums, target_slots, &tour.target, target + at, &to, &visit.target, &fetches);
      }
  </%boxes:each_visit>
}

${k.caller}
