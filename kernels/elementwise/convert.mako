## Conversions between stored cells and the type in which a formula is computed.

## Integer operations vectorise, where vload_half and vstore_half are calls on some CPU runtimes.
<%def name="declare_half()">\
INLINE ga_float half_value(const ga_uint bits)
{
  const ga_uint magnitude = (bits & 0x7fff) << 13;
  const ga_uint normal = magnitude + (magnitude >= 0x1fu << 23 ? 224u << 23 : 112u << 23);
  const ga_uint tiny = as_uint(as_float(magnitude + (113u << 23)) - 0x1p-14f);
  return as_float((magnitude < 1u << 23 ? tiny : normal) | (bits & 0x8000) << 16);
}

/* Rounds to the nearest half, and a tie to the even one. */
INLINE ga_ushort half_bits(const ga_float number)
{
  const ga_uint magnitude = as_uint(number) & 0x7fffffff;
  const ga_uint normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  /* One half has its last bit where the least subnormal half is, so the addition rounds. */
  const ga_uint tiny = as_uint(as_float(magnitude) + 0.5f) - as_uint(0.5f);
  const ga_uint finite = magnitude < 113u << 23 ? tiny : MIN(normal, 0x7c00u);
  return (magnitude > 0x7f800000 ? 0x7e00 : finite) | (as_uint(number) >> 16 & 0x8000);
}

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
