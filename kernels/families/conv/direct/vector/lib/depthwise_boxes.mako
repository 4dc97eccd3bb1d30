## How the sliding depthwise kernels go through their images: the device's half of depthwise_boxes.py.
## A block is LANES channels. In scratch a cell of a block is one `vec`, whatever the layout.
<%namespace name="storage" file="/lib/storage.mako"/>
<%namespace name="vectors" file="/lib/vectors.mako"/>
<%namespace name="copy" file="/vector/lib/copy.mako"/>
<%namespace name="worker" file="/vector/lib/worker.mako"/>
<%! from clconv.families.conv.direct.vector.depthwise_boxes import FETCH_BYTES, AxisTaps %>

## Declares read_cells, or write_cells: cell i of a block in memory is at slots[i] in scratch.
<%def name="declare_move(dtype, lanes, writes)">\
<%
    def move(at, value):
        if writes:
            return capture(vectors.store, dtype, lanes, at, value)
        return f"{value} = {capture(vectors.load, dtype, lanes, at)}"
    const = "" if writes else "const "
%>\
OUT_OF_LINE void ${"write" if writes else "read"}_cells(GLOBAL_MEM real *restrict staged, Slots slots,
    GLOBAL_MEM ${const}${c_type(dtype)} *restrict cells, const index_t count, const index_t cell_pitch,
    const index_t channel_pitch, Fetches *waiting)
{
  Fetches fetches = *waiting;
  if (channel_pitch == 1) {
    index_t i = 0;
    ROLLED for (; i + 8 <= count; i += 8) {
      fetch(&fetches);
% for i in range(8):
      ${move("cells", f"VEC_AT(staged + slots[i + {i}])")};
      cells += cell_pitch;
% endfor
    }
    ROLLED for (; i < count; i++, cells += cell_pitch) ${move("cells", "VEC_AT(staged + slots[i])")};
  } else if (count >= LANES) {
    ROLLED for (index_t next = 0; next < count; next += LANES) {
      const index_t i = MIN(next, count - LANES);
      GLOBAL_MEM ${const}${c_type(dtype)} *line = cells + i;
      fetch(&fetches);
      vec swap, ${", ".join(f"v{i}" for i in range(lanes))};
% if writes:
% for i in range(lanes):
      v${i} = VEC_AT(staged + slots[i + ${i}]);
% endfor
${copy.transpose(lanes)}\
% endif
% for i in range(lanes):
      ${move("line", f"v{i}")};
      line += channel_pitch;
      OWN_REGISTER(line);
% endfor
      fetch(&fetches);
% if not writes:
${copy.transpose(lanes)}\
% for i in range(lanes):
      VEC_AT(staged + slots[i + ${i}]) = v${i};
% endfor
% endif
    }
  } else {
    ROLLED for (index_t i = 0; i < count; i++)
      ROLLED for (index_t c = 0; c < LANES; c++)
% if writes:
        ${storage.store(dtype, "cells", "c * channel_pitch + i", "staged[slots[i] + c]")};
% else:
        staged[slots[i] + c] = ${storage.load(dtype, "cells", "c * channel_pitch + i")};
% endif
  }
  waiting->next = fetches.next;
}

/* The same for one plane of a region. */
INLINE void ${"write" if writes else "read"}_plane(GLOBAL_MEM real *staged, Slots slots, const Rows *rows,
    GLOBAL_MEM ${const}${c_type(dtype)} *cells, const Tensor *tensor, const Region *region, Fetches *fetches)
{
  const index_t together = rows->joined ? region->count[1] : 1;
  ROLLED for (index_t row = 0; row < region->count[1]; row += together)
    ${"write" if writes else "read"}_cells(staged + row * rows->pitch, slots, cells + row * tensor->pitch[1],
        together * region->count[2], tensor->pitch[2], tensor->channel_pitch, fetches);
}
</%def>

