## One line of cells at a time, from `source` to `target`; `p.lines` is its LineParams. Inside
## `kernel`, a template makes passes over the line: `fold`s, and last a `write`. Each takes C
## expressions of `cell`, a `vec`. Sums are made in an order that depends on the walk alone.
##   along:  a work-item owns `share` lines, and the lanes are neighbours in a line.
##   across: a work-item owns `share` vectors of lines, and each lane is a line.
##   teams:  a work-group owns `share` lines, and the members of a team take a line's cells in turn.
## A last vector is moved back to end with its axis, so no access leaves an array.
<%! from clconv.schedules.lanes import CACHE_LINE %>
<%namespace name="cells" file="/lib/cells.mako"/>
<%namespace name="math" file="/lib/math.mako"/>
<%namespace name="lanes" file="/schedules/lib/lanes.mako"/>
<%namespace name="tiles" file="/schedules/lib/tiles.mako"/>
<%namespace name="copy" file="/schedules/vector/lib/copy.mako"/>

<%def name="declare()">\
<%
  w = p.lines
  lane_axis = "others.axis[0]" if w.walk == "across" else "line"
  source_pitch, target_pitch = (
      "1" if w.walk == "along" and w.lanes > 1 and access == "dense" else f"line.{name}_pitch"
      for name, access in (("source", w.reads), ("target", w.writes))
  )
%>\
${lanes.declare(w.dtype, w.lanes)}
${cells.declare()}
% if w.tile:
${tiles.declare(w.dtype, w.lanes, w.tile)}
% endif
/* A work-item's first cell of a line, how far it goes on, and the cells that it takes at a time. */
#define FIRST ${"member" if w.walk == "teams" else 0}
#define STEP ${dict(along="LANES", across=1, teams="team.members")[w.walk]}
#define WIDTH ${"LANES" if w.walk == "along" else 1}
/* So many terms are summed before they join the total. */
#define BLOCK 128
/* Lanes across lines walk through more rows at once than the processor follows by itself. */
#define AHEAD (2 * ${CACHE_LINE // w.dtype.itemsize})
% if w.reads == "tiles":
#define READ(i) held[i]
% elif w.reads == "apart":
#define READ(i) gather_cells(from + (i) * ${source_pitch}, ${lane_axis}.source_pitch)
% else:
#define READ(i) load_cells(from + (i) * ${source_pitch})
% endif
% if w.writes == "tiles":
#define WRITE(i, value) held[i] = value
% elif w.writes == "apart":
#define WRITE(i, value) scatter_cells(to + (i) * ${target_pitch}, ${lane_axis}.target_pitch, value)
% else:
#define WRITE(i, value) put_cells(to + (i) * ${target_pitch}, value, ${"false" if w.walk == "teams" else "streaming"})
% endif
/* The line's first cell; the cells of a dense array as long as the line; a function of a fold. */
% if w.walk == "along" and w.lanes > 1:
#define FIRST_CELL gather_cells(from, 0)
#define BESIDE(array) load_cells(array + i)
#define OF_FOLD(function, fold) ((vec)(function((fold).s0)))
% else:
#define FIRST_CELL READ(0)
#define BESIDE(array) gather_cells(array + i, 0)
#define OF_FOLD(function, fold) ${math.built_in("function", w.dtype, w.lanes, "(fold)")}
% endif
#define EACH_TILE(i) ROLLED for (index_t i = 0, next = 0; next < length; next += TILE, i = MIN(next, length - TILE))
#define SUM(a, b) ((a) + (b))

typedef struct { index_t source, target; } Start;

INLINE Start start_of(index_t index, const Others others)
{
  Start start = {0, 0};
% for number in range(w.rank):
<% in_vectors = number == 0 and w.walk == "across" %>\
  if (others.rank > ${number}) {
    const Axis axis = others.axis[${number}];
    const index_t count = ${"(axis.length + LANES - 1) / LANES" if in_vectors else "axis.length"};
    index_t at = others.rank == ${number + 1} ? index : take(&index, count);
% if in_vectors:
    at = MIN(at * LANES, axis.length - LANES);
% endif
    start.source += at * axis.source_pitch;
    start.target += at * axis.target_pitch;
  }
% endfor
  return start;
}
% if w.walk == "along" and w.lanes > 1:

${copy.declare_shuffles(w.dtype, w.lanes)}\
% for distance in (w.lanes >> level for level in range(1, w.lanes.bit_length())):
#define APART_${distance} ${", ".join(str(lane ^ distance) for lane in range(w.lanes))}
% endfor
% endif
% for join in ("MAX", "SUM"):

${declare_join(join)}\
% endfor
</%def>

## JOINED_<join>(value) gives each lane, or each member, the fold of all that share its line.
<%def name="declare_join(join)">\
<% w = p.lines %>\
% if w.walk == "teams":
/* Members swap values in pairs, through each half of `folds` in turn. All of them take every step:
 * PoCL 7.1 miscompiles the usual tree, in which some sit out. */
