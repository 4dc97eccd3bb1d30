/* bfloat16 is the upper half of a float32, and is stored as a ushort. These mirror vload_half and
 * vstore_half, and are macros so as to take any address space. Stores round to the nearest, and a tie
 * to the even one. Single cells go through casts, since PoCL does not inline conversions. */
#define GA_BFLOAT(n, to_uint, to_ushort) \
  static inline float##n ga_bfloat_value##n(const ushort##n bits) { return as_float##n(to_uint(bits) << 16); } \
  static inline ushort##n ga_bfloat_bits##n(const float##n number) \
  { \
    const uint##n bits = as_uint##n(number), rounded = bits + 0x7fffu + (bits >> 16 & 1u); \
    return to_ushort((number != number ? bits | 0x400000u : rounded) >> 16); \
  }
GA_BFLOAT(, (uint), (ushort))
GA_BFLOAT(2, convert_uint2, convert_ushort2)
GA_BFLOAT(4, convert_uint4, convert_ushort4)
#define vload_bfloat(index, pointer) ga_bfloat_value((pointer)[index])
#define vload_bfloat2(index, pointer) ga_bfloat_value2(vload2(index, pointer))
#define vload_bfloat4(index, pointer) ga_bfloat_value4(vload4(index, pointer))
#define vstore_bfloat(number, index, pointer) ((pointer)[index] = ga_bfloat_bits(number))
/* To global memory that is aligned as the vector is. */
#define vstorea_bfloat2(number, index, pointer) (((__global ushort2 *)(pointer))[index] = ga_bfloat_bits2(number))
#define vstorea_bfloat4(number, index, pointer) (((__global ushort4 *)(pointer))[index] = ga_bfloat_bits4(number))
