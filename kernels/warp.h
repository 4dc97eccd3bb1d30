/* The instructions of NVIDIA's tensor cores. docs/tensor-cores.md says what each does.
 *
 * Each has three bodies:
 *   PTX         on NVIDIA's driver, unless GA_WARP_TWINS is defined.
 *   its twin    anywhere else: plain C that gives the same values, and passes them between the lanes
 *               of a warp through local memory.
 *   a stand-in  if GA_WARP_NO_BARRIERS is defined. It touches the same memory as the instruction, but
 *               its values mean nothing. The twins' barriers would hide a kernel's races from Oclgrind.
 */
#if (defined(__NVPTX__) || defined(__NV_CL_C_VERSION)) && !defined(GA_WARP_TWINS)

#define GA_WARP_STATE(items)
#define GA_WARP_PARAM
#define GA_WARP_ARG
#define GA_SHARED_ADDRESS(pointer) ((uint)(size_t)(pointer))
#define GA_PTX_COPY(cache, to, from, wanted) \
  __asm__ volatile("cp.async." cache ".shared.global.L2::128B [%0], [%1], 16, %2;" \
      :: "r"(GA_SHARED_ADDRESS(to)), "l"((ulong)(from)), "r"((wanted) ? 16 : 0) : "memory")
#define GA_CP_ASYNC(to, from, wanted) GA_PTX_COPY("cg", to, from, wanted)
#define GA_CP_ASYNC_CACHED(to, from, wanted) GA_PTX_COPY("ca", to, from, wanted)
#define GA_CP_ASYNC_COMMIT() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define GA_CP_ASYNC_WAIT(pending) __asm__ volatile("cp.async.wait_group %0;" :: "n"(pending) : "memory")

#define GA_PTX_LDMATRIX(form, words, row) \
  __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
      : "=r"((words)[0]), "=r"((words)[1]), "=r"((words)[2]), "=r"((words)[3]) \
      : "r"(GA_SHARED_ADDRESS(row)) : "memory")
#define GA_LDMATRIX(words, row) GA_PTX_LDMATRIX("", words, row)
#define GA_LDMATRIX_TRANS(words, row) GA_PTX_LDMATRIX(".trans", words, row)

#define GA_PTX_MMA(shape, format, sums, a, b) \
  __asm__ volatile("mma.sync.aligned." shape ".row.col.f32." format "." format ".f32 " \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"((sums)[0]), "+f"((sums)[1]), "+f"((sums)[2]), "+f"((sums)[3]) \
      : "r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]), "r"((b)[0]), "r"((b)[1]))
#define GA_MMA_FLOAT16(sums, a, b) GA_PTX_MMA("m16n8k16", "f16", sums, a, b)
#define GA_MMA_BFLOAT16(sums, a, b) GA_PTX_MMA("m16n8k16", "bf16", sums, a, b)
#define GA_MMA_TF32(sums, a, b) GA_PTX_MMA("m16n8k8", "tf32", sums, a, b)

