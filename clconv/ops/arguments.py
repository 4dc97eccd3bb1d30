"""What every operation does with its arguments before it has a job."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike, NDArray
from pyopencl.array import Array as DeviceArray

from clconv.arrays.context import GpuContext, adopt, as_context, get_default_context
from clconv.core.elements import (
    FLOAT32,
    FLOAT64,
    FLOAT_TYPES,
    DType,
    common_type,
    is_float,
    is_real,
)
from clconv.core.interchange import as_numpy
from clconv.errors import GpuArrayException

Array: TypeAlias = NDArray[Any] | DeviceArray
Input: TypeAlias = ArrayLike | DeviceArray
Context: TypeAlias = GpuContext | cl.Context | None
P = ParamSpec("P")
R = TypeVar("R")


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Puts the function's name before the message of any error that it raises on purpose."""

    @wraps(function)
    def named(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except (ValueError, TypeError, MemoryError, GpuArrayException) as error:
            name = function.__qualname__.partition(".")[0]
            if error.args and isinstance(error.args[0], str) and not error.args[0].startswith(name):
                error.args = (f"{name}: {error.args[0]}", *error.args[1:])
            raise

    return named


def as_array(name: str, value: Input, or_complex: bool = False) -> Array:
    """A host or device array of real numbers, not yet copied or converted."""
    array: Array
    if type(value) is np.ndarray and is_real(value.dtype):
        return value
    if isinstance(value, np.ndarray | DeviceArray):
        array = value
    else:
        try:
            array = as_numpy(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if not (is_real(array.dtype) or (or_complex and array.dtype.kind == "c")):
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}")
    if isinstance(array, np.ma.MaskedArray):
        if np.ma.is_masked(array):
            raise TypeError(f"{name} has masked cells; choose their value with .filled()")
        return np.asarray(array)
    return array


def floating_type(operands: Iterable[Input]) -> DType | None:
    """The widest type among the operands that are floating arrays; lists do not count."""
    widest = None
    for operand in operands:
        dtype = getattr(operand, "dtype", None)
        if not isinstance(dtype, np.dtype):
            dtype = None if isinstance(operand, list | tuple | float) else as_numpy(operand).dtype
        if dtype is not None and is_float(dtype):
            widest = common_type(dtype, dtype if widest is None else widest)
    # A long double is rounded to the widest type that kernels have.
    return widest if widest is None or widest in FLOAT_TYPES else FLOAT64


def working_type(dtype: DTypeLike | None, *operands: Input) -> DType:
    """`dtype`, or else the widest floating array among the operands, or else float32."""
    if dtype is None:
        found = floating_type(operands)
        return FLOAT32 if found is None else found
    chosen = np.dtype(dtype).newbyteorder("=")
    if chosen not in FLOAT_TYPES:
        raise TypeError(f"dtype must be float16, bfloat16, float32 or float64, got {chosen}")
    return chosen


def real_number(name: str, value: Any) -> float:
    if np.ndim(value) or not is_real(np.asarray(value).dtype):
        raise TypeError(f"{name} must be a real number, got {value!r}")
    return float(value)


def resolve_context(context: Context, arrays: Iterable[DeviceArray]) -> GpuContext:
    """`context`, or else the device arrays' own, or else the default."""
    context = None if context is None else as_context(context)
    for array in arrays:
        assert array.context is not None
        context = (
            context or getattr(array, "gpu_context", None) or adopt(array.context, array.queue)
        )
        if array.context != context.cl_context:
            raise ValueError(
                f"the operands are on different contexts: {array.context} and {context.cl_context}"
            )
    return context or get_default_context()
