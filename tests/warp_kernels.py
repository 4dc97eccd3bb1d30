"""Users' kernels that each run one of the warp's instructions, on the registers that are given."""

import numpy as np

from clconv import GpuArray, GpuKernel

_MMA = """
WITHIN_KERNEL void add_product(ga_float *sums, ga_uint *a, ga_uint *b GA_WARP_PARAM)
{
  GA_MMA_FORMAT(sums, a, b);
}

KERNEL void one_mma(GLOBAL_MEM ga_uint *first, GLOBAL_MEM ga_uint *second, GLOBAL_MEM ga_float *c)
{
  GA_WARP_STATE(64);
  ga_uint a[4], b[2];
  ga_float sums[4];
  for (int r = 0; r < 4; r++) a[r] = first[4 * LID_0 + r], sums[r] = c[4 * LID_0 + r];
  for (int r = 0; r < 2; r++) b[r] = second[2 * LID_0 + r];
  add_product(sums, a, b GA_WARP_ARG);
  for (int r = 0; r < 4; r++) c[4 * LID_0 + r] = sums[r];
}"""
_LDMATRIX = """
KERNEL void load(GLOBAL_MEM uint4 *rows, GLOBAL_MEM ga_int *choices, GLOBAL_MEM ga_uint *found)
{
  LOCAL_MEM uint4 copies[64];
  GA_WARP_STATE(64);
  GA_CP_ASYNC(copies + LID_0, rows + LID_0, true);
  GA_CP_ASYNC_COMMIT();
  GA_CP_ASYNC_WAIT(0);
  local_barrier();
  ga_uint words[4];
  INSTRUCTION(words, copies + choices[LID_0]);
  for (int r = 0; r < 4; r++) found[4 * LID_0 + r] = words[r];
}"""


def _run(ctx, source, name, *arrays):
    """On two warps. The last array is the result."""
    given = [ctx.array(one) for one in arrays]
    GpuKernel(source, name, [GpuArray] * len(given), ctx)(*given, gs=1, ls=64)
    return given[-1].get()


def mma(ctx, tensor_format, a, b, sums):
    """Each argument has a row for each item, with the elements of its registers in order."""
    dtype = "float32" if tensor_format == "tf32" else tensor_format
    words = (np.ascontiguousarray(one.astype(dtype)).view("uint32") for one in (a, b))
    source = _MMA.replace("FORMAT", tensor_format.upper())
    return _run(ctx, source, "one_mma", *words, sums.astype("float32"))


def ldmatrix(ctx, instruction, rows, choices):
    """The eight 16-bit elements that each item gets, if it points at the row that it chooses."""
    source, found = _LDMATRIX.replace("INSTRUCTION", instruction), np.zeros((64, 4), "uint32")
    words = rows.astype("uint16").view("uint32")
    return _run(ctx, source, "load", words, choices.astype("int32"), found).view("uint16")
