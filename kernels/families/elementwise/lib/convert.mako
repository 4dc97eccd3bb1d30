## Conversions between stored cells and the type in which a formula is computed.
<%namespace name="halves" file="/lib/halves.mako"/>

## narrowed(number) is a float that rounds to 16 bits as `number` itself does: an inexact one gets an
## odd last bit.
<%def name="declare(target, computed, sources)">\
${halves.declare_conversions([target, *sources])}\
% if target.codec:
INLINE ga_float narrowed(const ${computed.lane} number)
{
% if computed.is_double:
  const ga_float nearest = (ga_float)number;
  const ga_ulong got = as_ulong((ga_double)nearest), wanted = as_ulong(number);
  return as_float((as_uint(nearest) - (got > wanted)) | (got != wanted));
% elif computed.is_float or computed.itemsize < 4:
  return number;
% else:
<% unsigned = computed.bits.lane %>\
  const ${unsigned} size = number > 0 ? (${unsigned})number : 0 - (${unsigned})number;
  const int excess = (int)(as_uint((ga_float)size) >> 23) - (127 + 23);
  const ${unsigned} lost = ((${unsigned})1 << (excess > 0 ? excess : 0)) - 1;
  const ga_float kept = (ga_float)((size & ~lost) | (size & lost ? lost + 1 : 0));
  return number >= 0 ? kept : -kept;
% endif
}
% endif
</%def>

<%def name="stored(dtype)">${(dtype.bits if dtype.codec else dtype).stored}</%def>

<%def name="load(dtype, computed, cell)">\
${f"{dtype.codec}_value({cell})" if dtype.codec else cell}${" != 0" if computed.is_truth else ""}\
</%def>

<%def name="store(dtype, computed, cell, formula)">\
% if dtype.codec:
${cell} = ${dtype.codec}_bits(narrowed(${formula}))\
% elif dtype.is_truth:
${cell} = (${formula}) != 0\
% else:
${cell} = ${formula}\
% endif
</%def>
