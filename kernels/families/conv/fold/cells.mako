/* The adjoint of padding that repeats cells, then the epilogue:
 *   x[n, c, v] = activation(bias[c] + sum of padded[n, c, j] over the j that stand for v)
 * One work-item owns one cell of x.
 */
<%namespace name="storage" file="/lib/storage.mako"/>\
<%namespace name="cells" file="/lib/cells.mako"/>\
<%namespace name="epilogue" file="/lib/epilogue.mako"/>\
<%namespace name="copies" file="/conv/lib/copies.mako"/>\
${storage.declare_real(p.dtype)}
${cells.declare()}
${copies.declare()}
${k.head}
{
  ${k.rebase}
  const index_t index = GID_0 * LDIM_0 + LID_0;
  if (index >= count) return;
  ${cells.split("index", "to", lambda axis: f"to.size[{axis}]")}
  padded += ${cells.image("from", "n", "c")};
  index_t cell = ${cells.image("to", "n", "c")};
% for axis in range(3):
  const Copies copies${axis} = copies_of(copies, rims.axes[${axis}], at[${axis}]);
  cell += at[${axis}] * to.pitch[${axis}];
% endfor

  real sum = 0;
  EACH_COPY(j0, copies, copies0)
    EACH_COPY(j1, copies, copies1)
      EACH_COPY(j2, copies, copies2)
        sum += padded[j0 * from.pitch[0] + j1 * from.pitch[1] + j2 * from.pitch[2]];

  ${epilogue.store(p.dtype, "x", "cell", "sum", capture(epilogue.bias, p.dtype, "c"))}
}
