/* c[i, j] = activation(alpha * (sum over k of a[i, k] * b[j, k]) + beta * c[i, j] + bias[j])
 * Each matrix is an index map, so this is gemm and every pass of a convolution. A cell of a
 * outside `bounds` is zero, or the cell that the padding mode makes it.
 * A group owns ROWS x COLUMNS results of one part of the sum. It multiplies DEPTH terms from one
 * stage of local memory while the next are on their way.
 */
## This is the main loop. The loaders fill a stage, the atom multiplies it, and `fragments` is the
## epilogue. An atom's template has four defs, each of which takes the Atom:
##   declare    What it needs outside the kernel.
##   start      Declares the sums of `item`, as zeros.
##   multiply   Adds a_stage[term * A_PITCH + row] * b_stage[term * B_PITCH + column] to each sum, for
##              every term below DEPTH. All items run it together.
##   owned      For the item's fragment `f`: declares its value `total`, and the `row` and `column` in
##              the tile of its first lane. In the fragment's direction, that is a multiple of its lanes.
<%namespace name="tile" file="/tiled/lib/tile.mako"/>\
<%namespace name="loader" file="/tiled/lib/loader.mako"/>\
<%namespace name="cursor" file="/tiled/lib/cursor.mako"/>\
<%namespace name="atom" file="/tiled/atoms/multiply_adds.mako"/>\
<%namespace name="fragments" file="/tiled/lib/fragments.mako"/>\
${tile.declare(p)}\
${loader.declare("a", p.a)}
${loader.declare("b", p.b)}
enum { A_PITCH = ${p.a.pitch}, B_PITCH = ${p.b.pitch}, STAGE = DEPTH * (A_PITCH + B_PITCH) };
${atom.declare(p.atom)}\

${k.head}
{
  ${k.rebase}
  /* Declared as the loaders' widest vectors, to align them. */
  LOCAL_MEM ${p.atom.real.lane}4 stages[2 * STAGE / 4];
${tile.choose()}\
% if p.marked:

  /* Only a group with a marked row is wanted, and most have none. */
  LOCAL_MEM int is_wanted;
  marks += inner * to.rows.total + first_row;
  if (item == 0) is_wanted = 0;
  local_barrier();
  for (int i = item; i < MIN(ROWS, to.rows.total - first_row); i += ITEMS)
    if (marks[i]) atom_xchg_il(&is_wanted, 1);
  local_barrier();
  if (!is_wanted) return;
% endif

${tile.find_places(p)}\
${loader.start("a", p.a, "row_places")}
${loader.start("b", p.b, "column_places")}
${atom.start(p.atom)}\

  index_t left = MIN(grid.run, a_map.columns.total - begin);
  {
${loader.fetch("a", p.a)}${loader.fetch("b", p.b)}\
  }
  int stage = 0;
  do {
    LOCAL_MEM_ARG real *a_stage = (LOCAL_MEM_ARG real *)stages + stage;
    LOCAL_MEM_ARG real *b_stage = a_stage + DEPTH * A_PITCH;
${loader.stash("a", p.a)}${loader.stash("b", p.b)}
    left -= DEPTH;
${cursor.advance("a", p.a.digits)}${cursor.advance("b", p.b.digits)}
${loader.fetch("a", p.a)}${loader.fetch("b", p.b)}
    /* One barrier is enough: the other stage was last read before the previous one. */
    local_barrier();
${atom.multiply(p.atom)}\
    stage = STAGE - stage;
  } while (left > 0);

${fragments.store(p.atom, p.types, capture(atom.owned, p.atom))}\
}