INLINE real joined_${join}(real value, LOCAL_MEM_ARG real *folds, const Team team)
{
  for (int distance = team.members / 2, item = LID_0; distance > 0; distance /= 2, item ^= ${w.items}) {
    folds[item] = value;
    local_barrier();
    value = ${join}(value, folds[item ^ distance * team.member_pitch]);
  }
  local_barrier();
  return value;
}
#define JOINED_${join}(value) joined_${join}(value, folds, team)
% elif w.walk == "along" and w.lanes > 1:
INLINE vec JOINED_${join}(vec value)
{
% for distance in (w.lanes >> level for level in range(1, w.lanes.bit_length())):
  const vec apart${distance} = SHUFFLE(value, value, APART_${distance});
  value = ${join}(value, apart${distance});
% endfor
  return value;
}
% else:
#define JOINED_${join}(value) (value)
% endif
</%def>

<%def name="kernel()">\
% if p.lines.walk == "teams":
${k.head}
{
  ${k.rebase}
  LOCAL_MEM real folds[${2 * p.lines.items}];
  const int member = (int)LID_0 / team.member_pitch & (team.members - 1);
  const index_t index = GID_0 * share + ((int)LID_0 / team.team_pitch & (share - 1));
  /* A team past the last line has no cells, but it must meet the others at each barrier. */
  const index_t length = index < others.total ? line.length : 0;
  {
    const Start start = start_of(MIN(index, others.total - 1), others);
% else:
${k.body_head}
{
  ${k.rebase}
% if p.lines.holds:
  vec held[${p.lines.held_vectors}];
% endif
  const index_t length = line.length, end = MIN((worker + 1) * share, others.total);
  const bool streaming = CAN_STREAM && streams && !((size_t)target & (sizeof(vec) - 1));
  ROLLED for (index_t index = worker * share; index < end; index++) {
    const Start start = start_of(index, others);
% endif
    GLOBAL_MEM const stored *from = source + start.source;
    GLOBAL_MEM stored *to = target + start.target;
% if p.lines.reads == "tiles":
    EACH_TILE(i) read_tile(held + i, from + i, others.axis[0].source_pitch);
% endif
${capture(caller.body).strip("\n")}
% if p.lines.writes == "tiles":
    EACH_TILE(i) write_tile(to + i, others.axis[0].target_pitch, held + i);
% endif
  }
% if p.lines.walk != "teams":
  if (streaming) END_STREAMS;
% endif
}
% if p.lines.walk != "teams":

${k.caller}
% endif
</%def>

## Declares `cell`, for the pass's `step`-th time, at `i`.
<%def name="take_cell(step, is_first)">\
% if is_first and p.lines.walk == "across" and p.lines.reads == "dense":
PREFETCH(from + i * line.source_pitch + AHEAD);
        \
% endif
% if p.lines.holds:
vec cell = ${f"held[{step}] = READ(i)" if is_first else f"held[{step}]"};\
% else:
vec cell = READ(i);\
% endif
</%def>

## Declares each name in `folds` as the "MAX" or "SUM" of its expression over the line. `becomes`
## replaces `cell` before that, and for the `write` that is given the same `becomes`.
<%def name="fold(join, is_first=False, becomes=None, **folds)">\
<%
  w = p.lines
  neutral = "(vec)(LOWEST)" if join == "MAX" else "(vec)(0)"
  # Only a line that is not held has enough blocks for their total to drift.
  compensates = join == "SUM" and not w.holds
%>\
<%def name="terms(step, masked)">\
${take_cell(step, is_first)}
% if becomes:
        ${f"held[{step}] = " * w.holds}cell = ${becomes};
% endif
% for name, term in folds.items():
        ${name}_block = ${join}(${name}_block, ${f"is_new ? {term} : {neutral}" if masked else term});
% endfor
</%def>\
% for name in folds:
    vec ${name} = ${neutral}${f", {name}_lost = {neutral}" * compensates};
% endfor
    ROLLED for (index_t i = FIRST, step = 0; i + WIDTH <= length;) {
      const index_t block_end = MIN(i + BLOCK * STEP, length - WIDTH + 1);
      vec ${", ".join(f"{name}_block = {name}_lost" if compensates else f"{name}_block = {neutral}" for name in folds)};
      ROLLED for (; i < block_end; i += STEP, step++) {
        ${terms("step", False)}\
      }
% for name in folds:
% if compensates:
      ${name}_lost = ${name}_block - ((${name} + ${name}_block) - ${name});
% endif
      ${name} = ${join}(${name}, ${name}_block);
% endfor
    }
% if w.walk == "along" and w.lanes > 1:
    if (length & (LANES - 1)) {
      const index_t i = length - LANES;
      const ivec is_new = LANE_INDEX >= SPREAD(-length & (LANES - 1));
      vec ${", ".join(f"{name}_block = {name}" for name in folds)};
      {
        ${terms("length / LANES", True)}\
      }
% for name in folds:
      ${name} = ${name}_block;
% endfor
    }
% endif
% for name in folds:
    ${name} = JOINED_${join}(${name});
% endfor
</%def>

<%def name="write(value, becomes=None)">\
    ROLLED for (index_t next = FIRST, step = 0; next < length; next += STEP, step++) {
      const index_t i = MIN(next, length - WIDTH);
      ${take_cell("step", False)}
% if becomes and not p.lines.holds:
      cell = ${becomes};
% endif
% if p.lines.walk == "across" and p.lines.writes == "dense":
      if (!streaming) { PREFETCH(to + i * line.target_pitch + AHEAD); }
% endif
      WRITE(i, ${value});
    }
</%def>
