## Winograd's transforms of one tile, for LINE channels at once. A transform is a pass per axis,
## and a pass picks its matrix at run time, so one build serves every tile of a window.
<%namespace name="phases" file="/conv/winograd/vector/lib/phases.mako"/>

<%def name="declare(p)">\
#define LINE ${p.line}
#define AS_VEC as_${p.real.lane}${p.lanes}
#define AS_IVEC as_${p.real.mask}${p.lanes}
${phases.declare()}
/* On each of `short_axes` the tile lacks its last point, and its last cell or tap. Without a branch:
 * a missing input reads the first one and is masked, and the first output overwrites a missing one. */
OUT_OF_LINE void run_pass(GLOBAL_MEM real *to, GLOBAL_MEM const real *from, const AxisPass *pass,
    const index_t short_axes)
{
  const index_t in = pass->source.along, out = pass->target.along;
  const index_t outer = pass->outer - !!(short_axes & pass->bits.outer);
  const index_t inner = pass->inner - !!(short_axes & pass->bits.inner);
  const index_t last_in = short_axes & pass->bits.inputs ? 0 : pass->source.last;
  const index_t last_out = short_axes & pass->bits.outputs ? 0 : pass->target.last;
  const ivec kept = SPREAD(short_axes & pass->bits.inputs ? 0 : -1);
  const index_t from_inner = pass->source.inner, to_inner = pass->target.inner;
  switch (pass->matrix) {
% for index, (matrix, (_, role)) in enumerate(zip(p.matrices, p.keys)):
<%
    last = "VEC_AT(source + last_in + l)"
    # In the other roles, only the last output has the last input in it.
    if role in ("filter", "result"):
        last = f"AS_VEC(AS_IVEC({last}) & kept)"
%>\
  case ${index}: /* ${matrix.name} */
    ROLLED for (index_t i = 0; i < outer; i++) {
      GLOBAL_MEM const real *source = from + i * pass->source.outer;
      GLOBAL_MEM real *target = to + i * pass->target.outer;
      ROLLED for (index_t j = 0; j < inner; j++, source += from_inner, target += to_inner) {
        UNROLL_TWICE for (int l = 0; l < LINE; l += LANES) {
% for j in range(matrix.inputs - 1):
          const vec v${j} = VEC_AT(source + ${j} * in + l);
% endfor
          const vec v${matrix.inputs - 1} = ${last};
% for name, value in matrix.shared:
          const vec ${name} = ${value};
% endfor
          VEC_AT(target + last_out + l) = ${matrix.outputs[-1]};
% for i, value in enumerate(matrix.outputs[:-1]):
          VEC_AT(target + ${i} * out + l) = ${value};
% endfor
        }
      }
    }
    break;
% endfor
  }
}

/* The passes between the first and the last run in place in `temp`. */
INLINE void transform(GLOBAL_MEM real *to, GLOBAL_MEM const real *from, GLOBAL_MEM real *temp,
    const Transform *how, const index_t short_axes)
{
  ROLLED for (index_t i = 0; i < how->length; i++)
    run_pass(i == how->length - 1 ? to : temp, i ? temp : from, &how->passes[i], short_axes);
}
</%def>

## Needs the staging functions and, if `guarded`, the guard's note_magnitudes.
<%def name="declare_images(p, guarded=False)">\
/* The offset, in a staged box, of each tile that has an output inside `extent`; returns their
 * number. Under dilation, neighbouring tiles interleave. */
OUT_OF_LINE index_t list_tiles(GLOBAL_MEM index_t *list, const TileShape *tiling, const index_t *extent,
    const index_t *pitch)
{
  index_t count = 0;
  ROLLED for (index_t n = 0; n < extent[0]; n++)
% for axis in range(3):
  ROLLED for (index_t run${axis} = 0; run${axis} < extent[${axis + 1}];
      run${axis} += tiling->outputs[${axis}] * tiling->dilation[${axis}])
  ROLLED for (index_t at${axis} = run${axis};
      at${axis} < MIN(extent[${axis + 1}], run${axis} + tiling->dilation[${axis}]); at${axis}++)
% endfor
    list[count++] = n * pitch[0] + at0 * pitch[1] + at1 * pitch[2] + at2 * pitch[3];
  return count;
}

