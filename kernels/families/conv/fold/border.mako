/* What the pads add to an input gradient that was made for zero padding:
 *   x[n, c, v] += sum of w[f, c, t] * y[n, f, u] over the taps t of windows u that lie on copies of v
 * The pads of each axis are a face. The few slices of y that meet them are staged on the face's padded
 * extent, with zeros between strides and at the end of each row and slice, so that a tap is one offset
 * and the whole face one run of vectors. One task owns some channels of some images.
 */
<%! from clconv.families.conv.fold.faces import Face, FaceAxis %>\
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
${worker.declare(p)}
${worker.declare_record(FaceAxis)}
typedef struct { FaceAxis rows, cells; index_t ${", ".join(Face._fields[2:])}; } Face;
typedef GLOBAL_MEM const index_t *Table;
% if p.across:
/* The elements in a cell, and the cell at a pointer. */
#define CELL LANES
#define CELL_AT(pointer) VEC_AT(pointer)
% else:
#define CELL 1
#define CELL_AT(pointer) (*(pointer))
% endif
#define BLOCK ${p.block}
#define CHANNELS ${p.channels}

INLINE void gather(GLOBAL_MEM real *to, GLOBAL_MEM const real *from, const index_t pitch)
{
% for lane in range(p.lanes):
  to[${lane}] = from[${lane} * pitch];
% endfor
}

/* Copies a slice of y to its place among the zeros. A cell's lanes are `lane_pitch` apart in y. */
INLINE void stage(GLOBAL_MEM real *to, GLOBAL_MEM const real *from, const index_t lane_pitch, const Face *face)
{
  const index_t count = face->cells.out, step = face->cells.stride * CELL, pitch = face->cells.y_pitch;
  ROLLED for (index_t row = 0; row < face->rows.out; row++) {
    if (CELL > 1 && lane_pitch > 1) {
      ROLLED for (index_t i = 0; i < count; i++) gather(to + i * step, from + i * pitch, lane_pitch);
    } else if (CELL == 1 && step == 1 && pitch == 1 && count >= LANES) {
      ROLLED for (index_t next = 0; next < count; next += LANES) {
        const index_t i = MIN(next, count - LANES);
        VEC_AT(to + i) = VEC_AT(from + i);
      }
    } else {
      UNROLL_TWICE for (index_t i = 0; i < count; i++) CELL_AT(to + i * step) = CELL_AT(from + i * pitch);
    }
    to += face->rows.stride * face->cells.padded * CELL;
    from += face->rows.y_pitch;
  }
}

/* The gradient, on the face's padded extent, of the copies of one slice of x. The weights of its
 * CHANNELS channels are at `channels`, and their sums `sums_pitch` apart. */
INLINE void multiply(GLOBAL_MEM real *sums, const index_t sums_pitch, GLOBAL_MEM const real *staged,
    GLOBAL_MEM const real *weights, const index_t *channels, Table pairs, const index_t count, const index_t depth,
    const index_t depth_pitch, const Face *face)
{
  const FaceAxis rows = face->rows, cells = face->cells;
  const index_t length = face->slice_pitch * CELL;
  ROLLED for (index_t at = 0; at < length; at += BLOCK * LANES) {
% for c in range(p.channels):
    vec ${", ".join(f"sum{c}_{i} = 0" for i in range(p.block))};
% endfor
    ROLLED for (index_t pair = 0; pair < count; pair++)
    ROLLED for (index_t row = 0; row < rows.taps; row++)
    ROLLED for (index_t tap = 0; tap < (depth == 1 ? 1 : cells.taps); tap++) {
      GLOBAL_MEM const real *source = staged + at + pairs[2 * pair] * depth * length
          - (row * rows.dilation * cells.padded + tap * cells.dilation) * CELL;
      GLOBAL_MEM const real *weight =
          weights + (pairs[2 * pair + 1] + row * rows.tap_pitch + tap * cells.tap_pitch) * CELL;
      /* The inner loop runs along the depth, or along the row if there is none. */
      const index_t source_step = depth == 1 ? -cells.dilation * CELL : length;
      const index_t weight_step = (depth == 1 ? cells.tap_pitch : depth_pitch) * CELL;
      ROLLED for (index_t left = depth == 1 ? cells.taps : depth; left > 0; left--) {
% for c in range(p.channels):
        const vec factor${c} = CELL_AT(weight + channels[${c}]);
% for i in range(p.block):
        sum${c}_${i} += factor${c} * VEC_AT(source + ${i} * LANES);
% endfor
% endfor
        source += source_step;
        weight += weight_step;
      }
    }
% for c in range(p.channels):
% for i in range(p.block):
    VEC_AT(sums + ${c} * sums_pitch + at + ${i} * LANES) = sum${c}_${i};
% endfor
% endfor
  }
}

