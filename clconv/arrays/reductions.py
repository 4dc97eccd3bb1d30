"""NumPy's reductions on the device, with NumPy's result types and errors."""

import operator
import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from pyopencl.array import Array

from clconv.arrays import ufuncs, views
from clconv.arrays.creation import A, check_real, empty
from clconv.arrays.elementwise import assign
from clconv.arrays.events import events_before, record
from clconv.arrays.transfer import copy_of, download
from clconv.core.elements import DType, common_type, element, is_float
from clconv.core.job import Operand
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape
from clconv.driver.session import Session
from clconv.errors import UnsupportedException, driver_errors
from clconv.families.reduce.job import Fold, ReduceJob
from clconv.families.registry import modelled_plans

_FOLDS: dict[str, Fold] = {
    "sum": "sum",
    "mean": "sum",
    "max": "max",
    "min": "min",
    "argmax": "max",
    "argmin": "min",
    "any": "max",
    "all": "min",
}
_PLACES = ("argmax", "argmin")
#: The results of no terms that no fold gives.
_OF_NOTHING = {"any": False, "all": True}


class _Reduction(NamedTuple):
    """A checked call."""

    job: ReduceJob
    #: The job's one output, and that as the caller sees it.
    output: str
    result: Operand
    strides: Shape
    #: Whether the source has to be converted to the job's type by a copy.
    converts: bool
    needs_double: bool


def reduce(
    session: Session, name: str, array: Array, axis: Any = None, dtype: DTypeLike | None = None,
    out: Any = None, keepdims: Any = False,
) -> Any:  # fmt: skip
    """NumPy's method `name` of `array`. The result has the array's class."""
    if not isinstance(out, Array | np.ndarray | None):
        raise TypeError(f"out must be a NumPy or device array, got {type(out).__name__}")
    if dtype is not None:
        dtype = np.dtype(dtype).newbyteorder("=")
    elif out is not None and name in ("sum", "mean") and is_float(out.dtype):
        dtype = common_type(array.dtype, out.dtype)
    if not views.is_typed(array):
        array = copy_of(type(array), session, array)
    axis, keepdims = _plain_axis(axis), bool(keepdims)
    call = _checked(name, array.shape, array.strides, array.dtype, axis, dtype, keepdims)
    if call.needs_double and not session.device.has_double:
        raise UnsupportedException(f"{session.device.name} has no float64; use float32")
    if out is not None:
        _check_out(name, out, call.result)
    if call.converts:
        converted = copy_of(type(array), session, array, dtype)
        return reduce(session, name, converted, axis, dtype, out, keepdims)

    if name == "mean" and not call.job.terms:
        warnings.warn("Mean of empty slice", RuntimeWarning, stacklevel=3)
    if name in _OF_NOTHING and not call.job.terms:
        result = empty(type(array), session, *call.result)
        assign(session, result, np.bool_(_OF_NOTHING[name]))
    else:
        result = _run(session, call, array)
    if name == "mean" and not element(result.dtype).is_float:
        quotient = ufuncs.apply(Array, session, np.true_divide, [result, float(call.job.terms)])
        assign(session, result, quotient)

    if isinstance(out, Array):
        assign(session, out, result)
    elif out is not None:
        np.copyto(out, download(session, result), casting="unsafe")
    return result if out is None else out


def _plain_axis(axis: Any) -> int | Shape | None:
    """As a key of the cache, where True and 1.0 would pass for 1."""
    if isinstance(axis, tuple):
        return tuple(map(_axis_number, axis))
    return None if axis is None else _axis_number(axis)


def _axis_number(axis: Any) -> int:
    if isinstance(axis, bool | np.bool_):
        raise TypeError(f"an axis must be an integer, got {axis!r}")
    return operator.index(axis)


@lru_cache(maxsize=512)
def _checked(
    name: str, shape: Shape, strides: Shape, source: DType, axis: int | Shape | None,
    dtype: DType | None, keepdims: bool,
) -> _Reduction:  # fmt: skip
    check_real(source)
    options = {} if dtype is None else {"dtype": dtype}
    if dtype is not None:
        check_real(dtype)
    # NumPy finds the type, and refuses wrong axes and extremes of nothing, on at most one cell.
    sample = np.zeros([min(length, 1) for length in shape], source)
    result_type = getattr(sample if name != "mean" else np.zeros([1] * len(shape), source), name)(
        axis=axis, **options
    ).dtype

    chosen = range(len(shape)) if axis is None or not shape else np.atleast_1d(np.array(axis, int))
    axes = tuple(sorted(int(one) % len(shape) for one in chosen))
    places, fold = name in _PLACES, _FOLDS[name]
    cell_type = source if places else result_type
    if fold == "sum" and element(cell_type).is_truth:
        fold = "max" if all(shape[one] for one in axes) else fold
    pitches = tuple(stride // source.itemsize for stride in strides)
    job = ReduceJob(fold, shape, pitches, axes, source, cell_type, not places, places)
    if name == "mean":
        job = replace(job, divisor=float(job.terms))

    ((output, result),) = job.outputs.items()
    if keepdims:
        ones = tuple(1 if one in axes else length for one, length in enumerate(shape))
        result = Operand(ones, result.dtype)
    result_strides = tuple(pitch * result.dtype.itemsize for pitch in dense_pitches(result.shape))
    needs_double = element(source).is_double or element(cell_type).is_double
    return _Reduction(
        job, output, result, result_strides, _converts(source, cell_type), needs_double
    )


def _converts(source: DType, dtype: DType) -> bool:
    """Whether the kernel's own conversion, to the type of its sums, would give other terms."""
    cells, wanted = element(source), element(dtype)
    if wanted.is_float:
        return bool(wanted.codec) and source != dtype
    return cells.is_float and not wanted.is_truth


def _check_out(name: str, out: Any, result: Operand) -> None:
    if out.shape != result.shape:
        raise ValueError(f"out must have shape {result.shape}, got {out.shape}")
    if name in _PLACES and not np.can_cast(out.dtype, result.dtype):
        raise TypeError(f"out must hold indices, got {out.dtype}")


def _run(session: Session, call: _Reduction, array: A) -> A:
    shape, dtype = call.result
    if not call.result.size:
        return empty(type(array), session, shape, dtype)
    queue = session.queue
    with session.lock, driver_errors(session.device.name):
        executable = session.executable(call.job, modelled_plans)
        block = session.allocate(call.result.nbytes)
        bindings = {"source": (array.base_data, array.offset), call.output: (block, 0)}
        event = executable.run(bindings, {}, events_before(queue, [array]))
        # After the launch, so that the device need not wait for PyOpenCL's slow constructor.
        result = type(array)(queue, shape, dtype, "C", session.allocate, block)
        record(queue, event, [result], [array])
    return result
