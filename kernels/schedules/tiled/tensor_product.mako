/* c[i, j] = activation(alpha * (sum over k of a[i, k] * b[j, k]) + beta * c[i, j] + bias[j])
 * on tensor cores, with float32 sums. Each matrix is an index map, whose elements come in aligned chunks
 * of 16 bytes. A cell of a outside `bounds` is zero.
 * A group owns ROWS x COLUMNS results of one part of the sum. It multiplies DEPTH terms from one
 * stage of local memory while the copies to the other stages are on their way.
 */
<%namespace name="tile" file="/tiled/lib/tile.mako"/>\
<%namespace name="copier" file="/tiled/lib/copier.mako"/>\
<%namespace name="atom" file="/tiled/atoms/tensor_cores.mako"/>\
<%namespace name="fragments" file="/tiled/lib/fragments.mako"/>\
<%def name="fill(stage)">\
${copier.copy("a", p.a, stage)}\
${copier.copy("b", p.b, f"{stage} + A_PANEL")}\
    GA_CP_ASYNC_COMMIT();
</%def>\
${tile.declare(p)}\
/* Panels and stages are counted in chunks. */
enum { STAGES = ${p.atom.stages}, A_PANEL = 4 * ROWS, STAGE = 4 * (ROWS + COLUMNS), BAND_PITCH = ${p.atom.band_pitch} };
${copier.declare(p.a.dtype)}
${atom.declare(p)}
${k.head}
{
  ${k.rebase}
  LOCAL_MEM uint4 stages[STAGES * STAGE] __attribute__((aligned(128)));
  GA_WARP_STATE(ITEMS);
${tile.choose()}\

${tile.find_places(p)}\
${copier.start("a", p.a, "row_places")}
${copier.start("b", p.b, "column_places")}
${atom.start()}\

  UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
${fill("stages + stage * STAGE")}\
  }
  index_t left = MIN(grid.run, a_map.columns.total - begin);
  unsigned oldest = 0, spent = (STAGES - 1) * STAGE;
  ROLLED do {
    /* An item waits for its own copies to the oldest stage, and the barrier for the others'. It also ends
     * the reading of the spent stage. */
    GA_CP_ASYNC_WAIT(STAGES - 2);
    local_barrier();
${fill("stages + spent")}\
${atom.multiply(p, "stages + oldest", "stages + oldest + A_PANEL")}\
    spent = oldest;
    oldest = oldest == (STAGES - 1) * STAGE ? 0 : oldest + STAGE;
    left -= DEPTH;
  } while (left > 0);

  /* The zeros past the last term must land before the stages are put to another use. */
  GA_CP_ASYNC_WAIT(0);
  LOCAL_MEM_ARG float *band_cells = (LOCAL_MEM_ARG float *)stages;
  UNROLL for (int band = 0; band < ${atom.bands(p.atom)}; band++) {
    local_barrier();
${atom.lay_out_band(p.atom)}\
    local_barrier();
${fragments.store(p.atom, p.types, capture(atom.owned, p.atom), "ROLLED")}\
  }
}