<%def name="declare(p)">\
${worker.declare(p)}
${worker.declare_record(AxisTaps)}
#define STRIDE ${p.stride}
#define DILATION ${p.dilation}
typedef GLOBAL_MEM const index_t *restrict Slots;
typedef GLOBAL_MEM const AxisTaps *Phases;
typedef struct { index_t begin, end; } Span;
/* Cells of an image, and the offset of the first in channel zero. */
typedef struct { index_t low[3], count[3], at; } Region;
/* One box of a task: its cells u, and those of the two images that they meet. */
typedef struct {
  index_t task, part, box;
  Span boxes, channels, u[3];
  Region source, target;
} Visit;
/* The addresses that are yet to be fetched. */
typedef struct { GLOBAL_MEM index_t *next, *end; } Fetches;

/* Called at an even pace through a visit, so that its work hides the next one's wait for memory. */
INLINE void fetch(Fetches *fetches)
{
#if defined(__x86_64__) || defined(__aarch64__)
  if (fetches->next >= fetches->end) return;
  const size_t address = *fetches->next++;
% for byte in range(0, FETCH_BYTES, 64):
  __builtin_prefetch((const void *)(address + ${byte}), 0, 2);
% endfor
#endif
}

${declare_move(p.dtype, p.lanes, False)}
${declare_move(p.target_dtype, p.lanes, True)}

/* Those i of `within` for which first + i * step lies from zero up to `size`. */
INLINE Span inside(const Span within, const index_t first, const index_t step, const index_t size)
{
  Span found = {-first, size - first};
  if (step > 1) {
    found.begin = first >= 0 ? 0 : (step - 1 - first) / step;
    found.end = first + (within.end - 1) * step < size ? within.end : (size - first + step - 1) / step;
  }
  found.begin = MAX(found.begin, within.begin);
  found.end = MIN(found.end, within.end);
  return found;
}

INLINE void cover(Region *region, const Tensor *tensor, const int axis, const index_t low, const index_t high)
{
  region->low[axis] = MAX(low, 0);
  region->count[axis] = MAX(MIN(high, tensor->size[axis]) - region->low[axis], 0);
  region->at += region->low[axis] * tensor->pitch[axis];
}

/* Moves to the task's next box, or if there is none, to the first of a new task. */
OUT_OF_LINE void advance(Visit *visit, GLOBAL_MEM int *ticket, const index_t tasks, const index_t workers,
    const Tour *tour, const Boxes *boxes, const Tensor *from, const Tensor *to)
{
  if (++visit->box >= visit->boxes.end) {
    index_t range = visit->task = draw(ticket, tasks, workers);
    if (range < 0) return;
    visit->part = take(&range, tour->parts);
    visit->box = visit->boxes.begin = visit->part * tour->boxes;
    visit->boxes.end = MIN(visit->box + tour->boxes, boxes->total);
    visit->channels.begin = range * tour->channels;
    visit->channels.end = range == tour->ranges - 1 ? to->channels : (range + 1) * tour->channels;
  }
  index_t rest = visit->box;
  visit->source.at = visit->target.at = 0;
  ROLLED for (int axis = 2; axis >= 0; axis--) {
    const Axis along = tour->axes[axis];
    const index_t begin = take(&rest, boxes->counts[axis + 1]) * boxes->size[axis + 1];
    const Span u = {begin, MIN(begin + boxes->size[axis + 1], boxes->grid[axis + 1])};
    visit->u[axis] = u;
    cover(&visit->source, from, axis, u.begin * along.source_step + along.least_shift,
        (u.end - 1) * along.source_step + along.most_shift + 1);
    cover(&visit->target, to, axis, u.begin * along.target_step, u.end * along.target_step);
  }
  visit->source.at += rest * from->batch_pitch;
  visit->target.at += rest * to->batch_pitch;
}

