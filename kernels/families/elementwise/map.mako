/* target[i] = formula(a[i], b[i], c[i]) for every index i of arrays with any pitches; a pitch of
 * zero broadcasts. A source may be the target itself, or a scalar argument.
 * One work-item owns a box of the two innermost axes: one cell on a GPU.
 */
<%! from itertools import product %>\
<%namespace name="cells" file="/lib/cells.mako"/>\
<%namespace name="convert" file="/elementwise/lib/convert.mako"/>\
<% names = [name for name, _ in p.arrays] %>\
typedef ${c_type(p.dtype)} value;
${cells.declare()}
${convert.declare(p.target, p.dtype, dict(p.arrays).values())}\
<%def name="row_loop(steps)">\
for (index_t column = 0; column < columns; column++) {
% for name, dtype in p.arrays:
        const value ${name} = ${convert.load(dtype, p.dtype, f"{name}_row[{steps[name]}]")};
% endfor
        ${convert.store(p.target, p.dtype, f"target_row[{steps['target']}]", p.formula)};
      }\
</%def>\
${k.head}
{
  ${k.rebase}
  index_t rest = GID_0 * LDIM_0 + LID_0;
  if (rest >= count) return;
  index_t at[${p.rank}];
% for axis in range(p.rank):
% if axis < 2:
  at[${axis}] = take(&rest, walk.boxes[${axis}]) * walk.box[${axis}];
% else:
  at[${axis}] = walk.rank > ${axis} ? take(&rest, walk.size[${axis}]) : 0;
% endif
% endfor
% for name in ("target", *names):
  ${name}_cells += ${" + ".join(f"at[{axis}] * {name}_pitch.along[{axis}]" for axis in range(p.rank))};
% endfor
% if p.runs:
  const index_t columns = MIN(walk.box[0], walk.size[0] - at[0]);
  const index_t rows = MIN(walk.box[1], walk.size[1] - at[1]);
% else:
  const index_t columns = 1, rows = 1;
% endif

  for (index_t row = 0; row < rows; row++) {
    GLOBAL_MEM ${convert.stored(p.target)} *target_row = target_cells + row * target_pitch.along[1];
% for name, dtype in p.arrays:
    GLOBAL_MEM const ${convert.stored(dtype)} *${name}_row = ${name}_cells + row * ${name}_pitch.along[1];
% endfor
## With pitches known to be one or zero, the compiler turns the loop into vector instructions.
## Three arrays get only the dense loop, since eight would slow the build.
% for known in product((1, 0) if len(names) < 3 else (1,), repeat=len(names)) if p.runs else ():
<% pitches = dict(zip(("target", *names), (1, *known))) %>\
    if (${" && ".join(f"{name}_pitch.along[0] == {pitch}" for name, pitch in pitches.items())})
      VECTORISE ${row_loop({name: "column" if pitch else "0" for name, pitch in pitches.items()})}
    else
% endfor
      ${row_loop({name: f"column * {name}_pitch.along[0]" for name in ("target", *names)})}
  }
}
