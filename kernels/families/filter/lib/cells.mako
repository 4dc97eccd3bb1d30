## Reading a cell as a `value`, and storing a result. clconv/families/filter/codes.py has the meanings.
<%namespace name="convert" file="/elementwise/lib/convert.mako"/>

<%def name="declare(p)">\
typedef ${p.value.stored} value;
typedef ${capture(convert.stored, p.source)} source_cell;
typedef ${capture(convert.stored, p.target)} target_cell;
% if p.is_keyed:
${keys(p)}\
% else:
${reals(p)}\
% endif
#define CODES(table) (*(GLOBAL_MEM const Codes *)(table))
</%def>

<%def name="keys(p)">\
/* Bits that exceed `limit` under `mask` are a NaN, or a truth other than one, and become `usual`. */
typedef struct { value cval, mask, limit, usual, negative, flip; } Codes;
#define GREATEST ((value)${hex(2 ** (8 * p.value.itemsize - 1) - 1)}L)

INLINE value value_of(const value cell, const Codes *codes)
{
<% unsigned = p.value.bits.stored %>\
  const value bits = (${unsigned})(cell & codes->mask) > (${unsigned})codes->limit ? codes->usual : cell;
  return bits ^ (bits < 0 ? codes->negative : 0) ^ codes->flip;
}

INLINE value outside(const Codes *codes)
{
  return value_of(codes->cval, codes);
}

INLINE target_cell cell_of(const value key, const Codes *codes)
{
  const value bits = key ^ codes->flip;
  return bits ^ (bits < 0 ? codes->negative : 0);
}
</%def>

<%def name="reals(p)">\
${convert.declare(p.target, p.value, [p.source])}\
typedef struct { value cval, sign, gain; } Codes;
#define GREATEST ((value)INFINITY)
<%
  sign = " * codes->sign" * (p.fold == "shifted")
  # An integer is truncated, and wraps around past its range.
  wide = "ga_long" if p.value.is_double or p.target.itemsize > 2 else "ga_int"
  cast = "sum" if p.target.is_float else f"({wide})sum"
  if p.target.lane == "ulong":
    cast = f"sum < 0 ? (ga_ulong){cast} : (ga_ulong)sum"
%>
INLINE value value_of(const source_cell cell, const Codes *codes)
{
  return (value)(${convert.load(p.source, p.source if p.source.is_truth else p.value, "cell")})${sign};
}

INLINE value outside(const Codes *codes)
{
  return codes->cval${sign};
}

INLINE target_cell cell_of(const value result, const Codes *codes)
{
  const value sum = result * codes->gain;
  target_cell cell;
  ${convert.store(p.target, p.value, "cell", cast)};
  return cell;
}
</%def>
