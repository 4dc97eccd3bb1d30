## Conversions between stored cells and the type in which a formula is computed.
<%namespace name="halves" file="/lib/halves.mako"/>

<%def name="declare_half()">\
${halves.declare_conversions()}
#ifdef ga_double
/* An inexact float gets an odd last bit, so that rounding it again is as good as rounding once. */
INLINE ga_float rounded_to_odd(const ga_double number)
{
  const ga_ulong bits = as_ulong(number), lost = (1ul << 29) - 1;
  return (ga_float)as_double((bits & ~lost) | (bits & lost ? lost + 1 : 0));
}
#endif
</%def>

<%def name="stored(dtype)">${c_type("uint16" if dtype == "float16" else dtype)}</%def>

<%def name="load(dtype, computed, cell)">\
${f"half_value({cell})" if dtype == "float16" else cell}${" != 0" if computed == "bool" else ""}\
</%def>

<%def name="store(dtype, computed, cell, formula)">\
% if dtype == "float16":
${cell} = half_bits(${"rounded_to_odd" if computed == "float64" else ""}(${formula}))\
% elif dtype == "bool":
${cell} = (${formula}) != 0\
% else:
${cell} = ${formula}\
% endif
</%def>
