"""Copies, fills and formulas on device arrays of any strides."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from pyopencl.array import Array

from clconv.errors import UnsupportedException, driver_errors
from clconv.geometry.elementwise import SOURCE_NAMES, MapJob, Strided, plans
from clconv.geometry.job import FLOAT64, DType
from clconv.geometry.options import Shape
from clconv.runtime import views
from clconv.runtime.events import events_before, record

if TYPE_CHECKING:
    from clconv.runtime.context import GpuContext

Source: TypeAlias = Array | np.generic


def assign(context: "GpuContext", target: Array, source: Source) -> None:
    """``target[...] = source`` for views of any strides and real dtypes, with broadcasting."""
    check_real(target.dtype)
    if not isinstance(source, Array):
        source = source.astype(target.dtype.newbyteorder("="))
    if source.dtype != target.dtype or not views.is_typed(target):
        compute(context, "a", source.dtype.newbyteorder("="), target, [source])
        return
    # Moving bits needs one build per item size, and no float64.
    bits = np.dtype(f"u{target.dtype.itemsize}")
    target, source = _as_bits(target, bits), _as_bits(source, bits)
    compute(context, "a", bits, target, [source])


def compute(
    context: "GpuContext", formula: str, dtype: DType, target: Array, sources: Sequence[Source]
) -> None:
    """``target[...] = formula``, a C expression of the sources ``a`` and ``b`` as `dtype`."""
    arrays = [source for source in sources if isinstance(source, Array)]
    _check(context, dtype, target, arrays)
    if not target.size:
        return
    if not views.is_typed(target):
        result = context.empty(target.shape, target.dtype.newbyteorder("="))
        compute(context, formula, dtype, result, sources)
        assign(context, views.native_bytes(target), views.native_bytes(result))
        return
    named = {name: _readable(context, one, target) for name, one in zip(SOURCE_NAMES, sources)}
    read = {name: one for name, one in named.items() if isinstance(one, Array)}
    strided = tuple(_strided(one, target.shape) for one in named.values())
    job = MapJob(formula, dtype, target.shape, _strided(target, target.shape), strided)
    used = {"target": target, **read}
    bindings = {name: (array.base_data, array.offset) for name, array in used.items()}
    with context.lock, driver_errors(context.device.name):
        executable = context.executable(job, plans)
        event = executable.run(bindings, named, events_before(context.queue, used.values()))
        record(context.queue, event, [target], read.values())


def check_real(dtype: DType) -> None:
    if dtype.kind not in "fiub" or dtype.itemsize > 8:
        raise TypeError(f"a device array must hold real numbers of up to 64 bits, got {dtype}")


def _check(context: "GpuContext", dtype: DType, target: Array, arrays: Sequence[Array]) -> None:
    for array in (target, *arrays):
        check_real(array.dtype)
        if array.context != context.cl_context:
            raise ValueError(
                f"the operands are on different contexts: {array.context} and {context.cl_context}"
            )
        padded = (1,) * (array.ndim - target.ndim) + target.shape
        if any(n not in (1, wanted) for n, wanted in zip(array.shape[::-1], padded[::-1])):
            raise ValueError(f"shape {array.shape} does not broadcast to shape {target.shape}")
    if target.size and any(n > 1 and not step for n, step in zip(target.shape, target.strides)):
        raise ValueError(f"the target repeats its cells: it has strides {target.strides}")
    if dtype == FLOAT64 and not context.device.has_double:
        raise UnsupportedException(f"{context.device.name} has no float64; use float32")


def _as_bits(source: Any, bits: DType) -> Any:
    if not isinstance(source, Array):
        return source.view(bits)
    return views.view(source, source.shape, source.strides, bits)


def _readable(context: "GpuContext", source: Source, target: Array) -> Source:
    """`source`, or a copy if a kernel could not address it or would overwrite it too early."""
    if not isinstance(source, Array):
        return source
    typed = views.is_typed(source)
    if typed and (not views.may_share_memory(source, target) or _same_cells(source, target)):
        return source
    copy = context.empty(source.shape, source.dtype.newbyteorder("="))
    if typed:
        assign(context, copy, source)
    else:
        assign(context, views.native_bytes(copy), views.native_bytes(source))
    return copy


def _same_cells(a: Array, b: Array) -> bool:
    return a.base_data is b.base_data and all(
        getattr(a, name) == getattr(b, name) for name in ("offset", "shape", "strides", "dtype")
    )


def _strided(source: Source, shape: Shape) -> Strided:
    if not isinstance(source, Array):
        return Strided(source.dtype, None)
    size = source.dtype.itemsize
    own = tuple(step // size if n > 1 else 0 for n, step in zip(source.shape, source.strides))
    return Strided(source.dtype, ((0,) * len(shape) + own)[len(own) :])
