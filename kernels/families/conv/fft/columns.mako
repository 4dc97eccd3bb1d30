/* The transform of spectra along one of their two outer axes, forward or inverse, in place.
 * The outermost pass forward reads blocks of `source` instead: point j of n is (cell j + i cell j + n)
 * times twists[j]. The outermost pass back undoes that, and gives each cell to the epilogue.
 * If the rows are parts of one line, that pass and the rows' are the halves of one transform, with
 * `turns` between them. One task is a few neighbouring columns.
 */
<%namespace name="fft" file="/conv/fft/lib/stages.mako"/>\
<%namespace name="vectors" file="/lib/vectors.mako"/>\
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="padding" file="/lib/padding.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
<%namespace name="by_vectors" file="/vector/lib/by_vectors.mako"/>\
${fft.declare(p)}
${padding.declare()}
${vectors.declare_load("cells", p.dtype, p.lanes)}\
${vectors.declare_store("cells", p.target_dtype, p.lanes)}\
${by_vectors.declare(p.lanes)}\

/* The cell at a place of the block that starts at `origin`, or -1 if there is none. */
INLINE index_t cell_at(const BlockAxis *axis, const index_t origin, index_t place)
{
  if (place >= axis->places || (axis->spacing > 1 && take(&place, axis->spacing))) return -1;
  return padded_cell(origin + place, axis->size, axis->mode);
}

/* A row of a block: where it lies in the array, and the place of its first column. */
typedef struct { index_t offset, place; bool is_there; } Row;

INLINE void locate_row(const Blocked *blocked, const index_t *origin, const index_t j, const index_t other,
    const index_t row_length, Row *row)
{
  const index_t first_axis = blocked->first_axis;
  const index_t plane = cell_at(&blocked->axes[0], origin[0], first_axis == 0 ? j : 0);
  const index_t line = cell_at(&blocked->axes[1], origin[1], first_axis == 1 ? j : other);
  row->offset = plane * blocked->axes[0].pitch + line * blocked->axes[1].pitch;
  row->place = first_axis == 2 ? j * row_length : 0;
  row->is_there = (plane | line) >= 0;
}

/* Of the vector from `place` on: the lanes that lie in the array, if they are neighbours there. */
typedef struct { bool is_run; int begin, end; } Run;

INLINE Run run_at(const BlockAxis *axis, const index_t origin, const index_t place)
{
  const index_t first = origin + place, end = MIN(axis->places - place, axis->size - first);
  return (Run){axis->pitch == 1 && axis->spacing == 1, MIN(MAX(-first, 0), LANES), MAX(MIN(end, LANES), 0)};
}

INLINE vec read_cells(GLOBAL_MEM const ${p.dtype.stored} *source, const BlockAxis *axis, const index_t origin,
    const Row *row, const index_t column, const real outside)
{
  const index_t place = row->place + column, first = row->offset + origin + place;
  if (!row->is_there || place >= axis->places) return outside;
  const Run run = run_at(axis, origin, place);
  if (run.is_run && run.end - run.begin == LANES) return load_cells(source + first);
  vec_lanes cells;
  if (run.is_run && axis->mode == PAD_ZEROS) {
    BY_VECTORS for (index_t l = 0; l < LANES; l++)
      cells.lane[l] = l >= run.begin && l < run.end ? ${storage.load(p.dtype, "source", "first + l")} : outside;
    return cells.all;
  }
  ROLLED for (int l = 0; l < LANES; l++) {
    const index_t cell = cell_at(axis, origin, place + l);
    cells.lane[l] = cell < 0 ? outside : ${storage.load(p.dtype, "source", "row->offset + cell * axis->pitch")};
  }
  return cells.all;
}

<%call expr="fft.kernel(p)">
    const index_t first = take(&task, (lines.columns + lines.across - 1) / lines.across) * lines.across;
    const index_t across = MIN(lines.across, lines.columns - first), other = take(&task, lines.others);
    GLOBAL_MEM vec *points_at = (GLOBAL_MEM vec *)spectra + task * lines.spectrum_pitch + other * lines.other_pitch;
    points_at += 2 * first;
    GLOBAL_MEM const vec *turns_at = (GLOBAL_MEM const vec *)turns + 2 * first;
    const index_t length = lines.length, turns_pitch = 2 * lines.row_length / LANES;

    index_t item = blocked.first + task, origin[3];
    const index_t inner = take(&item, blocked.digits[2].size), middle = take(&item, blocked.digits[1].size);
