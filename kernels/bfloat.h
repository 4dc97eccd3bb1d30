/* bfloat16 is the upper half of a float32, and is stored as a ushort. These mirror vload_half and
 * vstore_half. Stores round to the nearest, and a tie to the even one. */
#define GA_BFLOAT(n) \
  static inline float##n bfloat_value##n(const ushort##n bits) { return as_float##n(convert_uint##n(bits) << 16); } \
  static inline ushort##n bfloat_bits##n(const float##n number) \
  { \
    const uint##n bits = as_uint##n(number); \
    return convert_ushort##n((number != number ? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16); \
  }
GA_BFLOAT()
GA_BFLOAT(4)
#define vload_bfloat(index, pointer) bfloat_value((pointer)[index])
#define vstore_bfloat(number, index, pointer) ((pointer)[index] = bfloat_bits(number))
#define vload_bfloat4(index, pointer) bfloat_value4(vload4(index, pointer))
#define vstorea_bfloat4(number, index, pointer) (((__global ushort4 *)(pointer))[index] = bfloat_bits4(number))
