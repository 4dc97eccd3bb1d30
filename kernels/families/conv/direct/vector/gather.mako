/* The forward pass or the input gradient, phase by phase:
 *   target[n, f, first + u * step] =
 *       activation(bias[f] + sum over c, tap of w[f, c, tap] * source[n, c, u, tap])
 * One task is a box of cells u for a range of groups and filters. For each chunk of channels it
 * stages the source cells, and sweeps a register tile of ${p.rows} x ${p.columns} vectors over the box.
 * A vector's lanes are ${p.lanes_are}.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="vectors" file="/lib/vectors.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="staging" file="/vector/lib/stage.mako"/>\
<%namespace name="micro_kernel" file="/vector/lib/micro_kernel.mako"/>\
<%namespace name="moments" file="/norm/lib/moments.mako"/>\
<%!
  from clconv.families.conv.direct.vector.gather import Listing, PhaseRecord
  from clconv.families.norm.statistics import FIELDS
%>\
<% adds = k.takes("residual") %>\
${worker.declare(p)}
${worker.declare_boxes()}
${staging.declare(p)}
${worker.declare_record(PhaseRecord)}
${worker.declare_record(Listing)}
${epilogue.declare_vectors(p)}\
% if k.takes("moments"):
${moments.declare(p.target_dtype, p.lanes)}
% endif
#define ROWS ${p.rows}
#define COLUMNS ${p.columns}
#define PANEL ${p.panel}
#define CELL_LANES ${"LANES" if p.image_vectors and not p.filter_vectors else 1}
typedef GLOBAL_MEM ${c_type(p.target_dtype)} *Target;

/* How a tile lands in the target, and how much of it is real. */
typedef struct { index_t filters, filter_pitch, cells, cell_pitch, activation; } Landing;

/* Stores a tile whose lanes are not neighbours in the target, or not all real. */
OUT_OF_LINE void scatter(Target target, GLOBAL_MEM const index_t *restrict places,
    const real *restrict sums, const Landing *landing)
{
  const Landing to = *landing;
  index_t f = 0;
% if p.filter_vectors and p.target_dtype == p.real:
  typedef struct { real values[4]; } Four;
  ROLLED for (; to.filter_pitch == 1 && f + 4 <= to.filters; f += 4, target += 4) {
% for i in range(p.rows):
    *(GLOBAL_MEM Four *)(target + places[${i}]) = *(const Four *)(sums + ${i} * PANEL + f);
% endfor
  }
% endif
  for (; f < to.filters; f++, target += to.filter_pitch) {
% for i in range(p.rows):
% if p.filter_vectors:
    ${storage.store(p.target_dtype, "target", f"places[{i}]", f"sums[{i} * PANEL + f]")};
% else:
    ROLLED for (index_t l = 0; l < to.cells; l++)
<% place, value = f"places[{i}] + l * to.cell_pitch", f"sums[({i} * COLUMNS + f) * LANES + l]" %>\
      ${storage.store(p.target_dtype, "target", place, value)};
% endif
% endfor
  }
}

% if adds:
/* The way back: a tile of the residual. */
OUT_OF_LINE void collect(real *restrict cells, GLOBAL_MEM const ${p.dtype.stored} *residual,
    GLOBAL_MEM const index_t *restrict places, const Landing *landing)
{
  for (index_t f = 0; f < landing->filters; f++, residual += landing->filter_pitch)
    ROLLED for (index_t i = 0; i < ROWS; i++)
      ROLLED for (index_t l = 0; l < landing->cells; l++)
        cells[${"i * PANEL + f" if p.filter_vectors else "(i * COLUMNS + f) * LANES + l"}] =
            ${storage.load(p.dtype, "residual", "places[i] + l * landing->cell_pitch")};
}

% endif
/* One panel of filters over `tiles` tiles. Sums begin at `start` and end in `target`; where either
 * is null, they come from or go to `partial`. */
