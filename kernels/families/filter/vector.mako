/* A stencil, as the folds of planes that clconv/families/filter/planes.py describes. One task is a tile.
 * The worker stages a plane of it, padded and converted, and runs the folds within that plane. When the
 * ring holds enough for a batch of results, it runs the last fold and writes them.
 * Folds cover whole register tiles, and no result depends on what lies beyond a plane's own cells.
 */
<%namespace name="hints" file="/lib/hints.mako"/>\
<%namespace name="padding" file="/lib/padding.mako"/>\
<%namespace name="indices" file="/lib/cells.mako"/>\
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="copies" file="/filter/lib/copies.mako"/>\
<%namespace name="cells" file="/filter/lib/cells.mako"/>\
<%namespace name="tiles" file="/filter/lib/tiles.mako"/>\
<%namespace name="registers" file="/filter/lib/register_tiles.mako"/>\
<%! from clconv.families.filter.register_tiles import FoldRow %>\
${hints.declare()}
${padding.declare()}
${indices.declare()}
${worker.declare_draw()}
${worker.declare_record(FoldRow)}
${cells.declare(p)}
${tiles.declare(p, "Tiling")}
#define LANES ${p.lanes}
% if p.is_keyed:
/* OpenCL's own vectors end at 16 lanes. */
typedef value vec __attribute__((ext_vector_type(LANES)));
typedef vec ivec;
% else:
<% mask, limits = f"{p.value.mask}{p.lanes}", "DBL" if p.value.is_double else "FLT" %>\
typedef ${p.value.lane}${p.lanes} vec;
typedef ${p.value.mask} whole;
typedef ${mask} ivec;
/* A vector's bits as words of 32. */
typedef uint${p.lanes * p.value.words} uvec;
#define AS_UVEC as_uint${p.lanes * p.value.words}
#define LOW_WORDS(words) (as_${mask}(words)${" << 32" * p.value.is_double})
#define MAGNITUDE(v) as_${p.value.lane}${p.lanes}(as_${mask}(v) & (whole)${p.value.mask.upper()}_MAX)
#define EPSILON ${limits}_EPSILON
#define LEAST_NORMAL ${limits}_MIN
% endif
typedef struct __attribute__((packed, aligned(sizeof(value)))) { vec all; } unaligned_vec;
#define VEC_AT(pointer) (((GLOBAL_MEM unaligned_vec *)(pointer))->all)
INLINE bool any_lane(const ivec mask)
{
  union { ivec all; ga_ulong word[sizeof(ivec) / 8]; } lanes;
  lanes.all = mask;
  ga_ulong bits = 0;
#if !defined(__x86_64__) && !defined(__aarch64__)
  /* Oclgrind fails on the instruction that this loop would become. */
  ROLLED
#endif
  for (int i = 0; i < sizeof(ivec) / 8; i++) bits |= lanes.word[i];
  return bits != 0;
}

/* What is left to fetch of the next plane's source. Each register tile asks for a little of it, so
 * that memory works while the folds do. */
typedef struct { GLOBAL_MEM const char *at; index_t bytes; } Ahead;
INLINE void fetch_some(Ahead *ahead)
{
  enum { SOME = 6 * 64 };
  if (ahead->bytes <= 0) return;
  for (int i = 0; i < SOME; i += 64) PREFETCH(ahead->at + i);
  ahead->at += SOME, ahead->bytes -= SOME;
}

% if p.fold == "rank":
${registers.declare_select(p)}
% else:
${registers.declare_fold(p)}
% endif
% if p.fold in ("sum", "least"):
${registers.declare_scan(p)}
% endif
${copies.declare(p)}
${k.body_head}
{
  ${k.rebase}
  scratch += worker * tiling.room;
  GLOBAL_MEM index_t *reads = lists + worker * tiling.listed, *writes = reads + tiling.rows;
  GLOBAL_MEM index_t *edges = writes + tiling.rows, *lines = edges + tiling.edges;
  /* Lanes past a row's end are folded too, and stray bits could make that slow. */
  VECTORISE for (index_t i = 0; i < tiling.room; i++) scratch[i] = 0;
  const ImageAxis *first = &image.axes[0];

  for (index_t task; (task = draw(ticket, tasks, workers)) >= 0;) {
    index_t origin[AXES], extent[AXES];
    locate(task, &image, &tiling, origin, extent);
    index_t least = -1, most = -1;
    ROLLED for (index_t i = 0; i < tiling.rows; i++) {
      index_t read, written;
      locate_row(i, &image, &tiling, origin, extent, &read, &written);
      reads[i] = read, writes[i] = written;
      if (read >= 0) least = least < 0 ? read : MIN(least, read), most = MAX(most, read);
    }
    RowParts parts;
    divide_row(&image, origin, extent[ROW], &parts, edges);
    /* Only rows that lie close together are fetched as one stretch. */
    const index_t spanned = least >= 0 && most - least <= tiling.rows * tiling.pitch ? most - least + parts.count : 0;

    /* The ring's turn at the plane that is staged, and at the first one of the next batch. */
    index_t turn = 0, batch_turn = 0;
    for (index_t plane = 0, done = 0; done < extent[0]; plane++) {
      const index_t cell = padded_cell(origin[0] + plane - first->low, first->size, first->mode);
      stage_plane(scratch + turned(tiling.staged, turn, tiling.ring, tiling.end),
          (GLOBAL_MEM const source_cell *)source + MAX(cell, 0) * first->source_pitch, cell >= 0, reads, edges,
          &parts, &tiling, code_table);
      const index_t next = MAX(MIN(origin[0] + plane + 1 - first->low, first->size - 1), 0);
      Ahead ahead = {(GLOBAL_MEM const char *)((GLOBAL_MEM const source_cell *)source + next * first->source_pitch
          + least + parts.start), spanned * sizeof(source_cell)};
      const index_t ready = plane + 2 - first->taps - done;
      const bool is_due = ready == tiling.batch || done + ready == extent[0];
      GLOBAL_MEM const FoldRow *fold = (GLOBAL_MEM const FoldRow *)folds, *last = fold + tiling.folds - 1;
      for (; fold < last + is_due; fold++) {
        const index_t own_turn = fold == last ? batch_turn : turn;
        GLOBAL_MEM const index_t *listed = offsets + fold->first_offset, *runs = lengths + fold->first_run;
        VECTORISE for (index_t i = 0; i < fold->offsets; i++)
          lines[i] = turned(listed[i], own_turn, tiling.ring, tiling.end);
        GLOBAL_MEM value *to = scratch + turned(fold->to, turn, tiling.ring, tiling.end);
        for (index_t group = 0; group < fold->groups; group++) {
          const index_t at = group * fold->group_step;
<% arguments = "to + at, scratch + at, fold, lines, runs, weights + fold->first_weight, rank, &ahead" %>\
% if p.fold in ("sum", "least"):
          if (fold->scanned)
            scan_lines(${arguments});
          else
% endif
            fold_lines(${arguments});
        }
      }
      for (index_t i = 0; is_due && i < ready; i++, done++) {
        write_plane((GLOBAL_MEM target_cell *)target + (origin[0] + done) * first->target_pitch,
            scratch + last->to + i * last->line_step, writes, extent[ROW], &image, &tiling,
            scratch + tiling.transposed, code_table);
        batch_turn = next_turn(batch_turn, &tiling);
      }
      turn = next_turn(turn, &tiling);
    }
  }
}

${k.caller}
