/* target[i] = the terms ${k.formula} of the sources at i, for every index i of arrays with any pitches.
 * A pitch of zero broadcasts, and a source may be the target itself.
% if p.cells:
 * One work-item owns ${p.cells} cells, a group's length apart.
% else:
 * One work-item owns a box of the two innermost axes.
% endif
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="vectors" file="/lib/vectors.mako"/>\
<%namespace name="hints" file="/lib/hints.mako"/>\
<%namespace name="math" file="/lib/math.mako"/>\
<%namespace name="cells" file="/lib/cells.mako"/>\
<%namespace name="moments" file="/norm/lib/moments.mako"/>\
<%! from clconv.families.norm.statistics import FIELDS %>\
<%
  arrays = (p.target, *p.sources)
  def is_whole(array):
    return array.access == "dense" and array.dtype.loaded == p.real.dtype
  def index(array, lane):
    return f"(column + {lane}) * {array.name}_pitch.along[0]"
%>\
${vectors.declare(p.real, p.lanes)}
% for dtype in dict.fromkeys(array.dtype for array in arrays):
${vectors.declare_codec(dtype, p.lanes)}\
% endfor
${hints.declare()}
${math.declare(p.real, p.lanes)}
${cells.declare()}
% if k.takes("moments"):
${moments.declare(p.target.dtype, p.lanes)}
% endif
<%def name="load(array)">\
% if is_whole(array):
${vectors.load(array.dtype, p.lanes, f"{array.name}_row + column")}\
% elif array.access == "same":
(vec)((real)${storage.load(array.dtype, f"{array.name}_row", "0")})\
% else:
<% row = f"{array.name}_row" %>\
${vectors.of("vec", [capture(storage.load, array.dtype, row, index(array, i)) for i in range(p.lanes)])}\
% endif
</%def>\
<%def name="store(value)">\
% if is_whole(p.target):
${vectors.store(p.target.dtype, p.lanes, "target_row + column", value)};\
% else:
% for i in range(p.lanes):
${storage.store(p.target.dtype, "target_row", index(p.target, i), capture(vectors.lane, value, i, p.lanes))}; \
% endfor
% endif
</%def>\
## Declares the terms of the vector at `column`.
<%def name="compute()">\
% for array in p.sources:
      const vec ${array.name} = ${load(array)};
% endfor
% for name in k.constants:
      const vec wide_${name} = (vec)(${name});
% endfor
% for statement in k.formula.statements("vec", "fast_", "wide_"):
      ${statement}
% endfor
</%def>\
## Declares at[], where box number `box` starts.
<%def name="locate(box)">\
index_t rest = ${box}, at[${p.rank}];
% for axis in range(p.rank):
% if axis < 2:
    at[${axis}] = boxes.counts[${axis}] > 1 ? take(&rest, boxes.counts[${axis}]) * boxes.box[${axis}] : 0;
% else:
    at[${axis}] = boxes.rank > ${axis} ? take(&rest, boxes.size[${axis}]) : 0;
% endif
% endfor
% for name, dtype, _ in arrays:
    GLOBAL_MEM ${"const " * (name != "target")}${dtype.stored} *${name}_row = ${name}_cells\
${"".join(f" + at[{axis}] * {name}_pitch.along[{axis}]" for axis in range(p.rank))};
% endfor
</%def>\
${k.head}
{
  ${k.rebase}
% if p.cells:
  const index_t first = GID_0 * LDIM_0 * ${p.cells} + LID_0, column = 0;
  real results[${p.cells}];
  GLOBAL_MEM ${p.target.dtype.stored} *targets[${p.cells}];
  /* All loads come before the stores, since the compiler cannot move them past those. */
#pragma unroll
  for (int i = 0; i < ${p.cells}; i++) {
    if (first + i * LDIM_0 >= count) continue;
    ${locate("first + i * LDIM_0")}\
${compute()}\
    results[i] = ${k.formula.result};
    targets[i] = target_row;
  }
#pragma unroll
  for (int i = 0; i < ${p.cells}; i++)
    if (first + i * LDIM_0 < count) ${storage.store(p.target.dtype, "targets[i]", "0", "results[i]")};
% else:
  ${locate("GID_0")}\
  const index_t left = boxes.size[0] - at[0], last = (left < 2 * boxes.box[0] ? left : boxes.box[0]) - LANES;
  const index_t rows = MIN(boxes.box[1], boxes.size[1] - at[1]);
  for (index_t row = 0; row < rows; row++) {
    /* The last vector overlaps the one before, which may be stored over its source. */
    vec tail;
    index_t column = last;
    {
${compute()}\
      tail = ${k.formula.result};
    }
    ROLLED for (column = 0; column < last; column += LANES) {
${compute()}\
      ${store(k.formula.result)}
    }
    column = last;
    ${store("tail")}
% for name, _, _ in arrays:
    ${name}_row += ${name}_pitch.along[1];
% endfor
  }
% if k.takes("moments"):
  const index_t channels = boxes.size[0], extent[3] = {1, 1, rows}, pitch[3] = {0, 0, target_pitch.along[1]};
  note_moments(moments + GID_0 * ${FIELDS} * channels, channels, target_row - rows * pitch[2], extent, pitch, channels);
% endif
% endif
}