OUT_OF_LINE void sweep(GLOBAL_MEM const real *restrict image, GLOBAL_MEM const index_t *restrict rows,
    GLOBAL_MEM const index_t *restrict places, const index_t tiles,
    GLOBAL_MEM const index_t *restrict steps, const index_t step_count,
    GLOBAL_MEM const real *restrict panel, GLOBAL_MEM const real *restrict start,
    GLOBAL_MEM real *restrict partial, Target target, const Landing *landing\
${f", GLOBAL_MEM const {p.dtype.stored} *residual" * adds}${epilogue.parameters()})
{
  typedef union { vec vectors[ROWS * COLUMNS]; real values[ROWS * COLUMNS * LANES]; } Tile;
  const index_t column_pitch = ${"LANES" if p.filter_vectors else "landing->filter_pitch"};
% if p.filter_vectors:
  const bool whole = landing->filters == PANEL && landing->filter_pitch == 1;
% else:
  const bool whole = landing->filters == PANEL && landing->cells == LANES && landing->cell_pitch == 1;
% endif
  for (index_t tile = 0; tile < tiles; tile++, rows += ROWS, places += ROWS, partial += ROWS * COLUMNS * LANES) {
% if p.fetches:
    for (int i = 0; whole && target && i < ROWS; i++) PREFETCH(target + places[i] + 64 * landing->cell_pitch);
% endif
${micro_kernel.declare_sums(p.rows, p.columns)}\
${micro_kernel.indexed(p)}\
    if (start) {
% for i, j in p.sums:
% if p.filter_vectors:
      sum${i}_${j} += VEC_AT(start + ${j} * LANES);
% else:
      sum${i}_${j} += start[${j}];
% endif
% endfor
    } else {
${micro_kernel.add(p.rows, p.columns, "partial")}\
    }
    if (!target) {
${micro_kernel.save(p.rows, p.columns, "partial")}\
      continue;
    }
% if adds:
    if (whole) {
% for i, j in p.sums:
      sum${i}_${j} += ${vectors.load(p.dtype, p.lanes, f"residual + places[{i}] + {j} * column_pitch")};
% endfor
    } else {
      Tile cells = {{0}};
      collect(cells.values, residual, places, landing);
% for i, j in p.sums:
      sum${i}_${j} += cells.vectors[${i} * COLUMNS + ${j}];
% endfor
    }
% endif
    if (${"true" if k.formula else "landing->activation"}) {
% for i, j in p.sums:
      ${epilogue.activate(f"sum{i}_{j}", "vec", "landing->activation")}
% endfor
    }
    if (whole) {
% for i, j in p.sums:
      ${vectors.store(p.target_dtype, p.lanes, f"target + places[{i}] + {j} * column_pitch", f"sum{i}_{j}")};
% endfor
    } else {
      Tile sums;
% for i, j in p.sums:
      sums.vectors[${i} * COLUMNS + ${j}] = sum${i}_${j};
% endfor
      scatter(target, places, sums.values, landing);
    }
  }
}

/* Lists where each row of each tile of `extent` reads and writes, unless `listing` says that the
 * lists hold that already, and returns the tiles. The last row repeats to fill its tile. */
INLINE index_t list_tiles(GLOBAL_MEM Listing *listing, GLOBAL_MEM index_t *rows, GLOBAL_MEM index_t *places,
    const index_t *extent, const index_t *source_pitch, const index_t *target_pitch)
{
  index_t listed[4] = {listing->images, listing->planes, listing->rows, listing->cells};
  if (!changed(listed, extent)) return listing->tiles;
  list_cells(rows, extent, source_pitch, CELL_LANES);
  const index_t count = list_cells(places, extent, target_pitch, CELL_LANES);
  const index_t tiles = (count + ROWS - 1) / ROWS;
  ROLLED for (index_t i = count; i < tiles * ROWS; i++) {
    rows[i] = rows[count - 1];
    places[i] = places[count - 1];
  }
  const Listing made = {extent[0], extent[1], extent[2], extent[3], tiles};
  *listing = made;
  return tiles;
}

