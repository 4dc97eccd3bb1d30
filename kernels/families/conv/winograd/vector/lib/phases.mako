## The device's half of conv/winograd/vector/phases.py. A strided pass has a set of channels, or of
## filters, for each phase. They are numbered on end, and called split channels and split filters.
<%namespace name="worker" file="/vector/lib/worker.mako"/>
<%! from clconv.families.conv.winograd.vector.phases import Interval, Span, TapPlace %>

<%def name="declare()">\
${worker.declare_record(Interval)}
${worker.declare_record(Span)}
${worker.declare_record(TapPlace)}

/* The parts of the table; see the struct Split. */
typedef struct {
  GLOBAL_MEM const Interval *phase_taps, *point_spans;
  GLOBAL_MEM const TapPlace *taps;
  GLOBAL_MEM const Span *spans;
  GLOBAL_MEM const index_t *short_channels, *short_filters;
} Phases;

/* Not returned, since Oclgrind cannot run what that is inlined to. */
INLINE void find_phases(Phases *phases, GLOBAL_MEM const index_t *table, const Split *split)
{
  phases->phase_taps = (GLOBAL_MEM const Interval *)(table + split->phase_taps);
  phases->point_spans = (GLOBAL_MEM const Interval *)(table + split->point_spans);
  phases->taps = (GLOBAL_MEM const TapPlace *)(table + split->taps);
  phases->spans = (GLOBAL_MEM const Span *)(table + split->spans);
  phases->short_channels = table + split->short_channels;
  phases->short_filters = table + split->short_filters;
}

/* Neighbouring channels or filters of one phase. */
typedef struct { index_t phase, first, count; } Segment;

/* The one that starts at split channel or filter `at`, and has at most `most`. A phase has `each`. */
INLINE Segment segment_at(index_t at, const index_t most, const index_t each)
{
  Segment segment = {0, at, 0};
  if (at >= each) {
    segment.first = take(&at, each);
    segment.phase = at;
  }
  segment.count = MIN(most, each - segment.first);
  return segment;
}
</%def>
