## The hot loop over plain pitches: a matrix product inside a worker's cache.
<%namespace name="tile" file="/vector/lib/tile.mako"/>

<%def name="declare(p)">\
#define PANEL ${p.panel}

/* c[i, j] (+)= sum over k of a[i, k] * b[k, j], for whole panels of b and c. `rows` is rounded up
 * to an even number, for which a and c have room. */
OUT_OF_LINE void multiply(GLOBAL_MEM real *restrict c, GLOBAL_MEM const real *restrict a,
    GLOBAL_MEM const real *restrict b, const Multiply *pitch, const index_t rows,
    const index_t panels, const index_t depth, const bool add)
{
  const index_t a_row = pitch->a_row, a_step = pitch->a_step, b_step = pitch->b_step, c_row = pitch->c_row;
  for (index_t panel = 0; panel < panels; panel++, b += pitch->b_panel, c += PANEL) {
    index_t first = 0;
% for height in range(p.rows, 0, -2):
    ${"for (; " if height == p.rows else "if ("}rows - first >= ${height - 1}${f"; first += {height})" if height == p.rows else ")"} {
${tile.each(height, p.columns, lambda i, j: f"vec sum{i}_{j} = 0", 6)}\
      GLOBAL_MEM const real *left = a + first * a_row, *right = b;
      UNROLL_TWICE for (index_t k = 0; k < depth; k++, left += a_step, right += b_step) {
${tile.step(height, p.columns, lambda i: f"left[{i} * a_row]", lambda j: f"VEC_AT(right + {j} * LANES)", 8)}\
      }
      GLOBAL_MEM real *sums = c + first * c_row;
      if (add) {
${tile.each(height, p.columns, lambda i, j: f"sum{i}_{j} += VEC_AT(sums + {i} * c_row + {j} * LANES)", 8)}\
      }
${tile.each(height, p.columns, lambda i, j: f"VEC_AT(sums + {i} * c_row + {j} * LANES) = sum{i}_{j}", 6)}\
% if height < p.rows:
      continue;
% endif
    }
% endfor
  }
}
</%def>
