## A group's tile of a product: which it is, and where its rows and columns lie. `p` is a ProductParams.
<%namespace name="storage" file="/lib/storage.mako"/>
<%namespace name="walks" file="/tiled/lib/walks.mako"/>
<%namespace name="results" file="/tiled/lib/results.mako"/>

<%def name="declare(p)">\
<% tile = p.atom.tile %>\
${storage.declare_real(p.types.dtype)}\
typedef ${p.atom.real.lane}${p.atom.lanes} fragment;
${walks.declare()}
${walks.declare_bounds()}
enum { ITEMS = ${tile.items}, ROWS = ${tile.rows}, COLUMNS = ${tile.columns}, DEPTH = ${tile.depth} };
/* Pitches may be negative, so -1 is an offset like any other. */
#define NONE (sizeof(index_t) == 4 ? INT_MIN : LONG_MIN)
</%def>

## Declares the tables, the tile's `first_row` and `first_column`, and the term at which it is to `begin`.
<%def name="choose()">\
  LOCAL_MEM Place row_places[ROWS], column_places[COLUMNS];
  /* Of the results; NONE past the end. They wait here, to keep registers free in the loop. */
  LOCAL_MEM index_t row_offsets[ROWS], column_offsets[COLUMNS];
  LOCAL_MEM real shifts[COLUMNS];
  const Place nowhere = {0, 0};
  const unsigned item = LID_0;
  index_t outer = GID_0;
  const index_t first_column = take(&outer, grid.column_tiles) * COLUMNS;
  const index_t first_row = take(&outer, grid.row_tiles) * ROWS;
  const index_t part = take(&outer, grid.parts), inner = take(&outer, grid.inner_batch);
  const index_t begin = part * grid.run;
</%def>

## Fills the tables.
<%def name="find_places(p)">\
  /* All division is done here, once a row. A row past the end reads the first, and is not stored. */
  for (int i = item; i < ROWS; i += ITEMS) {
    const index_t row = first_row + i < a_map.rows.total ? first_row + i : 0;
    row_places[i] = locate(MATRIX_START(a_map, outer, inner), a_map.rows, row);
% if p.padded_rows:
    index_t runs = row;
    const index_t within = take(&runs, row_runs.padded), result_row = runs * row_runs.kept + within;
    const bool is_kept = first_row + i < a_map.rows.total && within < row_runs.kept;
% else:
    const index_t result_row = row;
    const bool is_kept = first_row + i < to.rows.total;
% endif
    const index_t offset = locate(MATRIX_START(to, outer, inner), to.rows, result_row).offset;
    row_offsets[i] = is_kept ? offset + part * grid.part_pitch : NONE;
  }
  for (int j = item; j < COLUMNS; j += ITEMS) {
    const index_t column = first_column + j < b_map.rows.total ? first_column + j : 0;
    column_places[j] = shifted(MATRIX_START(b_map, outer, inner), column * b_map.rows.digits[0].pitch);
% if p.plain_columns:
    const Place place = stepped(nowhere, to.columns.digits[0], column < to.columns.total ? column : 0);
% else:
    const Place place = locate(nowhere, to.columns, column);
% endif
    column_offsets[j] = first_column + j < to.columns.total ? place.offset : NONE;
    shifts[j] = ${results.bias_of(p.types, "inner * bias_pitch + place.code")};
  }
  local_barrier();
</%def>
