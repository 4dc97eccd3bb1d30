/* A stencil, as the folds of planes that clconv/families/filter/planes.py describes. One group owns a tile.
 * It stages a plane of it in local memory, padded and converted, and runs the folds within that plane.
 * Once the ring is full, it also runs the last fold and writes a plane of results.
 */
<%namespace name="hints" file="/lib/hints.mako"/>\
<%namespace name="padding" file="/lib/padding.mako"/>\
<%namespace name="indices" file="/lib/cells.mako"/>\
<%namespace name="worker" file="/vector/lib/worker.mako"/>\
<%namespace name="cells" file="/filter/lib/cells.mako"/>\
<%namespace name="folding" file="/filter/lib/folds.mako"/>\
<%namespace name="tiles" file="/filter/lib/tiles.mako"/>\
<%! from clconv.families.filter.tiled import CELLS, LISTED, TiledFold %>\
<% own = range(1 if p.network else CELLS) %>\
${hints.declare()}
${padding.declare()}
${indices.declare()}
${worker.declare_record(TiledFold)}
${cells.declare(p)}
${tiles.declare(p, "TiledTiling")}
/* An item's share of a plane's first `cells`. It counts rows and columns, so as not to divide. */
#define EACH_CELL(cells) for (int i = item, row = first_row, column = first_column; i < (cells); ${"\\"}
    i += items, row += row_step + (column + column_step >= columns), ${"\\"}
    column += column_step - (column + column_step >= columns ? columns : 0))
#define LINE(tap) (planes + (int)turned(offsets[fold.first_tap + (tap)], own_turn, tiling.ring, tiling.end))

${k.head}
{
  ${k.rebase}
  LOCAL_MEM value planes[${p.room}];
  LOCAL_MEM index_t reads[${LISTED}];
  LOCAL_MEM_ARG index_t *writes = reads + tiling.rows, *column_reads = writes + tiling.rows;
  const Codes codes = CODES(code_table);
  const int item = LID_0, items = LDIM_0, columns = tiling.columns;
  index_t first_row = item, row_step = items, origin[AXES], extent[AXES];
  const int first_column = take(&first_row, columns), column_step = take(&row_step, columns);

  locate(GID_0, &image, &tiling, origin, extent);
  for (int i = item; i < tiling.rows; i += items) {
    index_t read, written;
    locate_row(i, &image, &tiling, origin, extent, &read, &written);
    reads[i] = read, writes[i] = written;
  }
  for (int i = item; i < columns; i += items) column_reads[i] = locate_column(i, &image, origin);
  local_barrier();

  const ImageAxis first = image.axes[0];
  const index_t step = image.axes[ROW].target_pitch;
  index_t turn = 0;
  for (index_t plane = 0; plane < extent[0] + first.taps - 1; plane++) {
    const index_t cell = padded_cell(origin[0] + plane - first.low, first.size, first.mode);
    GLOBAL_MEM const source_cell *from = (GLOBAL_MEM const source_cell *)source + MAX(cell, 0) * first.source_pitch;
    LOCAL_MEM_ARG value *staged = planes + turned(tiling.staged, turn, tiling.ring, tiling.end);
    EACH_CELL(tiling.rows * columns) {
      const index_t down = reads[row], across = column_reads[column];
      staged[i] = (cell | down | across) < 0 ? outside(&codes) : value_of(from[down + across], &codes);
    }
    local_barrier();

    /* The ring's oldest plane lies in the slot that is filled next. */
    const index_t oldest = next_turn(turn, &tiling);
    const index_t done = plane - (first.taps - 1);
    for (int number = 0; number < tiling.folds - (done < 0); number++) {
      const TiledFold fold = ((GLOBAL_MEM const TiledFold *)folds)[number];
      const index_t own_turn = number == tiling.folds - 1 ? oldest : turn, taps = fold.taps;
      LOCAL_MEM_ARG value *to = planes + turned(fold.to, turn, tiling.ring, tiling.end);
      for (int at = item; at < fold.cells; at += ${len(own)} * items) {
% for i in own:
        const int at${i} = at + ${i} * items < fold.cells ? at + ${i} * items : at;
% endfor
% if p.fold == "rank":
${folding.select(p, "value", len(own), lambda tap, i: f"LINE({tap})[at{i}]", str)}\
% else:
% for i in own:
        value chosen${i} = ${folding.nothing(p)};
% if p.fold == "sum":
        const value first${i} = fold.smooths ? LINE(0)[at${i}] : 0;
        bool is_flat${i} = fold.smooths;
% endif
% endfor
        for (index_t tap = 0; tap < taps; tap++) {
          LOCAL_MEM_ARG const value *line = LINE(tap);
          const value weight = weights[fold.first_tap + tap];
% for i in own:
          ${folding.take(p, "value", f"chosen{i}", f"line[at{i}]", "weight")}
% if p.fold == "sum":
          is_flat${i} &= line[at${i}] == first${i};
% endif
% endfor
        }
% endif
% for i in own:
        to[at${i}] = ${f"is_flat{i} ? first{i} : " * (p.fold == "sum")}chosen${i};
% endfor
      }
      local_barrier();
    }

    const TiledFold last = ((GLOBAL_MEM const TiledFold *)folds)[tiling.folds - 1];
    GLOBAL_MEM target_cell *results = (GLOBAL_MEM target_cell *)target;
    results += (origin[0] + MAX(done, 0)) * first.target_pitch;
    EACH_CELL(done < 0 ? 0 : last.cells) {
      if (writes[row] < 0 || column >= extent[ROW] * image.inner) continue;
      index_t across = column;
      if (step != image.inner || image.inner_pitch != 1) {
        const index_t within = take(&across, image.inner);
        across = across * step + within * image.inner_pitch;
      }
      results[writes[row] + across] = cell_of(planes[last.to + i], &codes);
    }
    turn = oldest;
  }
}
