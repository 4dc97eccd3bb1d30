## The product's epilogue: an item's fragments go to `c`, wherever its atom says that they lie.
<%namespace name="results" file="/tiled/lib/results.mako"/>

## `owned` is the C that declares `total`, `row` and `column` for fragment `f`. `loop` is UNROLL if it reads
## registers, and else ROLLED.
<%def name="store(atom, types, owned, loop='UNROLL')">\
<%
  lanes = range(atom.lanes)
  shifts = ", ".join(f"SHIFT({lane})" for lane in lanes)
%>\
% if atom.along_rows:
#define ROW(lane) (row + (lane))
#define COLUMN(lane) column
% else:
#define ROW(lane) row
#define COLUMN(lane) (column + (lane))
% endif
#define IS_WANTED(lane) (row_offsets[ROW(lane)] != NONE && column_offsets[COLUMN(lane)] != NONE)
#define OFFSET(lane) (row_offsets[ROW(lane)] + column_offsets[COLUMN(lane)])
#define SHIFT(lane) shifts[COLUMN(lane)]
  if (grid.vectors) {
    ${loop} for (int f = 0; f < ${atom.fragments}; f++) {
${owned}\
      if (IS_WANTED(0)) ${results.store_vector(types, atom.lanes, "OFFSET(0)", "total", f"(fragment)({shifts})")}
    }
  } else {
    ${loop} for (int f = 0; f < ${atom.fragments}; f++) {
${owned}\
% for lane in lanes:
      if (IS_WANTED(${lane})) ${results.store(types, f"OFFSET({lane})", f"total.s{lane}", f"SHIFT({lane})")}
% endfor
    }
  }
</%def>
