## Explicit vectors of `real`, with loads and stores at any element's address.
<%namespace name="storage" file="/lib/storage.mako"/>

<%def name="declare(dtype, lanes)">\
${storage.declare_real(dtype)}\
#define LANES ${lanes}
typedef ${"double" if dtype == "float64" else "float"}${lanes if lanes > 1 else ""} vec;
/* A packed struct is an unaligned access without vloadn, which some runtimes do not inline. */
typedef struct __attribute__((packed, aligned(sizeof(real)))) { vec value; } unaligned_vec;
#define VEC_AT(pointer) (((GLOBAL_MEM unaligned_vec *)(pointer))->value)
typedef union { vec all; real lane[LANES]; } vec_lanes;
</%def>

<%def name="load(dtype, lanes, pointer)">\
% if dtype == "float16":
vload_half${lanes if lanes > 1 else ""}(0, ${pointer})\
% else:
VEC_AT(${pointer})\
% endif
</%def>

<%def name="store(dtype, lanes, pointer, value)">\
% if dtype == "float16":
vstore_half${lanes if lanes > 1 else ""}(${value}, 0, ${pointer})\
% else:
VEC_AT(${pointer}) = ${value}\
% endif
</%def>
