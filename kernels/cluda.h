/* The cluda dialect on OpenCL. */
#ifndef CLUDA_H
#define CLUDA_H

#ifdef __clang__
/* Vectors wider than the CPU's own work, but warn; so does a loop that stays scalar. */
#pragma clang diagnostic ignored "-Wunknown-warning-option"
#pragma clang diagnostic ignored "-Wpsabi"
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define KERNEL __kernel
#define WITHIN_KERNEL
#define GLOBAL_MEM __global
#define LOCAL_MEM __local
#define LOCAL_MEM_ARG __local
#define local_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define GA_DECL_SHARED_PARAM(type, name) , __local type *name
#define GA_DECL_SHARED_BODY(type, name)
#ifndef NULL
#define NULL ((void *)0)
#endif

#define LID_0 get_local_id(0)
#define LID_1 get_local_id(1)
#define LID_2 get_local_id(2)
#define LDIM_0 get_local_size(0)
#define LDIM_1 get_local_size(1)
#define LDIM_2 get_local_size(2)
#define GID_0 get_group_id(0)
#define GID_1 get_group_id(1)
#define GID_2 get_group_id(2)
#define GDIM_0 get_num_groups(0)
#define GDIM_1 get_num_groups(1)
#define GDIM_2 get_num_groups(2)

#define ga_bool uchar
#define ga_byte char
#define ga_ubyte uchar
#define ga_short short
#define ga_ushort ushort
#define ga_int int
#define ga_uint uint
#define ga_long long
#define ga_ulong ulong
#define ga_float float
#define ga_size ulong
#define ga_ssize long
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define ga_double double
#endif

/* Storage only. It holds bits, because a member of type half needs an extension. */
typedef struct { ushort data; } ga_half;
static inline float ga_half2float(ga_half stored)
{
  return vload_half(0, (const half *)&stored.data);
}
static inline ga_half ga_float2half(float number)
{
  ga_half stored;
  vstore_half_rte(number, 0, (half *)&stored.data);
  return stored;
}
#define load_half(pointer) vload_half(0, (const __global half *)(pointer))
#define store_half(pointer, number) vstore_half_rtn(number, 0, (__global half *)(pointer))

#define atom_add_ig(pointer, value) atomic_add(pointer, value)
#define atom_xchg_ig(pointer, value) atomic_xchg(pointer, value)

/* Additions to the dialect. */
#ifndef CLUDA_PYGPU_NAMES_ONLY
#define GROUP_SIZE(items) __attribute__((reqd_work_group_size(items, 1, 1)))
#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
/* Operators, because built-ins are calls on some CPU runtimes. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* Goes before a loop whose rounds are independent. */
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define VECTORISE _Pragma("clang loop vectorize(assume_safety)")
#else
#define VECTORISE
#endif
#endif

#endif
