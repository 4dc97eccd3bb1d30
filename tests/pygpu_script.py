"""A script for pygpu that uses the whole cluda dialect. It runs on clconv by changing its import.

Usage: python pygpu_script.py DEVICE RESULTS.json
"""

import json
import os
import sys

import numpy as np

ATTRIBUTES = """kind devname bin_id lmemsize numprocs total_gmem largest_memblock free_gmem
maxlsize0 maxlsize1 maxlsize2 maxgsize0 maxgsize1 maxgsize2 ptr unique_id""".split()  # noqa: SIM905
ATOMIC_TYPES = dict(
    zip("iIlLfde", ["int32", "uint32", "int64", "uint64", "float32", "float64", "float16"])
)

# The two lines that start with % and ## would break a template.
SCALE = """
#include "cluda.h"
#define MIN(x, y) (y < x ? y : x)
#define JOIN(a, b) a \\
## b
WITHIN_KERNEL ga_float bounded(ga_float value) { return MIN(value, 1000.0f); }

KERNEL void scale(ga_size n, ga_float factor, ga_byte shift, GLOBAL_MEM const ga_half *x,
                  ga_size x_offset, GLOBAL_MEM ga_half *y, GLOBAL_MEM JOIN(ga_, ssize) *grid)
{
  x = (GLOBAL_MEM const ga_half *)((GLOBAL_MEM const char *)x + x_offset);
  for (ga_size i = GID_0 * LDIM_0 + LID_0; i < n; i += GDIM_0 * LDIM_0)
    y[i] = ga_float2half(bounded(factor * ga_half2float(x[i]) + shift + (ga_int)(i
% 2)));
  if (GID_0 + LID_0 == 0 && grid != NULL) {
    grid[0] = GDIM_0;
    grid[1] = LDIM_0;
    grid[2] = GA_WARP_SIZE;
  }
}
"""

MIRROR = """
#include <cluda.h>
WITHIN_KERNEL ga_double opposite(LOCAL_MEM_ARG ga_double *tile, ga_uint at, ga_uint count)
{
  return tile[count - 1 - at];
}

KERNEL void mirror(GLOBAL_MEM ga_double *x GA_DECL_SHARED_PARAM(ga_double, tile))
{
  GA_DECL_SHARED_BODY(ga_double, tile);
  const ga_uint count = LDIM_0 * LDIM_1 * LDIM_2, at = (LID_2 * LDIM_1 + LID_1) * LDIM_0 + LID_0;
  x += ((GID_2 * GDIM_1 + GID_1) * GDIM_0 + GID_0) * count;
  tile[at] = x[at];
  local_barrier();
  x[at] = opposite(tile, at, count);
}
"""

# cells holds: the sum of all items' ones; a cell that is swapped, and its old value; what an
# addition to that cell returns; then, through local memory, a group's sum and a swapped-in value.
ATOMICS = """
WITHIN_KERNEL void use_CODE(GLOBAL_MEM TYPE *cells, LOCAL_MEM_ARG TYPE *near)
{
  if (LID_0 == 0) near[0] = near[1] = MAKE(0);
  local_barrier();
  atom_add_CODEg(cells, MAKE(1));
  atom_add_CODEl(near, MAKE(1));
  local_barrier();
  if (GID_0 + LID_0 == 0) {
    cells[2] = atom_xchg_CODEg(cells + 1, MAKE(5));
    cells[3] = atom_add_CODEg(cells + 1, MAKE(2));
    cells[4] = atom_xchg_CODEl(near, MAKE(9));
    cells[5] = near[0];
  }
}
"""


def attributes(context):
    found = {}
    for name in ATTRIBUTES:
        try:
            value = getattr(context, name)
        except Exception as error:
            found[name] = [type(error).__name__, None]
        else:
            found[name] = [type(value).__name__, repr(value)]
    return found


