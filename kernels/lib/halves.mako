## The floats of 16 bits, by integer operations. On PoCL, vload_half and vstore_half are calls, and
## their vector forms crash at addresses that are not multiples of the vector's size.

<%def name="declare_half(uint, float)">\
INLINE ${float} half_value(const ${uint} bits)
{
  const ${uint} magnitude = (bits & 0x7fffu) << 13;
  const ${uint} normal = magnitude + (magnitude >= 0x1fu << 23 ? (${uint})(224u << 23) : (${uint})(112u << 23));
  const ${uint} tiny = as_${uint}(as_${float}(magnitude + (113u << 23)) - 0x1p-14f);
  return as_${float}((magnitude < 1u << 23 ? tiny : normal) | (bits & 0x8000u) << 16);
}

/* Rounds to the nearest half, and a tie to the even one. */
INLINE ${uint} half_bits(const ${float} number)
{
  const ${uint} magnitude = as_${uint}(number) & 0x7fffffffu;
  const ${uint} normal = (magnitude - (112u << 23) + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
  /* One half has its last bit where the least subnormal half is, so the addition rounds. */
  const ${uint} tiny = as_${uint}(as_${float}(magnitude) + 0.5f) - as_uint(0.5f);
  const ${uint} finite = magnitude < 113u << 23 ? tiny : MIN(normal, (${uint})(0x7c00u));
  return (magnitude > 0x7f800000u ? (${uint})(0x7e00u) : finite) | (as_${uint}(number) >> 16 & 0x8000u);
}
</%def>

<%def name="declare_bfloat(uint, float)">\
INLINE ${float} bfloat_value(const ${uint} bits)
{
  return as_${float}(bits << 16);
}

/* Rounds to the nearest, and a tie to the even one. A NaN's last bits must not carry into its sign. */
INLINE ${uint} bfloat_bits(const ${float} number)
{
  const ${uint} bits = as_${uint}(number);
  return (number != number ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}
</%def>

## For those of `dtypes` that have a codec: <codec>_value and <codec>_bits convert between floats and
## bits that are held in 32-bit lanes.
<%def name="declare_conversions(dtypes, lanes=1)">\
<% uint, float = (name + str(lanes) * (lanes > 1) for name in ("uint", "float")) %>\
% for codec in sorted({dtype.codec for dtype in dtypes} - {""}):
${declare_half(uint, float) if codec == "half" else declare_bfloat(uint, float)}\
% endfor
</%def>

## <codec>_read and <codec>_write move a vector at any element's address. Declaring twice is harmless.
<%def name="declare_vectors(dtype, lanes)">\
#ifndef CONVERTED
#if defined(__x86_64__) || defined(__aarch64__)
#define CONVERTED(kind, value) __builtin_convertvector(value, kind)
#else
#define CONVERTED(kind, value) convert_##kind(value)
#endif
typedef struct __attribute__((packed, aligned(2))) { ushort${lanes} bits; } unaligned_halves;
#endif
#ifndef ${dtype.codec.upper()}_VECTORS
#define ${dtype.codec.upper()}_VECTORS
${declare_conversions([dtype], lanes)}
INLINE float${lanes} ${dtype.codec}_read(GLOBAL_MEM const ${dtype.stored} *from)
{
  return ${dtype.codec}_value(CONVERTED(uint${lanes}, ((GLOBAL_MEM const unaligned_halves *)from)->bits));
}

INLINE void ${dtype.codec}_write(GLOBAL_MEM ${dtype.stored} *to, const float${lanes} value)
{
  ((GLOBAL_MEM unaligned_halves *)to)->bits = CONVERTED(ushort${lanes}, ${dtype.codec}_bits(value));
}
#endif
</%def>