/* A box of one group of an operand. */
typedef struct {
  GLOBAL_MEM const ${c_type(p.dtype)} *from;
  const Tensor *tensor;
  const Images *how;
  /* The slots of each phase, the short axes of each line of split channels, and the listed tiles. */
  GLOBAL_MEM const index_t *slots, *short_axes, *list;
  const index_t *origin;
  index_t images, tiles;
  /* Null, or for each phase and axis, the slots of the whole image that some window reads. */
  GLOBAL_MEM const index_t *read_slots;
} SourceBox;

INLINE void stage_segment(GLOBAL_MEM real *staged, const SourceBox *box, const Segment segment)
{
  stage(staged, box->from + segment.first * box->tensor->channel_pitch, box->tensor, &box->how->staging,
      box->slots + segment.phase * box->how->phase_slots, box->origin, box->images, segment.count);
}

% if not guarded:
/* A stride may leave an image's last cells unread. A NaN there must not enter the tile. */
OUT_OF_LINE void clear_unread(GLOBAL_MEM real *staged, const SourceBox *box, const Segment segment)
{
  const Staging *staging = &box->how->staging;
  GLOBAL_MEM const index_t *read = box->read_slots + 3 * segment.phase;
  const index_t planes = read[0] - box->origin[1], rows = read[1] - box->origin[2], cells = read[2] - box->origin[3];
  ROLLED for (index_t n = 0; n < box->images; n++)
  ROLLED for (index_t i = 0; i < staging->planes; i++)
  ROLLED for (index_t j = 0; j < staging->rows; j++) {
    GLOBAL_MEM real *row = staged + n * staging->pitch[0] + i * staging->pitch[1] + j * staging->pitch[2];
    const index_t kept = i < planes && j < rows ? cells : 0;
    ROLLED for (index_t at = kept * staging->pitch[3]; at < staging->pitch[2]; at += staging->pitch[3])
      zero(row + at, segment.count);
  }
}

% endif
/* points[e][tile][c] = the transform of each listed tile of `channels` split channels from `first` on. */
OUT_OF_LINE void transform_images(GLOBAL_MEM real *points, GLOBAL_MEM real *staged, GLOBAL_MEM real *temp,
    const SourceBox *box, const index_t first, const index_t channels\
${", GLOBAL_MEM real *magnitudes, GLOBAL_MEM real *spare" * guarded})
{
  const Images *how = box->how;
  for (index_t done = 0; done < channels; done += how->chunk) {
    const index_t chunk = MIN(how->chunk, channels - done);
    for (index_t c = 0; c < chunk;) {
      const Segment segment = segment_at(first + done + c, chunk - c, how->channels);
      stage_segment(staged + c, box, segment);
% if guarded:
      const index_t *pitch = how->staging.pitch;
      note_magnitudes(magnitudes, spare, staged + c, pitch[3], box->images * how->image_cells, segment);
% else:
      if (box->read_slots) clear_unread(staged + c, box, segment);
% endif
      c += segment.count;
    }
    GLOBAL_MEM const index_t *short_axes = box->short_axes + (first + done) / LINE;
    ROLLED for (index_t tile = 0; tile < box->tiles; tile++)
      ROLLED for (index_t line = 0; line * LINE < chunk; line++)
        transform(points + tile * how->tile_pitch + done + line * LINE, staged + box->list[tile] + line * LINE, temp,
            &how->transform, short_axes[line]);
  }
}
</%def>

## Declares `name`, which copies between a group's w and weights[c][tap][PANEL], for `depth` split
## channels from `c` on and `width` split filters from `f` on, with the functions `copy`. Taps take
## their places in the window or, if `packed`, follow each other as the table lists them.
<%def name="declare_weight_copy(name, copy, w_type, reads)">\
<%
    def block(weights, w, count, weights_pitch, w_pitch, width="width"):
        sides = [(weights, weights_pitch, "1"), (w, w_pitch, "filters->width_pitch")]
        (to, to_row, to_column), (source, from_row, from_column) = sides if reads else sides[::-1]
        return f"{copy}_block({to}, {source}, {count}, {to_row}, {from_row}, {width}, {to_column}, {from_column})"
