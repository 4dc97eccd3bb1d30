## Explicit vectors of any element type, with loads and stores at any cell's address. `vec` holds
## values, and `ivec` coordinates or masks of the same width; with one lane they are scalars.
<%namespace name="storage" file="/lib/storage.mako"/>
<%namespace name="halves" file="/lib/halves.mako"/>

<%def name="declare(dtype, lanes)">\
<%
  whole = "index_t" if lanes == 1 else dtype.mask
  width = lanes if lanes > 1 else ""
%>\
#define LANES ${lanes}
#define LOWEST ((real)${dtype.lowest})
typedef ${dtype.lane} real;
typedef ${dtype.lane}${width} vec;
typedef ${whole} whole;
typedef ${whole}${width} ivec;
typedef union { vec all; real lane[LANES]; } vec_lanes;
/* A packed struct is an unaligned access without vloadn, which some runtimes do not inline. */
typedef struct __attribute__((packed, aligned(sizeof(real)))) { vec value; } unaligned_vec;
typedef struct __attribute__((packed, aligned(sizeof(real)))) { ivec value; } unaligned_ivec;
#define VEC_AT(pointer) (((GLOBAL_MEM unaligned_vec *)(pointer))->value)
#define IVEC_AT(pointer) (((GLOBAL_MEM unaligned_ivec *)(pointer))->value)
#define SPREAD(coordinate) ((ivec)((whole)(coordinate)))
% if lanes > 1:
#define LANE_INDEX ((ivec)(${", ".join(map(str, range(lanes)))}))
/* Where the vectors that cover a range end. */
#define VECTORS_END(range) (range.end + ((range.begin - range.end) & (LANES - 1)))
/* The lanes from 0 up to `length`, in the sign bits, which are all that ?: reads. */
#define WITHIN(coordinates, length) (~(coordinates) & ((coordinates) - SPREAD(length)))
% endif
${declare_codec(dtype, lanes)}\
</%def>

<%def name="declare_codec(dtype, lanes)">\
% if dtype.codec and lanes > 1:
${halves.declare_vectors(dtype, lanes)}\
% endif
</%def>

<%def name="lane(value, index, lanes)">${value}${f".s{index:x}" if lanes > 1 else ""}</%def>

## A `kind` made of one C expression per lane.
<%def name="of(kind, values)">\
<% scalar = "whole" if kind == "ivec" else "real" %>\
(${kind})(${", ".join(f"({scalar}){value}" for value in values)})\
</%def>

## An expression: LANES neighbours from `pointer` on.
<%def name="load(dtype, lanes, pointer, kind='vec')">\
% if lanes > 1 and dtype.codec:
${dtype.codec}_read(${pointer})\
% elif lanes > 1 and dtype.fills_lane:
${kind.upper()}_AT(${pointer})\
% else:
${of(kind, [capture(storage.load, dtype, pointer, i) for i in range(lanes)])}\
% endif
</%def>

## A statement, less its semicolon. `widens` says that the stored type is wider than a lane.
<%def name="store(dtype, lanes, pointer, value, kind='vec', widens=False)">\
% if lanes > 1 and dtype.codec:
${dtype.codec}_write(${pointer}, ${value})\
% elif lanes > 1 and dtype.fills_lane and not widens:
${kind.upper()}_AT(${pointer}) = ${value}\
% else:
${", ".join(capture(storage.store, dtype, pointer, i, capture(lane, value, i, lanes)) for i in range(lanes))}\
% endif
</%def>

## The same as functions: load_<name>(pointer) and store_<name>(pointer, value).
<%def name="declare_load(name, dtype, lanes, kind='vec')">\
${declare_codec(dtype, lanes)}\
INLINE ${kind} load_${name}(GLOBAL_MEM const ${dtype.stored} *from)
{
  return ${load(dtype, lanes, "from", kind)};
}
</%def>

<%def name="declare_store(name, dtype, lanes, kind='vec', widens=False)">\
${declare_codec(dtype, lanes)}\
INLINE void store_${name}(GLOBAL_MEM ${dtype.stored} *to, const ${kind} value)
{
  ${store(dtype, lanes, "to", "value", kind, widens)};
}
</%def>

## Emits its body twice, with `careful` a constant in each, so that the usual rows pay nothing for
## the checks that the ends of an array need.
<%def name="carefully_unless(safe, indent=4)">\
<% body = capture(caller.body).rstrip() %>\
if (${safe}) {
${" " * indent}  const bool careful = false;${body}
${" " * indent}} else {
${" " * indent}  const bool careful = true;${body}
${" " * indent}}\
</%def>

## peek_<name>(array, at, step, length, careful): every `step`-th element from `at` on. Lanes may
## stray into other rows, for the caller to mask; if `careful`, even outside the `length` elements.
## `known_step` is the step if it is compiled in.
<%def name="declare_peek(name, dtype, lanes, known_step=None, kind='vec')">\
<% scalar = "whole" if kind == "ivec" else "real" %>\
${declare_load(name, dtype, lanes, kind)}\
INLINE ${kind} peek_${name}(GLOBAL_MEM const ${c_type(dtype)} *array, const index_t at,
    const index_t step, const index_t length, const bool careful)
{
  if (!careful || (at >= 0 && at <= length - LANES * step)) {
    array += at;
% if known_step == 1:
    return load_${name}(array);
% elif known_step == 2:
    return (${kind})(load_${name}(array).even, load_${name}(array + LANES).even);
% else:
    return ${of(kind, [capture(storage.load, dtype, "array", f"{i} * step") for i in range(lanes)])};
% endif
  }
  union { ${kind} all; ${scalar} lane[LANES]; } cells;
  cells.all = 0;
#pragma unroll 1
  for (int l = 0; l < LANES; l++) {
    const index_t cell = at + l * step;
    if (cell >= 0 && cell < length) cells.lane[l] = ${storage.load(dtype, "array", "cell")};
  }
  return cells.all;
}
</%def>

## poke_<name>(array, at, end, careful, value): if `careful`, stores only the lanes before `end`.
## An item that fills its rows in order lets a vector spill into the next, so they need no tail.
<%def name="declare_poke(name, dtype, lanes, kind='vec', widens=False)">\
${declare_store(name, dtype, lanes, kind, widens)}\
INLINE void poke_${name}(GLOBAL_MEM ${c_type(dtype)} *array, const index_t at, const index_t end,
    const bool careful, const ${kind} value)
{
  if (!careful || at + LANES <= end) {
    store_${name}(array + at, value);
    return;
  }
  union { ${kind} all; ${"whole" if kind == "ivec" else "real"} lane[LANES]; } cells;
  cells.all = value;
#pragma unroll 1
  for (int l = 0; l < end - at; l++) ${storage.store(dtype, "array", "at + l", "cells.lane[l]")};
}
</%def>
