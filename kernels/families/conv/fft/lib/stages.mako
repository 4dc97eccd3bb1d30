## A task's points, and their transforms in place. On a CPU a worker has them in its scratch, and each
## is a vector of lines. On a GPU a group has them in local memory, and its items share the loops.
<%! from math import cos, pi, sin; from clconv.families.conv.fft.stages import RADICES, Stage %>
<%namespace name="vectors" file="/lib/vectors.mako"/>
<%namespace name="hints" file="/lib/hints.mako"/>
<%namespace name="cells" file="/lib/cells.mako"/>
<%namespace name="worker" file="/vector/lib/worker.mako"/>

<%def name="declare(p)">\
${vectors.declare(p.real, p.lanes)}\
${hints.declare()}
${cells.declare()}
typedef struct { int ${", ".join(Stage._fields)}; } Stage;
/* Complex point i of an array of `vec`. */
#define RE(points, i) (points)[2 * (i)]
#define IM(points, i) (points)[2 * (i) + 1]
/* Multiplies by re + i im. */
#define TURN(x, y, re, im) { const vec turned = x * (re) - y * (im); y = x * (im) + y * (re), x = turned; }
% if p.room:
#define HELD LOCAL_MEM_ARG
#define STEP_FUNCTION INLINE
#define SYNC local_barrier()
#define EACH(i, count) for (int i = LID_0; i < (count); i += LDIM_0)
% else:
${worker.declare_draw()}
#define HELD GLOBAL_MEM
#define STEP_FUNCTION OUT_OF_LINE
#define SYNC
#define EACH(i, count) ROLLED for (index_t i = 0; i < (count); i++)
% endif
% for name in ("forward", "inverse"):
${transform(p, name)}\
% endfor
</%def>

## Loops over `digits`, pairs of a name and a count. `caller.body` is for the innermost.
## `caller.outer`, if there is one, declares what does not depend on the last digit.
<%def name="each(p, *digits)">\
% if p.room:
EACH(flat, ${" * ".join(count for _, count in digits)}) {
      index_t rest = flat;
% for name, count in reversed(digits[1:]):
      const index_t ${name} = take(&rest, ${count});
% endfor
      const index_t ${digits[0][0]} = rest;
${caller.outer() if hasattr(caller, "outer") else ""}${caller.body()}    }\
% else:
${" ".join(f"EACH({name}, {count})" for name, count in digits[:-1])} {
${caller.outer() if hasattr(caller, "outer") else ""}\
      EACH(${", ".join(digits[-1])}) {${caller.body()}      }
    }\
% endif
</%def>

## The kernel, around the statements of one `task` on its `held` points.
<%def name="kernel(p)">\
% if p.room:
${k.head}
{
  ${k.rebase}
  LOCAL_MEM vec held[${2 * p.room}];
  index_t task = GID_0;${caller.body()}}
% else:
${k.body_head}
{
  ${k.rebase}
  GLOBAL_MEM vec *held = (GLOBAL_MEM vec *)scratch + worker * 2 * points;
  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {${caller.body()}  }
}

${k.caller}
% endif
</%def>

## x0 + i y0 and on become their transform. With the parts exchanged, that is the inverse.
<%def name="butterfly(p, radix, x, y)">\
% if radix == 2:
        { const vec a = ${x}0, b = ${y}0; ${x}0 += ${x}1, ${y}0 += ${y}1, ${x}1 = a - ${x}1, ${y}1 = b - ${y}1; }
% elif radix == 4:
        const vec ax = ${x}0 + ${x}2, ay = ${y}0 + ${y}2, bx = ${x}0 - ${x}2, by = ${y}0 - ${y}2;
        const vec cx = ${x}1 + ${x}3, cy = ${y}1 + ${y}3, dx = ${y}1 - ${y}3, dy = ${x}3 - ${x}1;
        ${x}0 = ax + cx, ${y}0 = ay + cy, ${x}2 = ax - cx, ${y}2 = ay - cy;
        ${x}1 = bx + dx, ${y}1 = by + dy, ${x}3 = bx - dx, ${y}3 = by - dy;
% else:
<%
  # Points q and radix - q have conjugate roots, so their sums meet cosines and their differences sines.
  pairs = range(1, radix // 2 + 1)
  def mixed(function, name, k):
      return " + ".join(f"{p.real.literal(function(2 * pi * k * q / radix))} * {name}{q}" for q in pairs)
%>\
% for q in pairs:
        const vec sx${q} = ${x}${q} + ${x}${radix - q}, sy${q} = ${y}${q} + ${y}${radix - q};
        const vec dx${q} = ${x}${q} - ${x}${radix - q}, dy${q} = ${y}${q} - ${y}${radix - q};
% endfor
% for k in pairs:
        const vec ax${k} = ${x}0 + ${mixed(cos, "sx", k)}, bx${k} = ${mixed(sin, "dy", k)};
        const vec ay${k} = ${y}0 + ${mixed(cos, "sy", k)}, by${k} = ${mixed(sin, "dx", k)};
        ${x}${k} = ax${k} + bx${k}, ${y}${k} = ay${k} - by${k};
        ${x}${radix - k} = ax${k} - bx${k}, ${y}${radix - k} = ay${k} + by${k};
% endfor
        ${x}0 += ${" + ".join(f"sx{q}" for q in pairs)}, ${y}0 += ${" + ".join(f"sy{q}" for q in pairs)};
% endif
</%def>

<%def name="transform(p, name)">\
<% is_forward = name == "forward" %>\

/* Of `count` points: whole lines, one after another, with `across` of them interleaved. */
STEP_FUNCTION void ${name}(HELD vec *held, const index_t count, const index_t across,
    GLOBAL_MEM const int *stage_table, const index_t stages, GLOBAL_MEM const real *roots)
{
  for (index_t number = 0; number < stages; number++) {
    const Stage stage = ((GLOBAL_MEM const Stage *)stage_table)[${"number" if is_forward else "stages - 1 - number"}];
    const index_t stride = stage.stride, apart = stride * across, parts = count / (apart * stage.radix);
% for radix in RADICES:
    if (stage.radix == ${radix}) <%self:butterflies p="${p}" radix="${radix}" is_forward="${is_forward}"/>
% endfor
    SYNC;
  }
}
</%def>

<%def name="butterflies(p, radix, is_forward)">\
<%call expr="each(p, ('part', 'parts'), ('j', 'stride'), ('i', 'across'))">
<%def name="outer()">\
      GLOBAL_MEM const real *root = roots + 2 * (stage.first_root + j * ${radix - 1});
% for q in range(1, radix):
      const real re${q} = RE(root, ${q - 1}), im${q} = ${"" if is_forward else "-"}IM(root, ${q - 1});
% endfor
</%def>\
        HELD vec *at = held + 2 * (part * ${radix} * apart + j * across + i);
% for q in range(radix):
        vec x${q} = RE(at, ${q} * apart), y${q} = IM(at, ${q} * apart);
% endfor
${butterfly(p, radix, "x", "y") if is_forward else ""}\
% for q in range(1, radix):
        TURN(x${q}, y${q}, re${q}, im${q})
% endfor
${"" if is_forward else butterfly(p, radix, "y", "x")}\
% for q in range(radix):
        RE(at, ${q} * apart) = x${q}, IM(at, ${q} * apart) = y${q};
% endfor
</%call>\
</%def>
