## The product's epilogue: an item's fragments go to `c`, wherever its atom says that they lie.
<%namespace name="results" file="/tiled/lib/results.mako"/>

## `owned` is the C that declares `total`, `row` and `column` for fragment `f`. `pragma` is UNROLL if it reads
## registers, and else ROLLED.
<%def name="store(atom, types, owned, pragma='UNROLL')">\
<%
  lanes = range(atom.lanes)
  shifts = ", ".join(f"SHIFT({lane})" for lane in lanes)
  # Intel's compiler refuses to unroll a loop that converts all the lanes, and then keeps the sums in memory.
  turns = [[lane] for lane in lanes] if pragma == "UNROLL" and types.target_dtype.codec else [lanes]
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
    ${pragma} for (int f = 0; f < ${atom.fragments}; f++) {
${owned}\
      if (IS_WANTED(0)) ${results.store_vector(types, atom.lanes, "OFFSET(0)", "total", f"(fragment)({shifts})")}
    }
  } else {
% for turn in turns:
    ${pragma} for (int f = 0; f < ${atom.fragments}; f++) {
${owned}\
% for lane in turn:
      if (IS_WANTED(${lane})) ${results.store(types, f"OFFSET({lane})", f"total.s{lane}", f"SHIFT({lane})")}
% endfor
    }
% endfor
  }
</%def>
