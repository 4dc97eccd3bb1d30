## The hot loops of filter/vector.mako. Each covers one group of lines, a register tile at a time:
##   to[line * line_step + i] = the fold over its taps of from[lines[that tap's line] + i]
## A run of n taps lists n + LINES - 1 lines, and each of those is loaded once for all that it serves.
<%! from clconv.families.filter.register_tiles import COLUMNS, LINES %>
<%namespace name="folds" file="/filter/lib/folds.mako"/>

## All take the same arguments, though each has no use for some.
<%def name="head(name)">\
OUT_OF_LINE void ${name}(GLOBAL_MEM value *to, GLOBAL_MEM const value *from, GLOBAL_MEM const FoldRow *fold,
    GLOBAL_MEM const index_t *lines, GLOBAL_MEM const index_t *lengths, GLOBAL_MEM const value *weights,
    const index_t rank, Ahead *ahead)\
</%def>

<%def name="each_tile()">\
const index_t step = fold->line_step, advance = fold->tile_step;
  ROLLED for (index_t left = fold->tiles; left > 0; left--, from += advance, to += advance)\
</%def>

## Takes one line of a run into the sums `served`. Line r of the results sees it as tap `tap` - r.
## Registers hold all its vectors or all its weights, not both, so the fewer are loaded first.
<%def name="take_line(p, line, tap, served)">\
<% pairs = [(r, i) for r in served for i in range(COLUMNS)] %>\
{
% if len(served) == LINES:
% for i in range(COLUMNS):
        const vec cell${i} = VEC_AT(from${i} + line[${line}]);
% endfor
        /* For the next tile: a ring may exceed the core's own cache. */
        PREFETCH(from${COLUMNS - 1} + line[${line}] + ${COLUMNS + 1} * LANES);
% endif
% for r, i in pairs if len(served) == LINES else sorted(pairs, key=lambda pair: pair[1]):
% if len(served) < LINES and r == served[0]:
        const vec cell${i} = VEC_AT(from${i} + line[${line}]);
% endif
        ${folds.take(p, "vec", f"total{r}_{i}", f"cell{i}", f"weight[{tap} - {r}]")}
% endfor
      }\
</%def>

<%def name="declare_fold(p)">\
<% cells = [(r, i) for r in range(LINES) for i in range(COLUMNS)] %>\
% if p.fold == "sum":
${declare_keep_flat()}
% endif
${head("fold_lines")}
{
  const index_t runs = fold->runs, slack = fold->slack, across = fold->column_step;
  GLOBAL_MEM const index_t *centre = lines + fold->centre;
  ${each_tile()} {
    fetch_some(ahead);
% for i in range(COLUMNS):
    GLOBAL_MEM const value *from${i} = from + ${i} * across;
    OWN_REGISTER(from${i});
% endfor
% for r, i in cells:
    vec total${r}_${i} = ${folds.nothing(p)};
% endfor
    GLOBAL_MEM const index_t *line = lines;
    GLOBAL_MEM const value *weight = weights;
## Runs that are too short to fill the tile's lines have loops of their own.
% for taps in range(1, LINES - 1):
    ROLLED for (index_t run = fold->${("lone_taps", "pairs")[taps - 1]}; run > 0; run--) {
% for at in range(taps + LINES - 1):
      ${take_line(p, at, at, range(max(at - taps + 1, 0), min(at + 1, LINES)))}
% endfor
      line += ${taps + LINES - 1}, weight += ${taps};
    }
% endfor
    ROLLED for (index_t run = fold->lone_taps + fold->pairs; run < runs; run++) {
% for first in range(LINES - 1):
      ${take_line(p, first, first, range(first + 1))}
% endfor
      line += ${LINES - 1}, weight += ${LINES - 1};
      ROLLED for (GLOBAL_MEM const index_t *end = line + lengths[run] - ${LINES - 1}; line < end; line++, weight++)
      ${take_line(p, 0, 0, range(LINES))}
% for last in range(LINES - 1):
      ${take_line(p, last, last, range(last + 1, LINES))}
% endfor
      line += ${LINES - 1};
    }
% for r, i in cells:
    VEC_AT(to + ${r} * step + ${i} * across) = total${r}_${i};
% endfor
% if p.fold == "sum":
    if (!slack) continue;
    /* No window is flat where two lines differ that all of them hold. */
    if (fold->shared) {
      const index_t one = lines[fold->shared], other = lines[fold->offsets - ${LINES}];
      ivec is_same = 0;
% for i in range(COLUMNS):
      is_same |= VEC_AT(from${i} + one) == VEC_AT(from${i} + other);
% endfor
      if (!any_lane(is_same)) continue;
    }
    /* Equal cells sum to within `slack` roundings of their value. Only such a sum, unless it is the
     * very value, needs its cells compared. The low word of a float64 shows that well enough. */
    uvec least_over = -1, most_under = 0;
% for r, i in cells:
    { const uvec miss = AS_UVEC(total${r}_${i}) - AS_UVEC(VEC_AT(from${i} + centre[${r}]));
      most_under = MAX(most_under, miss), least_over = MIN(least_over, miss - 1); }
% endfor
    if (fold->is_mixed || any_lane(LOW_WORDS(MIN(least_over, ~most_under) < (uvec)slack)))
      keep_flat(to, from, fold, lines, lengths);
% endif
  }
}
</%def>