def scale(pygpu, context):
    gpuarray = pygpu.gpuarray
    array, size = gpuarray.GpuArray, gpuarray.SIZE
    types = [size, "float32", np.int8, array, size, array, array]
    kernel = gpuarray.GpuKernel(SCALE, "scale", types, context=context, have_half=True)
    x = pygpu.array(np.arange(3003) % 2048, dtype="float16", context=context)[3:]
    y = pygpu.zeros(3000, dtype="float16", context=context)
    grid, grids = pygpu.zeros(3, dtype="int64", context=context), []
    for launch in ({"n": 5}, {"n": 3000, "ls": 16}, {"n": 3000, "gs": 3}, {"n": 3000}):
        kernel(3000, 0.7, -3, x, x.offset, y, grid, **launch)
        grids.append(np.asarray(grid).tolist())
    limits = [kernel.numargs, kernel.maxlsize, kernel.preflsize]
    return {"y": np.asarray(y).tolist(), "grids": grids, "limits": limits}


def mirror(pygpu, context):
    gpuarray = pygpu.gpuarray
    kernel = gpuarray.GpuKernel(MIRROR, "mirror", [gpuarray.GpuArray], context, have_double=True)
    x = pygpu.asarray(np.arange(12 * 16.0), context=context)
    kernel(x, gs=(2, 3, 2), ls=[4, 2, 2], shared=16 * 8)
    return np.asarray(x).tolist()


def atomics(pygpu, context, codes):
    gpuarray = pygpu.gpuarray
    source, parameters, body = '#include "cluda.h"\n', [], ""
    for code in codes:
        c_type = gpuarray.dtype_to_ctype(ATOMIC_TYPES[code])
        make = "ga_float2half" if code == "e" else f"({c_type})"
        source += ATOMICS.replace("CODE", code).replace("TYPE", c_type).replace("MAKE", make)
        parameters.append(f"GLOBAL_MEM {c_type} *{code}")
        body += f"LOCAL_MEM {c_type} near_{code}[2] __attribute__((aligned(8)));\n"
        body += f"use_{code}({code}, near_{code});\n"
    source += f"KERNEL void count({', '.join(parameters)}) {{\n{body}}}"
    kernel = gpuarray.GpuKernel(source, "count", [gpuarray.GpuArray] * len(codes), context)
    start = [0, 3, 0, 0, 0, 0]
    cells = [pygpu.array(start, dtype=ATOMIC_TYPES[code], context=context) for code in codes]
    kernel(*cells, gs=5, ls=8)
    return {code: np.asarray(array).tolist() for code, array in zip(codes, cells)}


def arrays(pygpu, context):
    host = np.arange(24, dtype="float32").reshape(2, 3, 4)
    a = pygpu.array(host, context=context)
    made = [
        pygpu.zeros((2, 3), order="F", context=context),
        pygpu.array([1, 2], ndmin=2, dtype="int32", context=context),
        pygpu.asarray(host.T, context=context),
        pygpu.array(host.T, context=context),
        pygpu.array(host, order="F", context=context),
        pygpu.array(a.T, context=context),
        pygpu.ascontiguousarray(a.T, context=context),
        pygpu.asarray(a, order="F", context=context),
        a[1, ::-1, 1::2],
        a.transpose(1, 0, 2),
        a.reshape((4, 6)),
        a[:, 1].copy(),
        a.T.astype("float64"),
        pygpu.concatenate([a, a[:, :1]], axis=1, context=context),
        *pygpu.split(a, 2, axis=2),
    ]
    return [
        [list(one.shape), list(one.strides), one.dtype.name, one.offset, np.asarray(one).tolist()]
        for one in made
    ]


def results(pygpu, context):
    found = {part.__name__: part(pygpu, context) for part in (scale, mirror, arrays)}
    atomic = atomics(pygpu, context, "iIlLfde")
    return {**found, "atomics": atomic, "attributes": attributes(context)}


if __name__ == "__main__":
    import pygpu

    with open(sys.argv[2], "w") as file:
        json.dump(results(pygpu, pygpu.init(sys.argv[1])), file)
    # pygpu can crash while it frees its kernels.
    os._exit(0)
