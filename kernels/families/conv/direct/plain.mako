/* The forward pass, or one phase of the input gradient, as written:
 *   target[n, f, first + u * target_step] =
 *     activation(bias[f] + sum over c and i of w[f, c, tap i] * source[n, c, u * source_step + shift i])
 * One work-item owns one target cell. For problems too small to repay packing.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="padding" file="/lib/padding.mako"/>\
<%namespace name="cells" file="/lib/cells.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
${storage.declare_real(p.dtype)}
${padding.declare()}
${cells.declare()}
${k.head}
{
  ${k.rebase}
  const index_t index = GID_0 * LDIM_0 + LID_0;
  if (index >= count) return;
  ${cells.split("index", "to", lambda axis: f"map.axes[{axis}].cells")}
  index_t group = c;
  const index_t f = take(&group, filters.width);
% if p.marked:
  const index_t place = (at[0] * map.axes[1].cells + at[1]) * map.axes[2].cells + at[2];
  if (!marks[group * rows.total + n * rows.image_pitch + place * rows.cell_pitch]) return;
% endif
  source += ${cells.image("from", "n", "group * filters.depth")};
  w += group * filters.group_pitch + f * filters.width_pitch;

  real sum = 0;
% for axis in range(3):
<% a = f"map.axes[{axis}]" %>\
  ${"  " * axis}for (index_t i${axis} = 0; i${axis} < ${a}.taps; i${axis}++) {
  ${"  " * axis}  const index_t cell${axis} = padded_cell(at[${axis}] * ${a}.source_step + ${a}.shift
  ${"  " * axis}      + i${axis} * ${a}.shift_step, from.size[${axis}], map.mode);
  ${"  " * axis}  if (cell${axis} < 0) continue;
% endfor
        const index_t cell = ${" + ".join(f"cell{axis} * from.pitch[{axis}]" for axis in range(3))};
        const index_t tap = map.first_tap + ${" + ".join(f"i{axis} * map.axes[{axis}].tap_pitch" for axis in range(3))};
        real part = 0;
        for (index_t channel = 0; channel < filters.depth; channel++)
          part += ${storage.load(p.dtype, "source", "cell + channel * from.channel_pitch")}
                * ${storage.load(p.dtype, "w", "tap + channel * filters.depth_pitch")};
        sum += part;
% for axis in (2, 1, 0):
  ${"  " * axis}}
% endfor

  index_t cell = ${cells.image("to", "n", "c")};
% for axis in range(3):
  cell += (map.axes[${axis}].first + at[${axis}] * map.axes[${axis}].target_step) * to.pitch[${axis}];
% endfor
  ${epilogue.store(p.target_dtype, "target", "cell", "sum", capture(epilogue.bias, p.dtype, "c"))}
}
