## The hot loops of filter/vector.mako. Each covers one group of lines, a register tile at a time:
##   to[line * line_step + i] = the fold over its taps of from[lines[that tap's line] + i]
## A run of n taps lists n + LINES - 1 lines, and each of those is loaded once for all that it serves.
<%! from clconv.families.filter.vector import COLUMNS, LINES %>
<%namespace name="folds" file="/filter/lib/folds.mako"/>

<%def name="head(name, last='rank')">\
OUT_OF_LINE void ${name}(GLOBAL_MEM value *to, GLOBAL_MEM const value *from, GLOBAL_MEM const FoldRow *fold,
    GLOBAL_MEM const index_t *lines, GLOBAL_MEM const index_t *lengths, GLOBAL_MEM const value *weights,
    const index_t ${last})\
</%def>

<%def name="each_tile(width)">\
const index_t step = fold->line_step;
  enum { WIDTH = ${width} * LANES };
  ROLLED for (index_t left = fold->columns; left > 0; left -= WIDTH, from += WIDTH, to += WIDTH)\
</%def>

## Takes one line of a run into the sums `served`. Line r of the results sees it as tap `tap` - r.
<%def name="take_line(p, line, tap, served)">\
{
% for i in range(COLUMNS):
          const vec cell${i} = VEC_AT(from + line[${line}] + ${i} * LANES);
% endfor
% for r in served:
% for i in range(COLUMNS):
          ${folds.take(p, "vec", f"total{r}_{i}", f"cell{i}", f"weight[{tap} - {r}]")}
% endfor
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
  const index_t runs = fold->runs, lone_taps = fold->lone_taps, slack = fold->slack;
  GLOBAL_MEM const index_t *centre = lines + fold->centre;
  ${each_tile(COLUMNS)} {
% for r, i in cells:
    vec total${r}_${i} = ${folds.nothing(p)};
% endfor
    GLOBAL_MEM const index_t *line = lines;
    GLOBAL_MEM const value *weight = weights;
    ROLLED for (index_t run = 0; run < lone_taps; run++, line += ${LINES}, weight++) {
% for r, i in cells:
      ${folds.take(p, "vec", f"total{r}_{i}", f"VEC_AT(from + line[{r}] + {i} * LANES)", "*weight")}
% endfor
    }
    ROLLED for (index_t run = lone_taps; run < runs; run++) {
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
% if p.fold == "sum":
    if (slack > 0) {
      /* Equal cells sum to within `slack` roundings of their value, so no cell need be compared. */
      const uvec least = (uvec)slack + (uvec)SIGN_BIT;
      const ivec most = AS_IVEC(least + (uvec)slack);
% for r, i in cells:
      { const vec own = VEC_AT(from + centre[${r}] + ${i} * LANES);
        total${r}_${i} = AS_IVEC(AS_UVEC(total${r}_${i}) - AS_UVEC(own) + least) > most ? total${r}_${i} : own; }
% endfor
    }
% endif
% for r, i in cells:
    VEC_AT(to + ${r} * step + ${i} * LANES) = total${r}_${i};
% endfor
% if p.fold == "sum":
    if (slack < 0) keep_flat(to, from, fold, lines, lengths, weights, weight - weights);
% endif
  }
}
</%def>

<%def name="declare_keep_flat()">\
/* Gives each window of equal cells in a register tile their value. Only sums near it need a look. */
${head("keep_flat", "taps")}
{
  const value doubtful = (value)-fold->slack * EPSILON, tiny = taps * LEAST_NORMAL;
  ROLLED for (int r = 0; r < ${LINES}; r++, lines++, to += fold->line_step) {
    ivec is_any = 0;
% for i in range(COLUMNS):
    const vec own${i} = VEC_AT(from + lines[fold->centre] + ${i} * LANES), sum${i} = VEC_AT(to + ${i} * LANES);
    const vec miss${i} = MAGNITUDE(sum${i} - own${i});
    ivec is_flat${i} = (sum${i} != own${i}) & (own${i} == own${i});
    is_flat${i} &= ~((miss${i} > doubtful * MAGNITUDE(own${i}) + tiny) & (miss${i} < GREATEST));
    is_any |= is_flat${i};
% endfor
    if (!any_lane(is_any)) continue;
    GLOBAL_MEM const index_t *line = lines;
    ROLLED for (index_t run = 0; run < fold->runs; run++, line += ${LINES - 1})
      ROLLED for (GLOBAL_MEM const index_t *end = line + lengths[run]; line < end; line++) {
% for i in range(COLUMNS):
        is_flat${i} &= VEC_AT(from + *line + ${i} * LANES) == own${i};
% endfor
      }
% for i in range(COLUMNS):
    VEC_AT(to + ${i} * LANES) = is_flat${i} ? own${i} : sum${i};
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
  ${each_tile(COLUMNS)} {
% for i in range(COLUMNS):
    vec total${i} = ${folds.nothing(p)};
% if is_mean:
    /* `equal` counts the lines up to the shared one that are the same as it. */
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
      equal${i} -= is_same${i};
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
      VEC_AT(to + r * step + ${i} * LANES) = equal${i} > (whole)(taps - r - 1) ? shared${i} : tail${i} + total${i};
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
  ${each_tile(width)} {
${folds.select(p, "vec", width, lambda tap, i: f"VEC_AT(from + lines[{tap}] + {i} * LANES)", "any_lane({})".format)}\
% for i in range(width):
    VEC_AT(to + ${i} * LANES) = chosen${i};
% endfor
  }
}
</%def>