static inline uint GA_CVT_TF32(const float number)
{
  uint bits;
  __asm__("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(number));
  return bits;
}

#else

#define GA_TWIN static inline __attribute__((always_inline))

/* An item's copies that are on their way, as a ring. A copy spoils its target with NaNs at once, and
 * lands only when it is waited for, so that a wrong count shows. */
#define GA_RING 32
typedef struct {
  __local uint4 *to[GA_RING];
  __global const uint4 *from[GA_RING];
  uint group[GA_RING], started, landed, committed;
} ga_copies;

GA_TWIN void ga_land_oldest(ga_copies *copies)
{
  const uint oldest = copies->landed++ % GA_RING;
  *copies->to[oldest] = copies->from[oldest] ? *copies->from[oldest] : (uint4)(0);
}

GA_TWIN void ga_start_copy(ga_copies *copies, __local uint4 *to, __global const uint4 *from)
{
  if (copies->started - copies->landed == GA_RING) ga_land_oldest(copies);
  const uint newest = copies->started++ % GA_RING;
  copies->to[newest] = to;
  copies->from[newest] = from;
  copies->group[newest] = copies->committed;
  *to = (uint4)(0xffffffffu);
}

GA_TWIN void ga_wait_for_copies(ga_copies *copies, const uint pending)
{
  while (copies->landed != copies->started && copies->group[copies->landed % GA_RING] + pending < copies->committed)
    ga_land_oldest(copies);
}

#define GA_CP_ASYNC(to, from, wanted) \
  ga_start_copy(ga_pending, (__local uint4 *)(to), (wanted) ? (__global const uint4 *)(from) : 0)
#define GA_CP_ASYNC_CACHED GA_CP_ASYNC
#define GA_CP_ASYNC_COMMIT() ga_pending->committed++
#define GA_CP_ASYNC_WAIT(pending) ga_wait_for_copies(ga_pending, pending)
#define GA_COPY_STATE \
  ga_copies ga_pending[1]; \
  ga_pending->started = ga_pending->landed = ga_pending->committed = 0

/* The terms in a word of an operand, the even one first. TF32 has one, whose last 13 bits are ignored. */
GA_TWIN float2 ga_float16_terms(const uint word) { return vload_half2(0, (const half *)&word); }
GA_TWIN float2 ga_bfloat16_terms(const uint word) { return as_float2((uint2)(word << 16, word & 0xffff0000u)); }
GA_TWIN float2 ga_tf32_terms(const uint word) { return as_float2((uint2)(word & 0xffffe000u, 0)); }
#define GA_MMA_FLOAT16(sums, a, b) GA_TWIN_MMA(ga_float16_terms, sums, a, b)
#define GA_MMA_BFLOAT16(sums, a, b) GA_TWIN_MMA(ga_bfloat16_terms, sums, a, b)
#define GA_MMA_TF32(sums, a, b) GA_TWIN_MMA(ga_tf32_terms, sums, a, b)

GA_TWIN uint GA_CVT_TF32(const float number)
{
  const uint bits = as_uint(number);
  return number != number ? 0x7fffe000u : (bits + 0x1000u) & 0xffffe000u;
}

#ifdef GA_WARP_NO_BARRIERS

#define GA_WARP_STATE(items) GA_COPY_STATE
#define GA_WARP_PARAM , ga_copies *ga_pending
#define GA_WARP_ARG , ga_pending
#define GA_LDMATRIX(words, row) vstore4(*(__local const uint4 *)(row), 0, words)
#define GA_LDMATRIX_TRANS GA_LDMATRIX
#define GA_TWIN_MMA(terms, sums, a, b) \
  for (int ga_i = 0; ga_i < 4; ga_i++) (sums)[ga_i] += terms((a)[ga_i]).x * terms((b)[ga_i / 2]).x

#else

/* What the lanes of one warp show each other. */
typedef union {
  uint4 rows[32];
  struct { float2 a[16][8], b[8][8]; } factors;
} ga_exchange;

#define GA_WARP_STATE(items) \
  __local ga_exchange ga_warps[((items) + 31) / 32]; \
  GA_COPY_STATE
#define GA_WARP_PARAM , ga_copies *ga_pending, __local ga_exchange *ga_warps
#define GA_WARP_ARG , ga_pending, ga_warps
#define GA_OWN_WARP (ga_warps + get_local_id(0) / 32)

GA_TWIN void ga_ldmatrix(uint *words, __local const uint4 *row, const bool transposed, __local ga_exchange *warp)
{
  const uint lane = get_local_id(0) % 32, g = lane / 4, t = lane % 4;
  warp->rows[lane] = *row;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int j = 0; j < 4; j++) {
    __local const ushort *matrix = (__local const ushort *)(warp->rows + 8 * j);
    const uint even = transposed ? 8 * (2 * t) + g : 8 * g + 2 * t, odd = even + (transposed ? 8 : 1);
    words[j] = matrix[even] | (uint)matrix[odd] << 16;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
#define GA_LDMATRIX(words, row) ga_ldmatrix(words, (__local const uint4 *)(row), false, GA_OWN_WARP)
#define GA_LDMATRIX_TRANS(words, row) ga_ldmatrix(words, (__local const uint4 *)(row), true, GA_OWN_WARP)

GA_TWIN void ga_mma(float *sums, const float2 *a, const float2 *b, __local ga_exchange *warp)
{
  const uint lane = get_local_id(0) % 32, g = lane / 4, t = lane % 4;
  for (int r = 0; r < 4; r++) warp->factors.a[g + 8 * (r % 2)][t + 4 * (r / 2)] = a[r];
  for (int r = 0; r < 2; r++) warp->factors.b[g][t + 4 * r] = b[r];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = 0; i < 4; i++) {
    __local const float4 *row = (__local const float4 *)warp->factors.a[g + 8 * (i / 2)];
    __local const float4 *column = (__local const float4 *)warp->factors.b[2 * t + i % 2];
    const float4 sum = row[0] * column[0] + row[1] * column[1] + row[2] * column[2] + row[3] * column[3];
    /* Not by its lanes: Oclgrind crashes on the shuffles that those become. */
    sums[i] += dot(sum, (float4)(1));
  }
  barrier(CLK_LOCAL_MEM_FENCE);
}
#define GA_TWIN_MMA(terms, sums, a, b) \
  do { \
    const float2 ga_a[4] = {terms((a)[0]), terms((a)[1]), terms((a)[2]), terms((a)[3])}; \
    const float2 ga_b[2] = {terms((b)[0]), terms((b)[1])}; \
    ga_mma(sums, ga_a, ga_b, GA_OWN_WARP); \
  } while (0)

#endif
#endif
