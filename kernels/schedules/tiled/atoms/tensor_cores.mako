## The atom TensorCores of schedules/tiled/tensor_cores.py.
## The warps stand DOWN x ACROSS on the tile. Each owns BLOCKS_DOWN x BLOCKS_ACROSS neighbouring blocks of
## 16 x 16 results. A block takes two mma for each half of a step's terms.

<%def name="declare(p)">\
enum {
  BLOCKS_DOWN = ${p.atom.tile.own_rows // 2}, BLOCKS_ACROSS = ${p.atom.tile.own_columns // 4},
  DOWN = ROWS / 16 / BLOCKS_DOWN, ACROSS = COLUMNS / 16 / BLOCKS_ACROSS
};
#define WARP_ROW(item) ((item) / 32 % DOWN * 16 * BLOCKS_DOWN)
#define WARP_COLUMN(item) ((item) / 32 / DOWN * 16 * BLOCKS_ACROSS)
## A factor is four registers, each for 8 rows and a chunk's terms. In `a` they go down first, and in `b` along.
${declare_factor("a", p.a, "WARP_ROW", "r % 2", "r / 2")}
${declare_factor("b", p.b, "WARP_COLUMN", "r / 2", "r % 2")}
</%def>

## <x>_byte: where in its panel an item reads, for register `r` of block `i` in half `h` of a step.
## ldmatrix reads all four registers at once, and lane l then gives a row of register l / 8.
<%def name="declare_factor(x, copier, first_row, lower, later)">\
INLINE unsigned ${x}_byte(const unsigned item, const int i, const int h, const unsigned r)
{
  const unsigned first = ${first_row}(item), lower = ${lower}, later = ${later};
% if not copier.along_rows:
  return 16 * (swizzled(first + 8 * lower + item % 8, 2 * h + later) + 64 * i);
% elif copier.is_read_in_words:
  const unsigned g = item / 4 % 8, t = item % 4;
  return 16 * (swizzled(first + 4 * later + t, 2 * lower + g / 4) + 64 * i + 32 * h) + 4 * (g % 4);
% else:
  return 16 * (swizzled(first + 8 * later + item % 8, 2 * (i % 2) + lower) + 128 * (i / 2) + 64 * h);
% endif
}\
</%def>

<%def name="start()">\
  float sums[BLOCKS_DOWN][2 * BLOCKS_ACROSS][4];
  UNROLL for (int i = 0; i < BLOCKS_DOWN; i++)
    UNROLL for (int j = 0; j < 2 * BLOCKS_ACROSS; j++)
      UNROLL for (int e = 0; e < 4; e++) sums[i][j][e] = 0;
</%def>

## Adds the product of two panels to the sums.
<%def name="multiply(p, a_panel, b_panel)">\
    UNROLL for (int h = 0; h < 2; h++) {
${read_factors("a", p.a, "BLOCKS_DOWN", a_panel, p.atom.rounds)}\
${read_factors("b", p.b, "BLOCKS_ACROSS", b_panel, p.atom.rounds)}\
      UNROLL for (int n = 0; n < BLOCKS_DOWN * 2 * BLOCKS_ACROSS; n++) {
        const int i = n % BLOCKS_DOWN, j = n / BLOCKS_DOWN;
        GA_MMA_${p.atom.tensor_format.upper()}(sums[i][j], a_factors[i], b_factors[j / 2] + j % 2 * 2);
      }
    }
</%def>

<%def name="read_factors(x, copier, blocks, panel, rounds)">\
      uint ${x}_factors[${blocks}][4];
      UNROLL for (int i = 0; i < ${blocks}; i++) {
        LOCAL_MEM_ARG const char *panel = (LOCAL_MEM_ARG const char *)(${panel});
% if copier.is_read_in_words:
        UNROLL for (int r = 0; r < 4; r++)
          ${x}_factors[i][r] = *(LOCAL_MEM_ARG const uint *)(panel + ${x}_byte(item, i, h, r));
% else:
        GA_LDMATRIX${"_TRANS" * copier.along_rows}(${x}_factors[i], panel + ${x}_byte(item, i, h, item / 8 % 4));
% endif
% if rounds:
        UNROLL for (int r = 0; r < 4; r++) ${x}_factors[i][r] = GA_CVT_TF32(as_float(${x}_factors[i][r]));
% endif
      }
</%def>

## A lane's sums are scattered pairs, so they pass through local memory to become fragments that fill whole
## lines of the result. That is done in bands: one row of every warp's blocks, or one column if the fragments
## run along the rows.
<%def name="bands(atom)">${"BLOCKS_ACROSS" if atom.along_rows else "BLOCKS_DOWN"}</%def>

<%def name="lay_out_band(atom)">\
    const unsigned g = item / 4 % 8, t = item % 4;
% if atom.along_rows:
    LOCAL_MEM_ARG float *corner = band_cells + (item / 32 / DOWN * 16 + 2 * t) * BAND_PITCH + WARP_ROW(item) + g;
    UNROLL for (int i = 0; i < BLOCKS_DOWN; i++)
      UNROLL for (int j = 0; j < 2; j++)
        UNROLL for (int e = 0; e < 4; e++)
          corner[(8 * j + e % 2) * BAND_PITCH + 16 * i + e / 2 * 8] = sums[i][2 * band + j][e];
% else:
    LOCAL_MEM_ARG float *corner = band_cells + (item / 32 % DOWN * 16 + g) * BAND_PITCH + WARP_COLUMN(item) + 2 * t;
    UNROLL for (int j = 0; j < 2 * BLOCKS_ACROSS; j++)
      UNROLL for (int e = 0; e < 4; e += 2)
        *(LOCAL_MEM_ARG float2 *)(corner + e / 2 * 8 * BAND_PITCH + 8 * j) = vload2(0, sums[band][j] + e);
% endif
</%def>

## For the item's fragment `f` of the band, as lib/fragments.mako wants.
<%def name="owned(atom)">\
<% along, across, side = ("row", "column", "ROWS") if atom.along_rows else ("column", "row", "COLUMNS") %>\
      const unsigned cell = 4 * (item + f * ITEMS), line = cell / ${side};
      const int ${along} = cell % ${side}, ${across} = 16 * (line / 16 * ${bands(atom)} + band) + line % 16;
      const fragment total = *(LOCAL_MEM_ARG const fragment *)(band_cells + line * BAND_PITCH + ${along});
</%def>