${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM real *staged = scratch + worker * arena.size;
  /* A worker's lists: a Listing for each phase, then each phase's rows and places. */
  GLOBAL_MEM Listing *listings = (GLOBAL_MEM Listing *)(lists + worker * arena.lists);
  GLOBAL_MEM index_t *offsets = (GLOBAL_MEM index_t *)(listings + blocking.phases);
  const Listing nothing = {0, 0, 0, 0, 0};
  ROLLED for (index_t i = 0; i < blocking.phases; i++) listings[i] = nothing;
  zero(staged, arena.cleared);

  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {
    const index_t first_panel = take(&task, blocking.ranges) * blocking.range_panels;
    const index_t end_panel = MIN(blocking.panels, first_panel + blocking.range_panels);
    index_t origin[4], extent[4];
    const index_t box = take(&task, boxes.total);
    locate(box, &boxes, origin, extent);
    const index_t first_group = task * blocking.groups, end_group = MIN(filters.groups, first_group + blocking.groups);
    index_t source_at = 0, target_at = 0;
    for (int axis = 0; axis < 4; axis++) {
      source_at += origin[axis] * staging.pitch[axis];
      target_at += origin[axis] * outputs.pitch[axis];
    }

    for (index_t group = first_group; group < end_group; group++)
    for (index_t c = 0; c < filters.depth; c += blocking.chunk) {
      const index_t chunk = MIN(blocking.chunk, filters.depth - c);
      const bool is_first = c == 0, is_last = c + chunk == filters.depth;
% if p.depthwise:
      const index_t first_channel = first_panel * PANEL;
      const index_t channels = MIN(filters.width, end_panel * PANEL) - first_channel;
% else:
      const index_t first_channel = group * filters.depth + c, channels = chunk;
% endif
      const index_t channel_at = first_channel * from.channel_pitch;
      GLOBAL_MEM const real *image = staged;
% if p.dtype == p.real:
      if (blocking.in_place) image = source + source_at + channel_at;
% endif
      if (!blocking.in_place) stage(staged, source + channel_at, &from, &staging, slots, origin, extent[0], channels);

      GLOBAL_MEM real *partial = staged + arena.partial;
      for (index_t i = 0; i < blocking.phases; i++) {
        const PhaseRecord phase = ((GLOBAL_MEM const PhaseRecord *)phases)[i];
        /* A phase may have fewer cells than the grid. */
        const index_t cells[4] = {extent[0], MIN(extent[1], phase.planes - origin[1]),
            MIN(extent[2], phase.rows - origin[2]), MIN(extent[3], phase.cells - origin[3])};
        GLOBAL_MEM index_t *rows = offsets + 2 * i * arena.list_length, *places = rows + arena.list_length;
        const index_t tiles = list_tiles(listings + i, rows, places, cells, staging.pitch, outputs.pitch);
        GLOBAL_MEM const index_t *phase_steps = steps + phase.first_tap * blocking.chunk;
        GLOBAL_MEM const real *phase_panels =
            packed + (group * blocking.taps + phase.first_tap) * blocking.panels * filters.depth * PANEL;
        Landing landing = {0, to.channel_pitch, MIN(cells[3], CELL_LANES), outputs.pitch[3], outputs.activation};

        for (index_t tile = 0; tile < tiles; tile += blocking.strip) {
          const index_t strip = MIN(blocking.strip, tiles - tile);
          for (index_t panel = first_panel; panel < end_panel; panel++) {
% if p.depthwise:
            GLOBAL_MEM const real *panel_image = image + (panel - first_panel) * PANEL;
% else:
            GLOBAL_MEM const real *panel_image = image;
% endif
            GLOBAL_MEM const real *weights = phase_panels + (panel * filters.depth + c) * phase.taps * PANEL;
            GLOBAL_MEM const real *start = starts + (group * blocking.panels + panel) * PANEL;
            const index_t f = group * filters.width + panel * PANEL;
            Target result = target + target_at + phase.target_offset + f * to.channel_pitch;
            landing.filters = MIN(PANEL, filters.width - panel * PANEL);
            sweep(panel_image, rows + tile * ROWS, places + tile * ROWS, strip, phase_steps, chunk * phase.taps,
                weights, is_first ? start : 0, partial, is_last ? result : 0, &landing\
${", residual + (result - target)" * adds}${epilogue.constants()});
            if (blocking.chunk < filters.depth) partial += strip * ROWS * COLUMNS * LANES;
          }
        }
% if k.takes("moments"):
        const index_t places_each = boxes.total / boxes.counts[0], f = group * filters.width + first_panel * PANEL;
        for (index_t n = 0; outputs.notes_moments && is_last && n < extent[0]; n++) {
          const index_t image_box = box + (origin[0] + n - origin[0] / boxes.size[0]) * places_each;
          note_moments(moments + (image_box * blocking.phases + i) * ${FIELDS} * to.channels + f, to.channels,
              target + target_at + n * outputs.pitch[0] + phase.target_offset + f, cells + 1, outputs.pitch + 1,
              MIN(filters.width, end_panel * PANEL) - first_panel * PANEL);
        }
% endif
      }
    }
  }
}

${k.caller}