% for axis in (2, 1, 0):
    origin[${axis}] = blocked.axes[${axis}].start
        + take(&item, blocked.axes[${axis}].blocks) * blocked.axes[${axis}].step;
% endfor
    const index_t corner =
        item * blocked.digits[0].pitch + middle * blocked.digits[1].pitch + inner * blocked.digits[2].pitch;
    const BlockAxis *last = &blocked.axes[2];
    /* A processor does not foresee such long steps, so each point asks for the one some rows on. */
    enum { AHEAD = 4 };
    const index_t row_step = lines.is_line ? lines.row_length : blocked.axes[blocked.first_axis].pitch;
    const index_t ahead = corner + origin[2] + (first + 1) * LANES - 1 + AHEAD * row_step;
<%def name="halves()">\
      Row rows[2];
      locate_row(&blocked, origin, j, other, lines.row_length, &rows[0]);
      locate_row(&blocked, origin, j + length, other, lines.row_length, &rows[1]);
      const real re = RE(twists, j), im = IM(twists, j);
</%def>\
<%def name="fetch(array)">\
for (const Row *row = rows; row < rows + 2; row++)
          if (row->is_there) PREFETCH(${array} + ahead + row->offset + row->place + i * LANES);\
</%def>\
<% digits = (("j", "length"), ("i", "across")) %>\

    if (lines.is_outermost && !lines.is_inverse) <%call expr="fft.each(p, *digits)">
<%def name="outer()">${halves()}</%def>\
        ${fetch("source")}
        vec x = read_cells(source + corner, last, origin[2], &rows[0], (first + i) * LANES, outside);
        vec y = read_cells(source + corner, last, origin[2], &rows[1], (first + i) * LANES, outside);
        TURN(x, y, re, im)
        RE(held, j * across + i) = x, IM(held, j * across + i) = y;
</%call> else <%call expr="fft.each(p, *digits)">
        PREFETCH(&RE(points_at + (j + AHEAD) * lines.pitch, i));
        PREFETCH(&IM(points_at + (j + AHEAD) * lines.pitch, i));
        vec x = RE(points_at + j * lines.pitch, i), y = IM(points_at + j * lines.pitch, i);
        if (lines.is_line) TURN(x, y, RE(turns_at + j * turns_pitch, i), -IM(turns_at + j * turns_pitch, i))
        RE(held, j * across + i) = x, IM(held, j * across + i) = y;
</%call>
    SYNC;

    if (lines.is_inverse)
      inverse(held, length * across, across, stage_table, lines.stages, roots);
    else
      forward(held, length * across, across, stage_table, lines.stages, roots);

    const real offset = ${epilogue.bias(p.dtype, "middle * blocked.digits[2].size + inner")};
    if (lines.is_outermost && lines.is_inverse) <%call expr="fft.each(p, *digits)">
<%def name="outer()">${halves()}</%def>\
        vec x = RE(held, j * across + i), y = IM(held, j * across + i);
        TURN(x, y, re, -im)
        ${fetch("target")}
% for half, value in enumerate("xy"):
        if (rows[${half}].is_there) {
          const index_t place = rows[${half}].place + (first + i) * LANES, row = corner + rows[${half}].offset;
          const Run run = run_at(last, origin[2], place);
          vec_lanes sums;
          sums.all = ${value};
          if (run.is_run && beta == 0) {
            const index_t at = row + origin[2] + place;
            ${epilogue.finished("sums.all", "offset", "0", kind="vec")}
            sums.all = result;
            if (run.end == LANES)
              store_cells(target + at, result);
            else
              BY_VECTORS for (index_t l = 0; l < LANES; l++)
                if (l < run.end) ${storage.store(p.target_dtype, "target", "at + l", "sums.lane[l]")};
          } else {
            ROLLED for (int l = 0; l < LANES && place + l < last->places; l++) {
              const index_t cell = cell_at(last, origin[2], place + l), index = row + cell * last->pitch;
              if (cell < 0) continue;
              ${epilogue.store(p.target_dtype, "target", "index", "sums.lane[l]", "offset")}
            }
          }
        }
% endfor
</%call> else <%call expr="fft.each(p, *digits)">
        vec x = RE(held, j * across + i), y = IM(held, j * across + i);
        if (lines.is_line) TURN(x, y, RE(turns_at + j * turns_pitch, i), IM(turns_at + j * turns_pitch, i))
        RE(points_at + j * lines.pitch, i) = x, IM(points_at + j * lines.pitch, i) = y;
</%call>
</%call>
