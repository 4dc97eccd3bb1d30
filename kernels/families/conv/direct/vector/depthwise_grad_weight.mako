/* One part of a depthwise weight gradient, padded with zeros, in either order of channels:
 *   parts[part, c, tap] = scale * sum over the part's boxes, and u in each, of y[c, u] * x[c, u, tap]
 * One task is a part for a range of channels. It stages a block of channels at a time, and slides
 * the sums of a piece of the window's row, ${p.pieces} taps, along a strip of rows.
 */
<%namespace name="boxes" file="/conv/direct/vector/lib/depthwise_boxes.mako"/>\
${boxes.declare(p)}

% for piece in p.pieces:
<% copies = p.copies(piece) %>\
/* Adds `rows` rows of `cells` cells to the sums of ${piece} taps. */
OUT_OF_LINE void slide${piece}(GLOBAL_MEM real *sums, GLOBAL_MEM const real *x_row, GLOBAL_MEM const real *y_row,
    const index_t rows, const index_t cells, const Tour *tour, Fetches *waiting)
{
  const index_t x_step = tour->axes[1].source_step * tour->source.pitch, y_step = tour->target.pitch;
  Fetches fetches = *waiting;
% for tap in range(piece):
  vec ${", ".join(f"sum{tap}_{copy} = 0" for copy in range(copies))};
% endfor
  ROLLED for (index_t row = 0; row < rows; row++, x_row += x_step, y_row += y_step) {
    GLOBAL_MEM const real *x = x_row, *y = y_row;
    index_t left = cells;
% for run in p.widths:
    ROLLED for (; left >= ${run}; left -= ${run}, x += ${run} * STRIDE * LANES, y += ${run} * LANES) {
% if run == p.widths[0]:
      fetch(&fetches);
% endif
% for offset, uses in p.meetings(run, piece):
% for i in (i for i, tap in uses if tap == 0):
      const vec y${i} = VEC_AT(y + ${i} * LANES);
% endfor
      { const vec cell = VEC_AT(x + ${offset} * LANES); \
${" ".join(f"sum{tap}_{i % copies} += cell * y{i};" for i, tap in uses)} }
% endfor
    }
% endfor
  }
% for tap in range(piece):
  VEC_AT(sums + ${tap} * LANES) += ${" + ".join(f"sum{tap}_{copy}" for copy in range(copies))};
% endfor
  waiting->next = fetches.next;
}

% endfor
/* Adds a strip of rows to the sums of one plane of the window. Cells that meet only padding are
 * left out. `x` is where the staged plane would have the image's row zero, and `y` the box's. */
OUT_OF_LINE void add_strip(GLOBAL_MEM real *sums, GLOBAL_MEM const real *x, GLOBAL_MEM const real *y,
    const Span strip, const Tour *tour, const Visit *visit, Phases phases, const Tensor *from, Fetches *fetches)
{
  const Axis down = tour->axes[1];
  ROLLED for (index_t tap = 0, piece; tap < phases[2].taps; tap += piece) {
    const index_t left = phases[2].taps - tap, first = phases[2].shift + tap * DILATION;
    piece = ${"".join(f"left >= {piece} ? {piece} : " for piece in p.pieces[:-1])}1;
    const index_t reach = (piece - 1) * DILATION;
    const Span cells = inside(visit->u[2], first + reach, STRIDE, from->size[2] + reach);
    ROLLED for (index_t row = 0; cells.begin < cells.end && row < phases[1].taps; row++) {
      const index_t top = phases[1].shift + row * down.shift_step;
      const Span rows = inside(strip, top, down.source_step, from->size[1]);
      if (rows.begin >= rows.end) continue;
      GLOBAL_MEM const real *x_row = x + (rows.begin * down.source_step + top) * tour->source.pitch
          + (row_origin(visit, tour) + cells.begin * STRIDE + first) * LANES;
      GLOBAL_MEM const real *y_row =
          y + (rows.begin - visit->u[1].begin) * tour->target.pitch + (cells.begin - visit->u[2].begin) * LANES;
      GLOBAL_MEM real *own = sums + row * down.tap_pitch + tap * LANES;
% for piece in p.pieces:
      if (piece == ${piece})
        slide${piece}(own, x_row, y_row, rows.end - rows.begin, cells.end - cells.begin, tour, fetches);
% endfor
    }
  }
}

${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM real *staged = scratch + worker * regions.size, *plane = staged + regions.target;
  const Phases taps = (Phases)phases;
  const Axis deep = tour.axes[0];
  const Span all = {0, taps[0].taps};
  <%boxes:each_visit source="x" target="y">
      GLOBAL_MEM real *sums = staged + regions.weights + block * tour.taps * LANES;
      if (visit.box == visit.boxes.begin) zero(sums, tour.taps * LANES);
      ROLLED for (index_t u = visit.u[0].begin; u < visit.u[0].end; u++) {
        read_plane(plane, target_slots, &tour.target,
            y + visit.target.at + (u - visit.u[0].begin) * to.pitch[0] + c * to.channel_pitch, &to, &visit.target,
            &fetches);
        const index_t front = u * deep.source_step + taps[0].shift;
        const Span met = inside(all, front, deep.shift_step, from.size[0]);
        ROLLED for (index_t row = visit.u[1].begin; row < visit.u[1].end; row += tour.chunk_rows)
        ROLLED for (index_t i = met.begin; i < met.end; i++) {
          const Span strip = {row, MIN(row + tour.chunk_rows, visit.u[1].end)};
          GLOBAL_MEM const real *image = staged - visit.source.low[1] * tour.source.pitch
              + (front + i * deep.shift_step - visit.source.low[0]) * tour.plane_pitch;
          add_strip(sums + i * deep.tap_pitch, image, plane, strip, &tour, &visit, taps, &from, &fetches);
        }
      }
      if (visit.box == visit.boxes.end - 1) {
        ROLLED for (index_t tap = 0; tap < tour.taps; tap++) VEC_AT(sums + tap * LANES) *= scale;
        GLOBAL_MEM real *part = parts + (visit.part * to.channels + c) * tour.taps;
        write_cells(sums, tap_slots, part, tour.taps, 1, tour.taps, &fetches);
      }
  </%boxes:each_visit>
}

${k.caller}
