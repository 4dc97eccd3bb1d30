"""Those of NumPy's functions that stay on the device, with NumPy's signatures and result types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
from pyopencl.array import Array

from clconv.arrays import padding, ufuncs, views
from clconv.arrays.creation import check_real, empty
from clconv.arrays.elementwise import Source, as_bits, assign, compute
from clconv.arrays.transfer import copy_of, upload
from clconv.core.elements import BFLOAT16, FLOAT32, DType, element, is_float
from clconv.core.interchange import as_numpy
from clconv.core.options import Shape
from clconv.driver.session import Session
from clconv.errors import UnsupportedException

_ABSENT: Any = object()
_is_left_to_numpy = ContextVar("is_left_to_numpy", default=False)
# A NaN in any of the three wins, and `c` wins over `b`.
_RAISED = "(a < b || b != b ? b : a)"
_CLIP_FLOATS = f"{_RAISED} > c || c != c ? c : {_RAISED}"
_CLIP_INTEGERS = "MIN(MAX(a, b), c)"
#: Those that would sum bfloat16 in bfloat16, where 256 + 1 is 256.
_SUMMING = (
    np.mean, np.average, np.std, np.var, np.cumsum, np.nansum, np.nanmean, np.nanstd, np.nanvar,
    np.nancumsum,
)  # fmt: skip


def on_device(
    array_type: type[Array], session: Session, function: Any, args: Sequence[Any],
    options: Mapping[str, Any],
) -> Array | None:  # fmt: skip
    """The result, or None for a call that is NumPy's to compute, or to refuse in its own words."""
    if function in _SERVED and not _is_left_to_numpy.get():
        refusals = (TypeError, ValueError, IndexError, OverflowError)
        with suppress(*refusals, MemoryError, UnsupportedException):
            return _SERVED[function](_Functions(array_type, session), *args, **options)
    return None


