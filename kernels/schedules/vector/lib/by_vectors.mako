## BY_VECTORS goes before a loop whose steps are independent. A CPU runs `lanes` of them at once,
## with masks for any conditions.
<%def name="declare(lanes)">\
#if defined(__x86_64__) || defined(__aarch64__)
#define BY_VECTORS _Pragma("clang loop vectorize(assume_safety) vectorize_width(${lanes}) interleave_count(1)")
#else
#define BY_VECTORS
#endif
</%def>
