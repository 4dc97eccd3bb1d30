## Explicit vectors of `real`, with loads and stores at any element's address.
<%namespace name="storage" file="/lib/storage.mako"/>
<%namespace name="halves" file="/lib/halves.mako"/>

<%def name="declare(dtype, lanes)">\
${storage.declare_real(dtype)}\
#define LANES ${lanes}
typedef ${"double" if dtype == "float64" else "float"}${lanes if lanes > 1 else ""} vec;
/* A packed struct is an unaligned access without vloadn, which some runtimes do not inline. */
typedef struct __attribute__((packed, aligned(sizeof(real)))) { vec value; } unaligned_vec;
#define VEC_AT(pointer) (((GLOBAL_MEM unaligned_vec *)(pointer))->value)
typedef union { vec all; real lane[LANES]; } vec_lanes;
% if dtype == "float16" and lanes > 1:
${halves.declare_vectors(lanes)}\
% endif
</%def>

<%def name="load(dtype, lanes, pointer)">\
% if dtype == "float16":
${f"read_halves({pointer})" if lanes > 1 else f"vload_half(0, {pointer})"}\
% else:
VEC_AT(${pointer})\
% endif
</%def>

<%def name="store(dtype, lanes, pointer, value)">\
% if dtype == "float16":
${f"write_halves({pointer}, {value})" if lanes > 1 else f"vstore_half({value}, 0, {pointer})"}\
% else:
VEC_AT(${pointer}) = ${value}\
% endif
</%def>
