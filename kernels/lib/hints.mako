## What a CPU kernel tells its compiler and its caches. None of it changes a result.

<%def name="declare()">\
#ifdef __clang__
/* Short loops that are vectors already: unrolling them would only lengthen the build. */
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#define UNROLL_TWICE _Pragma("clang loop unroll_count(2)")
#else
#define ROLLED
#define UNROLL_TWICE
#endif
#if defined(__x86_64__) || defined(__aarch64__)
/* Keeps a short copy from becoming a call of memcpy. */
#define KEEP_LOOP __asm__ volatile("")
/* Keeps a pointer from being worked out again, in each step, from its neighbour. */
#define OWN_REGISTER(pointer) __asm__("" : "+r"(pointer))
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
#else
#define KEEP_LOOP
#define PREFETCH(pointer)
#define OWN_REGISTER(pointer)
#endif
</%def>

## STREAM stores an aligned `vec` without first reading its cache line. END_STREAMS must follow
## an item's last one.
<%def name="declare_streams()">\
#ifdef __x86_64__
#define CAN_STREAM true
#define STREAM(pointer, value) __builtin_nontemporal_store(value, (GLOBAL_MEM vec *)(pointer))
#define END_STREAMS __asm__ volatile("sfence" ::: "memory")
#else
#define CAN_STREAM false
#define STREAM(pointer, value)
#define END_STREAMS
#endif
</%def>
