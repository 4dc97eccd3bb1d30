/* The guard's verdict on each result cell of each group; see conv/winograd/guard.py for the rule.
 *   marks[phase, group, row of the product] = whether it is doubted
 *   target[n, the group's channels, cell] = activation(bias), if it is blank and its tile is not
 * `magnitudes` is dense: (images, groups, the source's three axes).
 * `phases` has an AxisPhase for each phase of the target and each axis.
 * A work-group owns `grid.per_group` tiles, and has a slot for each of their results.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="padding" file="/lib/padding.mako"/>\
<%namespace name="cells" file="/lib/cells.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
<%!
  from clconv.families.conv.winograd.guard import LARGEST_SCALE
  from clconv.families.conv.winograd.tiled.guard import SLOTS
%>\
${storage.declare_real(p.dtype)}
${padding.declare()}
${cells.declare()}
#define LARGEST_SCALE ${p.dtype.real.literal(LARGEST_SCALE[p.dtype.real.dtype])}

/* A phase's tiles start `lead` cells before it, and its windows at source cell `shift`. */
typedef struct { ga_long first, cells, taps, shift, lead; } AxisPhase;
/* Its coordinates count the cells of its phase. */
typedef struct { index_t n, group, phase, at0, at1, at2; } Result;

INLINE Result result_in(const JudgeGrid grid, GLOBAL_MEM const AxisPhase *phases, index_t slot)
{
  Result result;
  index_t place = take(&slot, grid.tile_results), tile = GID_0 * grid.per_group + slot;
  result.phase = take(&tile, grid.phases);
% for axis in (2, 1, 0):
  result.at${axis} = take(&tile, grid.axes[${axis}].tiles) * grid.outputs[${axis}];
  result.at${axis} += take(&place, grid.outputs[${axis}]);
  result.at${axis} = result.at${axis} * grid.axes[${axis}].dilation + take(&tile, grid.axes[${axis}].remainders);
  result.at${axis} -= phases[3 * result.phase + ${axis}].lead;
% endfor
  result.group = take(&tile, grid.groups);
  result.n = tile;
  return result;
}

${k.head}
{
  ${k.rebase}
  GLOBAL_MEM const AxisPhase *table = (GLOBAL_MEM const AxisPhase *)phases;
  LOCAL_MEM real scales[${SLOTS}], peaks[${SLOTS // 2}];
  const index_t tiles = MIN(grid.per_group, grid.total - (index_t)GID_0 * grid.per_group);
  /* Results past the target's ends count too, since their cells are in the tile's patch. */
  for (index_t slot = LID_0; slot < tiles * grid.tile_results; slot += LDIM_0) {
    const Result result = result_in(grid, table, slot);
    GLOBAL_MEM const AxisPhase *own = table + 3 * result.phase;
% for axis in range(3):
    const index_t taps${axis} = own[${axis}].taps;
    const index_t start${axis} = result.at${axis} * map.axes[${axis}].source_step + (index_t)own[${axis}].shift;
% endfor
    const index_t image = result.n * grid.groups + result.group;
    real scale = 0;
% for axis, outer in enumerate(("image", "row0", "row1")):
<% a, pad = f"map.axes[{axis}]", "  " * (axis + 2) %>\
${pad}for (index_t i${axis} = 0; i${axis} < taps${axis}; i${axis}++) {
${pad}  const index_t cell${axis} =
${pad}      padded_cell(start${axis} + i${axis} * ${a}.shift_step, from.size[${axis}], map.mode);
${pad}  if (cell${axis} < 0) continue;
${pad}  const index_t row${axis} = ${outer} * from.size[${axis}] + cell${axis};
% endfor
          const real magnitude = magnitudes[row2];
          scale = magnitude < LARGEST_SCALE ? MAX(scale, magnitude) : INFINITY;
        }
      }
    }
    scales[slot] = scale;
  }
  local_barrier();
  for (index_t tile = LID_0; tile < tiles; tile += LDIM_0) {
    real peak = 0;
    for (index_t i = 0; i < grid.tile_results; i++) peak = MAX(peak, scales[tile * grid.tile_results + i]);
    peaks[tile] = peak;
  }
  local_barrier();
  for (index_t slot = LID_0; slot < tiles * grid.tile_results; slot += LDIM_0) {
    const Result result = result_in(grid, table, slot);
    GLOBAL_MEM const AxisPhase *own = table + 3 * result.phase;
    index_t cell = 0, cells = 1, first = result.n * to.batch_pitch;
% for axis in range(3):
    const index_t cells${axis} = own[${axis}].cells;
    if (result.at${axis} < 0 || result.at${axis} >= cells${axis}) continue;
    cell = cell * cells${axis} + result.at${axis};
    cells *= cells${axis};
    first += ((index_t)own[${axis}].first + result.at${axis} * map.axes[${axis}].target_step) * to.pitch[${axis}];
% endfor
    const real scale = scales[slot], peak = peaks[slot / grid.tile_results];
    const index_t row = grid.batch_inside ? cell * to.batch + result.n : result.n * cells + cell;
    marks[result.phase * grid.phase_marks + result.group * to.batch * cells + row] =
        scale != 0 && !(peak < INFINITY && scale * grid.range >= peak);
    if (scale != 0 || peak == 0) continue;
    for (index_t c = result.group * width; c < (result.group + 1) * width; c++) {
      const real shift = ${epilogue.bias(p.dtype, "c")};
      ${epilogue.store(p.target_dtype, "target", "first + c * to.channel_pitch", "0", "shift")}
    }
  }
}
