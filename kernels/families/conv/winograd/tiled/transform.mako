/* One of Winograd's transforms: a small matrix along each axis of a window.
 * A window starts at each element of `tensor`; `points` holds one dense matrix for each point.
% if p.to_points:
 *   points[point, row, column] = the transform of the window at source[row, column]
% else:
 *   the window at c[row, column] = activation(alpha * the transform of points[:, row, column] + beta * c + bias)
% endif
% if p.strided:
 * Each element has a window for each phase: `starts` is the table of windows.py, and `slots` that
 * of slots.py. A point without a slot is not written, and is read as zero.
% endif
 * A group owns LANES windows, and sweeps them in local memory an axis at a time. An item takes one
 * line of a window at a time, so it needs few registers however large the window is.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="walks" file="/tiled/lib/walks.mako"/>\
<%namespace name="results" file="/tiled/lib/results.mako"/>\
<%! from math import prod %>\
${storage.declare_real(p.types.dtype)}
${walks.declare(7)}
${walks.declare_bounds()}
enum { ITEMS = ${p.items}, LANES = ${p.lanes}, PITCH = ${p.pitch} };
% if p.to_points:

INLINE real cell_value(
    GLOBAL_MEM const ${c_type(p.types.dtype)} *source, const Bounds bounds, Place place, bool wanted)
{
% if p.repeats:
  if (wanted && GUARDS(bounds, place.code) != bounds.guards) place.offset = repeated(bounds, place);
% else:
  wanted &= GUARDS(bounds, place.code) == bounds.guards;
% endif
  return wanted ? ${storage.load(p.types.dtype, "source", "place.offset")} : 0;
}
% endif
% if p.strided:

/* Where a window's point lies, or -1, and how far on the next of its block does. */
typedef struct { index_t offset, pitch; } Slot;

/* `offset` is the window's in a matrix of one phase, and each further phase adds `spread` to it. */
INLINE Slot slot_of(
    GLOBAL_MEM const int *entry, const Dense dense, const Phases phases, const index_t offset, const index_t spread)
{
  Slot slot = {-1, entry[1] * dense.point_pitch};
  if (offset >= 0 && entry[0] >= 0)
    slot.offset = entry[0] * dense.point_pitch + offset + (entry[1] - 1) * spread
        + entry[2] * phases.columns * dense.column_pitch;
  return slot;
}
% endif

