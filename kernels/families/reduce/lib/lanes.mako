## Vectors of any element type, bytes too, and moving them. With one lane they are scalars.
<%namespace name="halves" file="/lib/halves.mako"/>

<%def name="declare()">\
#define LANES ${p.lanes}
% if p.lanes == 1:
#define VECTOR(type) type
#define CONVERT(type, value) ((type)(value))
#define LANE_INDEX 0
% else:
#define PASTED(a, b) a##b
#define PASTE(a, b) PASTED(a, b)
#define VECTOR(type) PASTE(type, LANES)
/* The built-in functions are slow calls on PoCL, but the only forms that Oclgrind follows. */
#if defined(__x86_64__) || defined(__aarch64__)
#define CONVERT(type, value) __builtin_convertvector(value, VECTOR(type))
#define SWIZZLE(value, unsigned_type, picks) __builtin_shufflevector(value, value, picks)
#else
#define SWIZZLE(value, unsigned_type, picks) shuffle(value, (VECTOR(unsigned_type))(picks))
#define CONVERT(type, value) PASTE(convert_, VECTOR(type))(value)
#endif
% for distance in (p.lanes >> level for level in range(1, p.lanes.bit_length())):
#define APART_${distance} ${", ".join(str(lane ^ distance) for lane in range(p.lanes))}
% endfor
#define LANE_INDEX ((VECTOR(int))(${", ".join(map(str, range(p.lanes)))}))
% endif
#define SPREAD(type, value) ((VECTOR(type))((type)(value)))
${halves.declare_conversions([p.source, p.target or p.source], p.lanes)}\
</%def>

## The C type as which cells are moved: halves go as their bits.
<%def name="moved(dtype)">${(dtype.bits if dtype.codec else dtype).stored}</%def>

<%def name="declare_unaligned(name, dtype)">\
typedef struct __attribute__((packed, aligned(${dtype.itemsize}))) { VECTOR(${moved(dtype)}) cells; } unaligned_${name};
</%def>

## load_<name>(first, pitch): LANES cells that lie `pitch` apart. If that is compiled in, they are
## picked from whole vectors, which reach neither before the lowest cell nor past the highest.
<%def name="declare_load(name, dtype)">\
<%
  cell = capture(moved, dtype)
  offsets = [lane * p.lane_pitch for lane in range(p.lanes)]
  low, high = min(offsets), max(offsets)
  starts = [min(start, high + 1 - p.lanes) for start in range(low, high + 1, p.lanes)]
  homes = [(offset - low) // p.lanes for offset in offsets]
  picked = [f"v{home}.s{offset - starts[home]:x}" for home, offset in zip(homes, offsets)]
  gathered = [f"from[{lane} * pitch]" for lane in range(p.lanes)]
%>\
${declare_unaligned(name, dtype)}\
INLINE VECTOR(${cell}) load_${name}(GLOBAL_MEM const ${dtype.stored} *first, const index_t pitch)
{
  GLOBAL_MEM const ${cell} *from = (GLOBAL_MEM const ${cell} *)first;
% if p.lane_pitch:
% for number, start in enumerate(starts):
  const VECTOR(${cell}) v${number} = ((GLOBAL_MEM const unaligned_${name} *)(from + ${start}))->cells;
% endfor
% endif
  return (VECTOR(${cell}))(${", ".join(picked if p.lane_pitch else gathered)});
}
</%def>

## store_<name>(first, values): LANES neighbours, from a vector of the C type `kind`.
<%def name="declare_store(name, dtype, kind)">\
${declare_unaligned(name, dtype)}\
INLINE void store_${name}(GLOBAL_MEM ${dtype.stored} *first, const VECTOR(${kind}) values)
{
<% encoded = f"{dtype.codec}_bits(values)" if dtype.codec else "values" %>\
  ((GLOBAL_MEM unaligned_${name} *)first)->cells = CONVERT(${moved(dtype)}, ${encoded});
}
</%def>

## A vector of `dtype`, with each lane exchanged with the one `distance` away, a power of two.
<%def name="exchanged(value, dtype, distance)">SWIZZLE(${value}, ${dtype.bits.stored}, APART_${distance})</%def>
