## Reading a cell of any type as a `real`, and storing a sum as SciPy casts it.
<%namespace name="convert" file="/elementwise/lib/convert.mako"/>

<%def name="declare(p)">\
${convert.declare(p.target, p.real, [p.source])}\
INLINE real cell_at(GLOBAL_MEM const ${p.source.stored} *source, const index_t at)
{
  return ${convert.load(p.source, p.real, f"((GLOBAL_MEM const {capture(convert.stored, p.source)} *)source)[at]")};
}

INLINE void store_sum(GLOBAL_MEM ${p.target.stored} *target, const index_t at, const real sum
    ${f", const {p.original.stored} own" if p.original else ""})
{
<%
  # An integer is truncated, and wraps around past its range.
  wide = "ga_long" if p.real.is_double else "ga_int"
  whole = "lifted" if p.original else "sum"
  cast = "sum" if p.target.is_float else f"({wide}){whole}"
  if p.target.lane == "ulong" and p.real.is_double:
    cast = f"sum < 0 ? (ga_ulong){cast} : (ga_ulong){whole}"
  if p.original:
    cast = f"sum == (real)own ? own : ({cast})"
%>\
% if p.original:
  /* A mean that should be whole must not fall short, and none may gain a count. */
  const real lifted = sum + MAX(MIN(sum * 0x1p-44, 0.25), -0.25);
% endif
  ${convert.store(p.target, p.real, f"((GLOBAL_MEM {capture(convert.stored, p.target)} *)target)[at]", cast)};
}
</%def>
