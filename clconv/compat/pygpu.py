"""pygpu's module-level names, so that a small script ports by changing its import.

As in pygpu, `empty` and `zeros` default to float64. Unlike there, a call without a context uses
clconv's default one, making it if need be.
"""

import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from pyopencl.array import Array as DeviceArray

from clconv.arrays import ufuncs
from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext, existing_default_context, init, set_default_context
from clconv.arrays.kernel import GpuKernel
from clconv.arrays.parameters import SIZE, SSIZE
from clconv.arrays.views import may_share_memory
from clconv.codegen.signature import c_type
from clconv.core.elements import common_type
from clconv.driver.discovery import count_devices, count_platforms
from clconv.errors import GpuArrayException, UnsupportedException
from clconv.ops.arguments import Context, Input, resolve_context

__all__ = [
    "SIZE",
    "SSIZE",
    "GpuArray",
    "GpuArrayException",
    "GpuContext",
    "GpuKernel",
    "UnsupportedException",
    "array",
    "array_split",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "concatenate",
    "count_devices",
    "count_platforms",
    "dtype_to_ctype",
    "empty",
    "get_default_context",
    "gpuarray",
    "hstack",
    "init",
    "maximum",
    "may_share_memory",
    "minimum",
    "ndgpuarray",
    "set_default_context",
    "split",
    "vstack",
    "zeros",
]

#: pygpu keeps most of these names in a submodule as well.
gpuarray = sys.modules[__name__]
#: In pygpu only this subclass has arithmetic.
ndgpuarray = GpuArray


def get_default_context() -> GpuContext | None:
    """The default context, or None if none has been set or made yet."""
    return existing_default_context()


def empty(
    shape: int | Sequence[int],
    dtype: DTypeLike = "float64",
    order: str = "C",
    context: Context = None,
    cls: type | None = None,
) -> GpuArray:
    """An array whose values are whatever its memory held."""
    _check_class(cls)
    return _context(context).empty(shape, dtype, _new_order(order))


def zeros(
    shape: int | Sequence[int],
    dtype: DTypeLike = "float64",
    order: str = "C",
    context: Context = None,
    cls: type | None = None,
) -> GpuArray:
    """An array of zeros."""
    _check_class(cls)
    return _context(context).zeros(shape, dtype, _new_order(order))


def array(
    proto: Input,
    dtype: DTypeLike | None = None,
    copy: bool = True,
    order: str | None = None,
    ndmin: int = 0,
    context: Context = None,
    cls: type | None = None,
) -> GpuArray:
    """`proto` on the device; with ``copy=False``, `proto` itself if it is there and fits."""
    _check_class(cls)
    owner, order = _context(context, proto), (order or "A").upper()
    if isinstance(proto, GpuArray):
        result = proto.astype(proto.dtype if dtype is None else dtype, order, copy)
    else:
        # Kernels written for pygpu count on an upload being in C order, whatever the host's is.
        result = owner.array(proto, dtype, _new_order(order))
    added = (1,) * (ndmin - result.ndim)
    return result.reshape(added + result.shape) if added else result


def asarray(
    a: Input, dtype: DTypeLike | None = None, order: str = "A", context: Context = None
) -> GpuArray:
    """`a` on the device, copied only if it must be."""
    return array(a, dtype, False, order, 0, context)


def ascontiguousarray(
    a: Input, dtype: DTypeLike | None = None, context: Context = None
) -> GpuArray:
    """As `asarray`, in C order and with at least one axis."""
    return array(a, dtype, False, "C", 1, context)


def asfortranarray(a: Input, dtype: DTypeLike | None = None, context: Context = None) -> GpuArray:
    """As `asarray`, in Fortran order and with at least one axis."""
    return array(a, dtype, False, "F", 1, context)


def maximum(a: Input, b: Input, out: DeviceArray | None = None) -> Any:
    """`numpy.maximum` on the device."""
    return ufuncs.apply(GpuArray, _context(None, a, b, out), np.maximum, [a, b], out)


def minimum(a: Input, b: Input, out: DeviceArray | None = None) -> Any:
    """`numpy.minimum` on the device."""
    return ufuncs.apply(GpuArray, _context(None, a, b, out), np.minimum, [a, b], out)


def concatenate(arys: Sequence[Input], axis: int = 0, context: Context = None) -> GpuArray:
    """`numpy.concatenate` on the device."""
    owner = _context(context, *arys)
    parts = [asarray(one, context=owner) for one in arys]
    if not parts or not -parts[0].ndim <= axis < parts[0].ndim:
        raise ValueError(f"concatenate needs arrays that have an axis {axis}")
    axis %= parts[0].ndim
    if len({(one.ndim, one.shape[:axis], one.shape[axis + 1 :]) for one in parts}) > 1:
        shapes = [one.shape for one in parts]
        raise ValueError(f"the shapes may differ only on axis {axis}, got {shapes}")
    edges = [0, *accumulate(one.shape[axis] for one in parts)]
    shape = (*parts[0].shape[:axis], edges[-1], *parts[0].shape[axis + 1 :])
    result = owner.empty(shape, common_type(*(one.dtype for one in parts)))
    for place, part in zip(_between(result, edges, axis), parts):
        place[...] = part
    return result


def vstack(tup: Sequence[Input], context: Context = None) -> GpuArray:
    """`numpy.vstack` on the device."""
    owner = _context(context, *tup)
    return concatenate([array(one, copy=False, ndmin=2, context=owner) for one in tup])


def hstack(tup: Sequence[Input], context: Context = None) -> GpuArray:
    """`numpy.hstack` on the device."""
    owner = _context(context, *tup)
    parts = [array(one, copy=False, ndmin=1, context=owner) for one in tup]
    return concatenate(parts, int(any(one.ndim > 1 for one in parts)))


def array_split(
    ary: GpuArray, indices_or_sections: int | Sequence[int], axis: int = 0
) -> list[GpuArray]:
    """The views that `numpy.array_split` gives."""
    if isinstance(indices_or_sections, int | np.integer):
        pieces = np.array_split(np.broadcast_to(0, ary.shape[axis]), indices_or_sections)
        return _between(ary, [0, *accumulate(map(len, pieces))], axis)
    return _between(ary, [0, *indices_or_sections, ary.shape[axis]], axis)


def split(ary: GpuArray, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[GpuArray]:
    """As `array_split`, but a number of sections must divide the axis."""
    pieces = array_split(ary, indices_or_sections, axis)
    if isinstance(indices_or_sections, int | np.integer) and ary.shape[axis] % len(pieces):
        raise ValueError(f"{len(pieces)} sections do not divide an axis of {ary.shape[axis]}")
    return pieces


def dtype_to_ctype(dtype: DTypeLike) -> str:
    """The type's name in the cluda dialect, such as "ga_float"."""
    kind = np.dtype(dtype)
    return "ga_half" if kind.name == "float16" else c_type(kind)


def _between(whole: GpuArray, edges: Sequence[int], axis: int) -> list[GpuArray]:
    before = (slice(None),) * (axis % whole.ndim)
    return [whole[(*before, slice(low, high))] for low, high in pairwise(edges)]


def _context(context: Context, *operands: Any) -> GpuContext:
    return resolve_context(context, [one for one in operands if isinstance(one, DeviceArray)])


def _new_order(order: str | None) -> str:
    """pygpu takes either case, and makes a new array in C order when any will do."""
    order = (order or "A").upper()
    return "C" if order in ("A", "K") else order


def _check_class(cls: type | None) -> None:
    if cls not in (None, GpuArray):
        raise TypeError(f"cls must be GpuArray or None, got {cls!r}")