<%def name="declare_keep_flat()">\
/* Gives each window of equal cells in a register tile their value. */
OUT_OF_LINE void keep_flat(GLOBAL_MEM value *to, GLOBAL_MEM const value *from, GLOBAL_MEM const FoldRow *fold,
    GLOBAL_MEM const index_t *lines, GLOBAL_MEM const index_t *lengths)
{
  const index_t across = fold->column_step;
  const value doubtful = (value)fold->slack * EPSILON, tiny = fold->slack * LEAST_NORMAL;
  /* Inside a flat region all the tile's lines are equal, which one look at each shows. */
% for i in range(COLUMNS):
  const vec first${i} = VEC_AT(from + lines[fold->centre] + ${i} * across);
  ivec is_all_flat${i} = fold->is_mixed ? 0 : -1;
% endfor
  ROLLED for (index_t line = 0; line < fold->offsets && !fold->is_mixed; line++) {
% for i in range(COLUMNS):
    is_all_flat${i} &= VEC_AT(from + lines[line] + ${i} * across) == first${i};
% endfor
  }
  const bool is_done = !any_lane(~(${" & ".join(f"is_all_flat{i}" for i in range(COLUMNS))}));
  ROLLED for (int r = 0; r < ${LINES}; r++, lines++, to += fold->line_step) {
    if (is_done) {
% for i in range(COLUMNS):
      VEC_AT(to + ${i} * across) = first${i};
% endfor
      continue;
    }
    ivec is_any = 0;
% for i in range(COLUMNS):
    const vec own${i} = VEC_AT(from + lines[fold->centre] + ${i} * across);
    const vec sum${i} = is_all_flat${i} ? own${i} : VEC_AT(to + ${i} * across), miss${i} = MAGNITUDE(sum${i} - own${i});
    ivec is_flat${i} = (sum${i} != own${i}) & (own${i} == own${i});
    is_flat${i} &= ~((miss${i} > doubtful * MAGNITUDE(own${i}) + tiny) & (miss${i} < GREATEST));
    is_any |= is_flat${i};
% endfor
    const index_t runs = any_lane(is_any) ? fold->runs : 0;
    GLOBAL_MEM const index_t *line = lines;
    ROLLED for (index_t run = 0; run < runs; run++, line += ${LINES - 1})
      ROLLED for (GLOBAL_MEM const index_t *end = line + lengths[run]; line < end; line++) {
% for i in range(COLUMNS):
        is_flat${i} &= VEC_AT(from + *line + ${i} * across) == own${i};
% endfor
      }
% for i in range(COLUMNS):
    VEC_AT(to + ${i} * across) = is_flat${i} ? own${i} : sum${i};
% endfor
  }
}
</%def>

## n results of n taps all hold the n-th line. Each is the fold of the lines from its own first to
## that one, and of those after it. Nothing is subtracted, so a NaN or a huge cell stays in its windows.
<%def name="declare_scan(p)">\
<% is_mean = p.fold == "sum" %>\
${head("scan_lines")}
{
  const index_t taps = fold->scanned;
  const value weight = *weights;
  ${each_tile()} {
% for i in range(COLUMNS):
    vec total${i} = ${folds.nothing(p)};
% if is_mean:
    /* `equal` counts, down from zero, the lines up to the shared one that are the same as it. */
    const vec shared${i} = VEC_AT(from + lines[taps - 1] + ${i} * LANES);
    ivec is_same${i} = -1, equal${i} = 0;
% endif
% endfor
    ROLLED for (index_t r = taps - 1; r >= 0; r--) {
% for i in range(COLUMNS):
      const vec cell${i} = VEC_AT(from + lines[r] + ${i} * LANES);
      ${folds.take(p, "vec", f"total{i}", f"cell{i}", "weight")}
      VEC_AT(to + r * step + ${i} * LANES) = total${i};
% if is_mean:
      is_same${i} &= cell${i} == shared${i};
      equal${i} += is_same${i};
% endif
% endfor
    }
% for i in range(COLUMNS):
% if is_mean:
    VEC_AT(to + ${i} * LANES) = is_same${i} ? shared${i} : total${i};
% endif
    total${i} = ${folds.nothing(p)};
% endfor
    ROLLED for (index_t r = 1; r < taps; r++) {
% for i in range(COLUMNS):
      const vec cell${i} = VEC_AT(from + lines[taps - 1 + r] + ${i} * LANES);
      const vec tail${i} = VEC_AT(to + r * step + ${i} * LANES);
      ${folds.take(p, "vec", f"total{i}", f"cell{i}", "weight")}
% if is_mean:
      equal${i} &= cell${i} == shared${i};
      VEC_AT(to + r * step + ${i} * LANES) = equal${i} < (whole)(r + 1 - taps) ? shared${i} : tail${i} + total${i};
% else:
      VEC_AT(to + r * step + ${i} * LANES) = MIN(tail${i}, total${i});
% endif
% endfor
    }
  }
}
</%def>

<%def name="declare_select(p)">\
<% width = 1 if p.network else COLUMNS %>\
${head("fold_lines")}
{
  const index_t taps = fold->offsets;
  ${each_tile()} {
${folds.select(p, "vec", width, lambda tap, i: f"VEC_AT(from + lines[{tap}] + {i} * LANES)", "any_lane({})".format)}\
% for i in range(width):
    VEC_AT(to + ${i} * LANES) = chosen${i};
% endfor
  }
}
</%def>
