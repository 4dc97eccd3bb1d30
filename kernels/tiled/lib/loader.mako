## A Loader of algorithms/tiled/product.py: how operand `x` gets from global to local memory.
## `fetch` starts the loads of a step, into registers, and `stash` waits for them a step later.

<%def name="declare(x, loader)">\
<%
  lanes = loader.lanes if loader.lanes > 1 else ""
  scalar = "double" if loader.dtype == "float64" else "float"
%>\
typedef ${scalar}${lanes} ${x}_vector;
% if loader.dtype == "float16":
/* Halves stay as they are until they are stashed: converting would wait for the load. */
typedef ushort${lanes} ${x}_stored;
INLINE ${x}_vector ${x}_value(const ${x}_stored bits) { return vload_half${lanes}(0, (const half *)&bits); }
% else:
typedef ${x}_vector ${x}_stored;
INLINE ${x}_vector ${x}_value(const ${x}_stored value) { return value; }
% endif
</%def>

## The distance between the rows that an item serves.
<%def name="row_gap(loader)">\
${loader.neighbours * loader.lanes if loader.along_rows else loader.items // loader.neighbours}\
</%def>

## `places` holds the place of each row of the tile.
<%def name="start(x, loader, places)">\
% if loader.along_rows:
  const int ${x}_row = item % ${loader.neighbours} * ${loader.lanes}, ${x}_term = item / ${loader.neighbours};
% else:
  const int ${x}_row = item / ${loader.neighbours}, ${x}_term = item % ${loader.neighbours} * ${loader.lanes};
% endif
  Place ${x}_rows[${loader.loads}];
  ${x}_stored ${x}_next[${loader.loads}];
  UNROLL for (int i = 0; i < ${loader.loads}; i++) ${x}_rows[i] = ${places}[${x}_row + i * ${row_gap(loader)}];
  Place ${x}_cursor = locate(nowhere, ${x}_map.columns, begin + ${x}_term);
% if loader.digits > 1:
  index_t ${x}_rest = begin + ${x}_term;
% endif
% for digit in range(loader.digits - 1):
  index_t ${x}_digit${digit} = take(&${x}_rest, ${x}_map.columns.digits[${digit}].length);
% endfor
</%def>

## Terms past the end are zero in both operands, so they carry no NaN.
<%def name="fetch(x, loader)">\
    UNROLL for (int i = 0; i < ${loader.loads}; i++) {
      Place place = moved(${x}_rows[i], ${x}_cursor);
      bool wanted = ${x}_term < left;
% if x == "a" and loader.repeats:
      if (wanted && GUARDS(bounds, place.code) != bounds.guards) {
        wanted = bounds.mode != PAD_ZEROS;
        if (wanted) place.offset = repeated(bounds, place);
      }
% elif x == "a" and loader.checks:
      wanted &= GUARDS(bounds, place.code) == bounds.guards;
% endif
      ${x}_next[i] = 0;
      if (wanted) ${x}_next[i] = *(GLOBAL_MEM const ${x}_stored *)(${x} + place.offset);
    }
</%def>

<%def name="advance(x, loader)">\
    ${x}_cursor = moved(${x}_cursor, ${x}_stride.move);
% for digit in range(loader.digits - 1):
<% length = f"{x}_map.columns.digits[{digit}].length" %>\
    ${x}_digit${digit} += ${x}_stride.digits[${digit}]${f" + {x}_carry{digit - 1}" if digit else ""};
    const bool ${x}_carry${digit} = ${x}_digit${digit} >= ${length};
    if (${x}_carry${digit}) {
      ${x}_digit${digit} -= ${length};
      ${x}_cursor = moved(${x}_cursor, ${x}_stride.carries[${digit}]);
    }
% endfor
</%def>

<%def name="stash(x, loader)">\
    UNROLL for (int i = 0; i < ${loader.loads}; i++) {
      LOCAL_MEM_ARG real *at = ${x}_stage + ${x}_term * ${loader.pitch} + ${x}_row + i * ${row_gap(loader)};
      const ${x}_vector value = ${x}_value(${x}_next[i]);
% if loader.along_rows or loader.lanes == 1:
      *(LOCAL_MEM_ARG ${x}_vector *)at = value;
% else:
% for lane in range(loader.lanes):
      at[${lane * loader.pitch}] = value.s${lane};
% endfor
% endif
    }
</%def>