${k.head}
{
  ${k.rebase}
% if len(p.sweeps) > 1:
  LOCAL_MEM real values[${prod(p.points)} * PITCH];
% endif
  /* For each window: its place in the tensor, its column (or -1 if it has no row there), and its
   * offset among the points (or -1 if it has none). */
  LOCAL_MEM Place places[LANES];
  LOCAL_MEM index_t columns[LANES], offsets[LANES];
% if p.strided:
  LOCAL_MEM index_t phase_of[LANES], spreads[LANES], mirrors[LANES];
% endif
  for (int lane = LID_0; lane < LANES; lane += ITEMS) {
    const index_t window = GID_0 * LANES + lane;
    index_t slow = window;
% if p.strided:
    index_t phase = take(&slow, phases.adjacent);
% endif
    const index_t fast = take(&slow, dense.along_rows ? dense.rows : tensor.columns.total);
% if p.strided:
    phase += take(&slow, phases.total / phases.adjacent) * phases.adjacent;
% endif
    const index_t row = dense.along_rows ? fast : slow, column = dense.along_rows ? slow : fast;
    const bool exists = row < dense.rows && column < tensor.columns.total;
% if p.strided:
    const Place start = {starts[3 * phase], starts[3 * phase + 1]};
    const index_t earlier_groups = column / phases.columns * phases.columns;
    phase_of[lane] = phase;
    spreads[lane] = earlier_groups * dense.column_pitch + (dense.along_rows ? 0 : row * dense.row_pitch);
    mirrors[lane] = starts[3 * phase + 2];
% else:
    const Place start = tensor.start;
% endif
    places[lane] = locate(locate(start, tensor.rows, dense.first + row), tensor.columns, column);
    columns[lane] = exists && dense.first + row < tensor.rows.total ? column : -1;
    offsets[lane] = exists ? row * dense.row_pitch + column * dense.column_pitch : -1;
  }
% for sweep in p.sweeps:
<%
  indices, step = p.line_digits(sweep), p.point_step(sweep.axis)
  lines = prod(length for _, length in indices)
  first_point = " + ".join(f"at{axis} * {p.point_step(axis)}" for axis, _ in sweep.others) or 0
  last = p.points[-1] - 1
%>\

  local_barrier();
  for (int line = LID_0; line < ${lines}; line += ITEMS) {
    unsigned rest = line;
% for name, length in indices:
    const int ${name} = rest - rest / ${length} * ${length};
    rest /= ${length};
% endfor
    const int point = ${first_point};
% if sweep.meets_tensor:
    const index_t column = columns[lane];
    Place place = places[lane];
% for axis, _ in sweep.others:
    place = stepped(place, cells.axes[${axis}], at${axis});
% endfor
% endif
% if p.meets_points(sweep):
    const index_t offset = offsets[lane];
% if p.strided:
    /* Only the last point of a line can be in another block than the first. */
    GLOBAL_MEM const int *entry = slots + 3 * (phase_of[lane] * ${prod(p.points)} + point);
    const Slot head = slot_of(entry, dense, phases, offset, spreads[lane]);
    const Slot tail = slot_of(entry + ${3 * last}, dense, phases, offset, spreads[lane]);
% endif
% endif
% for i in range(sweep.matrix.inputs):
% if sweep is not p.sweeps[0]:
    const real v${i} = values[(point + ${i * step}) * PITCH + lane];
% elif p.to_points and p.strided:
    const Place cell${i} = stepped(place, cells.axes[0], ${i});
    const bool is_reached${i} = ((mirrors[lane] - cell${i}.code) & bounds.guards) == bounds.guards;
    const real v${i} = cell_value(source, bounds, cell${i}, column >= 0 && is_reached${i});
% elif p.to_points:
    const real v${i} = cell_value(source, bounds, stepped(place, cells.axes[0], ${i}), column >= 0);
% elif p.strided and i == last:
    const real v${i} = tail.offset < 0 ? 0 : points[tail.offset];
% elif p.strided:
    const real v${i} = head.offset < 0 ? 0 : points[head.offset + ${i} * head.pitch];
% else:
    const real v${i} = offset < 0 ? 0 : points[offset + (point + ${i}) * dense.point_pitch];
% endif
% endfor
% if sweep is p.sweeps[-1] and p.to_points:
    if (offset < 0) continue;
% elif sweep is p.sweeps[-1]:
    if (column < 0) continue;
    const real shift = ${results.bias_of(p.types, "column")};
% endif
% for name, value in sweep.matrix.shared:
    const real ${name} = ${value};
% endfor
% for i, value in enumerate(sweep.matrix.outputs):
    const real out${i} = ${value};
% if sweep is not p.sweeps[-1]:
    values[(point + ${i * step}) * PITCH + lane] = out${i};
% elif p.to_points and p.strided and i == last:
    if (tail.offset >= 0) points[tail.offset] = out${i};
% elif p.to_points and p.strided:
    if (head.offset >= 0) points[head.offset + ${i} * head.pitch] = out${i};
% elif p.to_points:
    points[offset + (point + ${i}) * dense.point_pitch] = out${i};
% else:
    const Place cell${i} = stepped(place, cells.axes[0], ${i});
    if (GUARDS(bounds, cell${i}.code) == bounds.guards)
      ${results.store(p.types, f"cell{i}.offset", f"out{i}", "shift")}
% endif
% endfor
  }
% endfor
}