def by_numpy(array: Array, function: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """A call that `on_device` has left, and that NumPy has passed to `array`."""
    widens = array.dtype == BFLOAT16 and function in _SUMMING
    # These three download, and give NumPy's values, although there are methods of the name.
    if widens or function in (np.mean, np.argmax, np.argmin):
        dtype = FLOAT32 if widens else array.dtype
        if args and args[0] is array:
            args = (np.asarray(array, dtype), *args[1:])
        elif options.get("a") is array:
            options = {**options, "a": np.asarray(array, dtype)}
    return np.empty(0).__array_function__(function, (np.ndarray,), args, options)


@contextmanager
def left_to_numpy() -> Iterator[None]:
    """NumPy's functions call each other, and expect host arrays: ``append`` concatenates."""
    token = _is_left_to_numpy.set(True)
    try:
        yield
    finally:
        _is_left_to_numpy.reset(token)


class _Functions:
    """Each method takes the arguments of NumPy's function, and raises if it cannot serve them."""

    def __init__(self, array_type: type[Array], session: Session) -> None:
        self._array_type, self._session = array_type, session

    def concatenate(
        self, arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None,
        casting: Any = "same_kind",
    ) -> Array:  # fmt: skip
        parts = [_operand(one) for one in arrays]
        # NumPy checks the axis, the ranks and the casts on arrays that have no cells.
        samples = [one if _is_number(one) else _no_cells(one) for one in parts]
        if out is not None and dtype is not None:
            raise TypeError("out and dtype exclude each other")
        dtype = dtype if out is None else _device_out(out).dtype
        dtype = np.concatenate(samples, axis, dtype=dtype, casting=casting).dtype
        parts = [np.asarray(one) if _is_number(one) else one for one in parts]
        if axis is None:
            parts, axis = [self._flat(one) for one in parts], 0
        axis = range(parts[0].ndim)[axis]
        before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
        if any((one.shape[:axis], one.shape[axis + 1 :]) != (before, after) for one in parts):
            raise ValueError("the shapes differ off the axis")
        shape = (*before, sum(one.shape[axis] for one in parts), *after)
        if out is not None and out.shape != shape:
            raise ValueError(f"out must have shape {shape}")
        is_direct = out is not None and not any(
            isinstance(one, Array) and views.may_share_memory(one, out) for one in parts
        )
        result, start = out if is_direct else self._empty(shape, dtype), 0
        for one in parts:
            place = (*[slice(None)] * axis, slice(start, start + one.shape[axis]))
            self._write(views.sliced(result, place), one)
            start += one.shape[axis]
        return self._delivered(result, out)

    def stack(self, arrays: Any, axis: Any = 0, out: Any = None, **options: Any) -> Array:
        parts = [np.asarray(one) if _is_number(one) else _operand(one) for one in arrays]
        index = (*[slice(None)] * range(parts[0].ndim + 1)[axis], None)
        if len({one.shape for one in parts}) > 1:
            raise ValueError("the shapes differ")
        parts = [views.sliced(a, index) if isinstance(a, Array) else a[index] for a in parts]
        return self.concatenate(parts, axis, out, **options)

    def pad(self, array: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
        is_served = mode in padding.MODES and options.keys() <= padding.MODES[mode]
        if not is_served or options.get("reflect_type", "even") != "even":
            raise UnsupportedException(f"mode {mode!r} with {options} is NumPy's")
        widths = padding.widths_of(pad_width, array.ndim)
        shape = tuple(length + sum(pair) for length, pair in zip(array.shape, widths))
        result = self._empty(shape, array.dtype, _own_order(array))
        padding.fill(self._session, result, array, widths, mode, options.get("constant_values", 0))
        return result

    def where(self, condition: Any, x: Any, y: Any, /) -> Array:
        condition, x, y = map(_operand, (condition, x, y))
        dtype = np.where(True, _sample(x), _sample(y)).dtype
        result = self._empty(_broadcast(condition, x, y), dtype)
        # NumPy converts a Python number for this function as it does for no other.
        zero, bits = np.zeros(1, dtype), element(dtype).bits.dtype
        choices = [np.where(True, one, zero)[0] if _is_number(one) else one for one in (x, y)]
        sources = [as_bits(self._converted(one, dtype), bits) for one in choices]
        sources.append(self._converted(condition, np.dtype(bool)))
        compute(self._session, "c ? a : b", bits, as_bits(result, bits), sources)
        return result

    def clip(
        self, a: Any, a_min: Any = _ABSENT, a_max: Any = _ABSENT, out: Any = None, *,
        min: Any = _ABSENT, max: Any = _ABSENT,
    ) -> Array:  # fmt: skip
        a = np.asarray(a) if _is_number(a) else _operand(a)
        named = {"a_min": a_min, "a_max": a_max, "min": min, "max": max}
        given = {k: v if v is None else _operand(v) for k, v in named.items() if v is not _ABSENT}
        samples: Any = {k: v if v is None else _sample(v) for k, v in given.items()}
        dtype = np.clip(_sample(a), **samples).dtype
        low, high = given.get("a_min", given.get("min")), given.get("a_max", given.get("max"))
        if a.dtype.kind in "iu":
            # A Python integer that the type cannot hold is no bound.
            low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
            high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
        operands = [one for one in (a, low, high) if one is not None]
        if out is not None and not np.can_cast(dtype, _device_out(out).dtype, "same_kind"):
            raise TypeError(f"out cannot hold {dtype}")
        is_direct = out is not None and out.dtype == dtype
        result = out if is_direct else self._empty(_broadcast(*operands), dtype)
        sources = [ufuncs.as_source(self._session, one, dtype) for one in operands]
        if len(sources) == 3:
            formula = _CLIP_FLOATS if is_float(dtype) else _CLIP_INTEGERS
        else:
            name = "maximum" if low is not None else "minimum" if high is not None else "positive"
            formula = ufuncs.formula(name, dtype, sources)
        compute(self._session, formula, dtype, result, sources)
        return self._delivered(result, out)

    def empty_like(
        self, prototype: Array, dtype: Any = None, order: Any = "K", subok: Any = True,
        shape: Any = None, *, device: Any = None,
    ) -> Array:  # fmt: skip
        if device is not None or not subok:
            raise UnsupportedException("a plain host array is asked for")
        if order in ("K", "A", None):
            order = _own_order(prototype)
        dtype = prototype.dtype if dtype is None else np.dtype(dtype)
        return self._empty(prototype.shape if shape is None else shape, dtype, order)

    def full_like(self, a: Array, fill_value: Any, *args: Any, **options: Any) -> Array:
        result, values = self.empty_like(a, *args, **options), _operand(fill_value)
        if not isinstance(values, Array):
            values = np.full_like(np.empty(np.shape(values), result.dtype), values)
        self._write(result, values)
        return result

    def filled_like(self, a: Array, *args: Any, value: int, **options: Any) -> Array:
        return self.full_like(a, value, *args, **options)

    def _empty(self, shape: Shape, dtype: DType, order: str = "C") -> Array:
        if not dtype.isnative:
            raise UnsupportedException("device arrays have the machine's byte order")
        return empty(self._array_type, self._session, shape, dtype, order)

    def _write(self, target: Array, values: Any) -> None:
        if isinstance(values, Array):
            assign(self._session, target, values)
        else:
            upload(self._session, target, values)

    def _converted(self, operand: Any, dtype: DType) -> Source:
        if isinstance(operand, Array) and not (operand.dtype == dtype and views.is_typed(operand)):
            return copy_of(Array, self._session, operand, dtype)
        return ufuncs.as_source(self._session, operand, dtype)

    def _flat(self, operand: Any) -> Any:
        if isinstance(operand, Array) and not operand.flags.c_contiguous:
            operand = copy_of(Array, self._session, operand)
        return operand.reshape(operand.size)

    def _delivered(self, result: Array, out: Array | None) -> Array:
        if out is not None and out is not result:
            assign(self._session, out, result)
        return result if out is None else out


def _is_number(operand: Any) -> bool:
    """Whether it is one of Python's, whose type gives way to an array's."""
    return type(operand) in (bool, int, float)


def _operand(value: Any) -> Any:
    if isinstance(value, Array) or _is_number(value):
        return value
    # A mask or a unit would be lost.
    if hasattr(value, "__array_function__") and type(value) not in (np.ndarray, np.memmap):
        raise UnsupportedException(f"a {type(value).__name__} is NumPy's")
    host = as_numpy(value)
    check_real(host.dtype)
    return host


def _device_out(out: Any) -> Array:
    if not isinstance(out, Array):
        raise UnsupportedException("a result on the host is NumPy's")
    return out


def _sample(operand: Any) -> Any:
    """What NumPy promotes as it does the operand."""
    if isinstance(operand, Array) or np.ndim(operand):
        return np.empty(0, operand.dtype)
    return operand


def _no_cells(array: Any) -> Any:
    return np.zeros([0] * array.ndim, array.dtype)


def _broadcast(*operands: Any) -> Shape:
    return np.broadcast_shapes(*(getattr(one, "shape", ()) for one in operands))


def _own_order(array: Array) -> str:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


_SERVED: dict[Any, Callable[..., Array]] = {
    np.concatenate: _Functions.concatenate,
    np.stack: _Functions.stack,
    np.pad: _Functions.pad,
    np.where: _Functions.where,
    np.clip: _Functions.clip,
    np.empty_like: _Functions.empty_like,
    np.full_like: _Functions.full_like,
    np.zeros_like: partial(_Functions.filled_like, value=0),
    np.ones_like: partial(_Functions.filled_like, value=1),
}