%>\
INLINE void ${name}(GLOBAL_MEM real *weights, GLOBAL_MEM ${w_type} *w, const Filters *filters,
    const Weights *how, const Phases *phases, const index_t c, const index_t depth, const index_t f,
    const index_t width, const bool packed)
{
  GLOBAL_MEM ${w_type} *first = w + c * filters->depth_pitch + f * filters->width_pitch;
  if (how->as_stored && filters->depth_pitch == how->taps * how->tap_pitch) {
    ${block("weights", "first", "depth * how->taps", "PANEL", "how->tap_pitch")};
  } else if (how->as_stored) {
    const bool by_taps = filters->depth_pitch == 1;
    const index_t pitches[2] = {how->taps * PANEL, PANEL}, w_pitches[2] = {filters->depth_pitch, how->tap_pitch};
    ROLLED for (index_t i = 0; i < (by_taps ? how->taps : depth); i++)
      ${block("weights + i * pitches[by_taps]", "first + i * w_pitches[by_taps]", "by_taps ? depth : how->taps",
              "pitches[!by_taps]", "w_pitches[!by_taps]")};
  } else {
    Segment channels, own;
    ROLLED for (index_t i = 0; i < depth; i += channels.count) {
      channels = segment_at(c + i, depth - i, filters->depth);
      ROLLED for (index_t j = 0; j < width; j += own.count) {
        own = segment_at(f + j, width - j, filters->width);
        const Interval taps = phases->phase_taps[channels.phase + own.phase];
        const index_t pitch = (packed ? taps.end - taps.first : how->taps) * PANEL;
        first = w + channels.first * filters->depth_pitch + own.first * filters->width_pitch;
        ROLLED for (index_t t = taps.first; t < taps.end; t++) {
          const index_t at = i * pitch + (packed ? t - taps.first : phases->taps[t].in_window) * PANEL + j;
          ${block("weights + at", "first + phases->taps[t].in_w", "channels.count", "pitch", "filters->depth_pitch",
                  "own.count")};
        }
      }
    }
  }
}
</%def>

## Needs PANEL and the "read" copies.
<%def name="declare_filters(p)">\
${declare_weight_copy("read_weights", "read", "const " + c_type(p.dtype), True)}
/* As read_weights, from lane `lane` of the panel on, with zeros wherever there is no weight. */
OUT_OF_LINE void pack_weights(GLOBAL_MEM real *weights, GLOBAL_MEM const ${c_type(p.dtype)} *w,
    const Filters *filters, const Weights *how, const Phases *phases, const index_t c, const index_t depth,
    const index_t f, const index_t width, const index_t lane, const bool packed)
{
  if (width < PANEL || !how->as_stored) zero(weights, depth * how->taps * PANEL);
  read_weights(weights + lane, w, filters, how, phases, c, depth, f, width, packed);
}

/* points[e][panel][c][f] = the transform of `depth` split channels from `c` on, of `width` split
 * filters from `f` on. */
OUT_OF_LINE void transform_filters(GLOBAL_MEM real *points, GLOBAL_MEM real *weights, GLOBAL_MEM real *temp,
    GLOBAL_MEM const ${c_type(p.dtype)} *w, const Filters *filters, const Weights *how, const Phases *phases,
    const index_t c, const index_t depth, const index_t f, const index_t width)
{
  ROLLED for (index_t j = 0; j < width; j += PANEL, points += how->panel_pitch) {
    ROLLED for (index_t first = 0; first < depth; first += how->chunk) {
      const index_t chunk = MIN(how->chunk, depth - first);
      pack_weights(weights, w, filters, how, phases, c + first, chunk, f + j, MIN(PANEL, width - j), 0, false);
      const index_t short_axes = phases->short_channels[(c + first) / LINE] | phases->short_filters[(f + j) / LINE];
      ROLLED for (index_t i = 0; i < chunk; i++)
        ROLLED for (index_t l = 0; l < PANEL; l += LINE)
          transform(points + (first + i) * PANEL + l, weights + (i * how->taps + how->first_tap) * PANEL + l,
              temp, &how->transform, short_axes);
    }
  }
}
</%def>