/* Folds the sums' own pads, where this face has them, and adds the rest to the lanes from `skipped` on. */
INLINE void add(GLOBAL_MEM real *to, const index_t lane_pitch, GLOBAL_MEM real *sums, Table table, const Face *face,
    const index_t skipped)
{
  const FaceAxis rows = face->rows, cells = face->cells;
  const index_t pitch = cells.padded * CELL;
  ROLLED for (index_t move = rows.moves; move < rows.moves_end; move += 2)
    ROLLED for (index_t i = 0; i < pitch; i += CELL)
      CELL_AT(sums + table[move + 1] * pitch + i) += CELL_AT(sums + table[move] * pitch + i);
  sums += rows.low * pitch;
  ROLLED for (index_t move = cells.moves; move < cells.moves_end; move += 2)
    ROLLED for (index_t i = 0; i < rows.size * pitch; i += pitch)
      CELL_AT(sums + i + table[move + 1] * CELL) += CELL_AT(sums + i + table[move] * CELL);
  sums += cells.low * CELL;
  ROLLED for (index_t row = 0; row < rows.size; row++, to += rows.x_pitch, sums += pitch) {
% if p.across:
    if (lane_pitch > 1) {
      ROLLED for (index_t lane = skipped; lane < LANES; lane++)
        UNROLL_TWICE for (index_t i = 0; i < cells.size; i++)
          to[lane * lane_pitch + i * cells.x_pitch] += sums[i * LANES + lane];
      continue;
    }
    UNROLL_TWICE for (index_t i = 0; i < cells.size; i++)
      VEC_AT(to + i * cells.x_pitch) += LANE_INDEX >= SPREAD(skipped) ? VEC_AT(sums + i * LANES) : (vec)(0);
% else:
    index_t i = 0;
    if (cells.x_pitch == 1) ROLLED for (; i + LANES <= cells.size; i += LANES) VEC_AT(to + i) += VEC_AT(sums + i);
    UNROLL_TWICE for (; i < cells.size; i++) to[i * cells.x_pitch] += sums[i];
% endif
  }
}

/* The channels from `first` to `last` of one group, at which the operands point. */
OUT_OF_LINE void unit(GLOBAL_MEM real *x, GLOBAL_MEM const real *y, GLOBAL_MEM const real *w,
    GLOBAL_MEM real *scratch, GLOBAL_MEM const Face *faces, Table table, const Work *work, const Tensor *filters,
    const index_t x_pitch, const index_t y_pitch, const index_t first, const index_t last, const index_t skipped)
{
  GLOBAL_MEM real *sums = scratch + work->sums * CELL;
  for (int axis = 0; axis < 3; axis++) {
    const Face face = faces[axis];
    GLOBAL_MEM real *to = scratch + face.staged * CELL;
    ROLLED for (index_t slice = 0; slice < face.slice_count; slice++)
      ROLLED for (index_t f = 0; f < work->depth; f++, to += face.slice_pitch * CELL)
        stage(to, y + f * y_pitch + table[face.slices + slice], work->y_lane_pitch, &face);
  }
  const index_t tap_pitch = filters->pitch[2];
  for (index_t c = first; c < last; c += CHANNELS) {
    index_t channels[CHANNELS];
    for (int i = 0; i < CHANNELS; i++) channels[i] = MIN(i, last - 1 - c) * filters->channel_pitch;
    GLOBAL_MEM const real *weights = w + c * filters->channel_pitch + work->flip * (work->taps - 1) * tap_pitch;
% if p.across:
    GLOBAL_MEM real *packed = scratch + work->weights * CELL;
    const index_t lane_pitch = work->runs_are_groups * filters->batch_pitch, depth_pitch = work->taps;
    ROLLED for (index_t f = 0; f < work->depth; f++)
      ROLLED for (index_t tap = 0; tap < work->taps; tap++) {
        GLOBAL_MEM const real *weight = weights + f * filters->batch_pitch + (work->flip ? -tap : tap) * tap_pitch;
        gather(packed + (f * work->taps + tap) * LANES, weight, lane_pitch);
      }
    weights = packed;
% else:
    const index_t depth_pitch = filters->batch_pitch;
% endif
    for (int axis = 0; axis < 3; axis++) {
      const Face face = faces[axis];
      for (Table target = table + face.targets; target < table + face.targets_end; target += 2 + 2 * target[1]) {
        multiply(sums, work->sums_pitch, scratch + face.staged * CELL, weights, channels, target + 2, target[1],
            work->depth, depth_pitch, &face);
        ROLLED for (index_t i = 0; i < MIN(CHANNELS, last - c); i++)
          add(x + (c + i) * x_pitch + target[0], work->x_lane_pitch, sums + i * work->sums_pitch, table, &face,
              skipped);
      }
    }
  }
}

${k.body_head}
{
  ${k.rebase}
  scratch += worker * work.scratch * CELL;
  zero(scratch, work.sums * CELL);
  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {
    const index_t range = take(&task, work.ranges), end = MIN((task + 1) * work.share, work.units);
    const index_t first = range * work.width / work.ranges, last = (range + 1) * work.width / work.ranges;
    for (index_t index = task * work.share; index < end; index++) {
      index_t outer = index;
      const index_t vector = take(&outer, work.run / CELL);
      const index_t stop = vector + 1 < work.run / CELL ? (vector + 1) * CELL : work.run;
      for (index_t next = vector * CELL; next < stop; next += CELL) {
        const index_t inner = MIN(next, work.run - CELL);
% if p.across:
        const index_t n = work.runs_are_groups ? outer : inner, group = work.runs_are_groups ? inner : outer;
% else:
        index_t n = outer;
        const index_t group = take(&n, work.groups);
% endif
        unit(x + n * to.batch_pitch + group * work.width * to.channel_pitch,
            y + n * from.batch_pitch + group * work.depth * from.channel_pitch,
            w + group * work.depth * filters.batch_pitch, scratch, (GLOBAL_MEM const Face *)faces, table, &work,
            &filters, to.channel_pitch, from.channel_pitch, first, last, next - inner);
      }
    }
  }
}

${k.caller}