/* Appends an address for every ${FETCH_BYTES} bytes of some channels of a region. */
OUT_OF_LINE void list_fetches(Fetches *fetches, const index_t array, const index_t itemsize,
    const Tensor *tensor, const Region *region, const Span channels)
{
  const bool planar = tensor->channel_pitch != 1;
  index_t count[4], pitch[4];
  for (int axis = 0; axis < 3; axis++) {
    count[axis + planar] = region->count[axis];
    pitch[axis + planar] = tensor->pitch[axis] * itemsize;
  }
  count[planar ? 0 : 3] = channels.end - channels.begin;
  pitch[planar ? 0 : 3] = tensor->channel_pitch * itemsize;
  index_t run = count[3] * itemsize;
  ROLLED for (int axis = 2; axis >= 0 && pitch[axis] == run; axis--) {
    run *= count[axis];
    count[axis] = 1;
  }
  const index_t first = array + (region->at + channels.begin * tensor->channel_pitch) * itemsize;
  GLOBAL_MEM index_t *end = fetches->end;
  ROLLED for (index_t i = 0; i < count[0]; i++)
    ROLLED for (index_t j = 0; j < count[1]; j++)
      ROLLED for (index_t l = 0; l < count[2]; l++)
        ROLLED for (index_t byte = 0; byte < run; byte += ${FETCH_BYTES})
          *end++ = first + i * pitch[0] + j * pitch[1] + l * pitch[2] + byte;
  fetches->end = end;
}

/* The slot, in a staged row, of the image's cell zero. */
INLINE index_t row_origin(const Visit *visit, const Tour *tour)
{
  return -(visit->u[2].begin * STRIDE + tour->axes[2].least_shift);
}

/* Stages a block of the source. Rows that are only padding are left out; the others have zeros at
 * their ends, which last for as long as `cleared` names the box's place along the row. */
OUT_OF_LINE void stage(GLOBAL_MEM real *staged, Slots slots, GLOBAL_MEM const ${c_type(p.dtype)} *source,
    const Tensor *from, const Visit *visit, const Tour *tour, index_t *cleared, Fetches *fetches)
{
  const Region *region = &visit->source;
  const index_t pitch = tour->source.pitch;
  const index_t low = MIN((row_origin(visit, tour) + region->low[2]) * LANES, pitch);
  const index_t high = low + region->count[2] * LANES;
  if (*cleared != visit->u[2].begin) {
    *cleared = visit->u[2].begin;
    ROLLED for (index_t row = 0; row < tour->staged_rows; row++) {
      zero(staged + row * pitch, low);
      zero(staged + row * pitch + high, pitch - high);
    }
  }
  ROLLED for (index_t plane = 0; plane < region->count[0]; plane++)
    read_plane(staged + plane * tour->plane_pitch + low, slots, &tour->source,
        source + region->at + plane * from->pitch[0], from, region, fetches);
}
</%def>

## Runs its body for each `visit` of a worker, with the next one's cells listed in `fetches`.
<%def name="each_visit(source, target)">\
Visit visit = {0}, next;
  index_t cleared = -1;
  for (advance(&visit, ticket, tasks, workers, &tour, &boxes, &from, &to); visit.task >= 0; visit = next) {
    Fetches fetches = {lists + worker * tour.list_length, lists + worker * tour.list_length};
    /* To draw early from only a few tasks would leave other cores idle. */
    const bool looks_ahead = visit.box + 1 < visit.boxes.end || visit.task + 2 * workers <= tasks;
    next = visit;
    if (looks_ahead) advance(&next, ticket, tasks, workers, &tour, &boxes, &from, &to);
    if (looks_ahead && next.task >= 0 && tour.fetches) {
      list_fetches(&fetches, (size_t)${source}, sizeof(*${source}), &from, &next.source, next.channels);
      list_fetches(&fetches, (size_t)${target}, sizeof(*${target}), &to, &next.target, next.channels);
    }
    /* The last block overlaps the one before. */
    for (index_t block = 0; visit.channels.begin + block * LANES < visit.channels.end; block++) {
      const index_t c = MIN(visit.channels.begin + block * LANES, visit.channels.end - LANES);
      stage(staged, source_slots, ${source} + c * from.channel_pitch, &from, &visit, &tour, &cleared, &fetches);\
${capture(caller.body).rstrip()}
    }
    if (!looks_ahead) advance(&next, ticket, tasks, workers, &tour, &boxes, &from, &to);
  }\
</%def>
