"""NumPy's ufuncs on the device, with NumPy's broadcasting and result types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyopencl.array import Array

from clconv.arrays.creation import check_real, empty
from clconv.arrays.elementwise import Source, assign, compute
from clconv.arrays.transfer import copy_of, download, unmasked
from clconv.core.elements import BFLOAT16, DType, is_float
from clconv.driver.session import Session

_COMPARISONS = {
    "equal": "a == b",
    "not_equal": "a != b",
    "less": "a < b",
    "less_equal": "a <= b",
    "greater": "a > b",
    "greater_equal": "a >= b",
}
_TESTS = {
    "isnan": "a != a",
    "isinf": "a == INFINITY || a == -INFINITY",
    "isfinite": "a > -INFINITY && a < INFINITY",
}
FORMULAS = {
    **_COMPARISONS,
    **_TESTS,
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b",
    "power": "pow(a, b)",
    # A NaN on either side wins.
    "maximum": "a > b || a != a ? a : b",
    "minimum": "a < b || a != a ? a : b",
    "negative": "-a",
    "positive": "a",
    "absolute": "a <= 0 ? 0 - a : a",
    "square": "a * a",
    "sqrt": "sqrt(a)",
    "exp": "exp(a)",
    "log": "log(a)",
    "tanh": "tanh(a)",
    "bitwise_and": "a & b",
    "bitwise_or": "a | b",
    "bitwise_xor": "a ^ b",
    "invert": "~a",
}


def apply(
    array_type: type[Array],
    session: Session,
    ufunc: np.ufunc,
    operands: Sequence[Any],
    out: Any = None,
) -> Any:
    """``ufunc(*operands, out=out)`` for device arrays, host arrays and numbers."""
    name = ufunc.__name__
    if name not in FORMULAS:
        raise TypeError(f"{name} does not run on device arrays; download them with numpy.asarray")
    operands = [one if isinstance(one, Array | int | float) else unmasked(one) for one in operands]
    if name in _COMPARISONS:
        left, right = operands
        operands = [_comparable(left, right), _comparable(right, left)]
    # NumPy finds the types, and refuses the wrong ones, on arrays that have no cells.
    samples = [one if isinstance(one, int | float) else np.empty(0, one.dtype) for one in operands]
    result_type = ufunc(*samples).dtype
    dtype = _tested_type(samples) if name in _COMPARISONS or name in _TESTS else result_type
    check_real(dtype)
    if name in _COMPARISONS and is_float(dtype) and all(map(_is_integer, samples)):
        raise TypeError(f"{name} cannot compare uint64 with signed integers; convert one of them")
    shape = np.broadcast_shapes(*(getattr(one, "shape", ()) for one in operands))
    if out is not None and not np.can_cast(result_type, out.dtype, "same_kind"):
        raise TypeError(f"the {result_type} result of {name} does not fit an array of {out.dtype}")

    sources = [as_source(session, one, dtype) for one in operands]
    direct = isinstance(out, Array) and out.dtype == result_type
    result = out if direct else empty(array_type, session, shape, result_type)
    compute(session, formula(name, dtype, sources), dtype, result, sources)
    if out is None or direct:
        return result
    if isinstance(out, Array):
        assign(session, out, result)
    else:
        np.copyto(out, download(session, result))
    return out


def _comparable(operand: Any, other: Any) -> Any:
    """An int that the other's integer type cannot hold compares as an infinity does."""
    if isinstance(operand, int) and isinstance(other, Array) and other.dtype.kind in "iu":
        limits = np.iinfo(other.dtype)
        if not limits.min <= operand <= limits.max:
            return np.float32(np.inf if operand > 0 else -np.inf)
    return operand


def _tested_type(samples: Sequence[Any]) -> DType:
    """That in which operands are compared. An older ml_dtypes promotes only within ufuncs."""
    if any(np.asarray(one).dtype == BFLOAT16 for one in samples):
        return np.asarray(np.maximum(samples[0], samples[-1])).dtype
    return np.result_type(*samples)


def _is_integer(sample: Any) -> bool:
    return np.asarray(sample).dtype.kind in "iu"


def as_source(session: Session, operand: Any, dtype: DType) -> Source:
    if isinstance(operand, Array):
        return operand
    host = np.asarray(operand, dtype)
    return copy_of(Array, session, host) if host.ndim else host.flat[0]


def formula(name: str, dtype: DType, sources: Sequence[Source]) -> str:
    if name in _TESTS and not is_float(dtype):
        return "1" if name == "isfinite" else "0"
    if name == "invert" and dtype.kind == "b":
        return "!a"
    if name in ("maximum", "minimum") and not is_float(dtype):
        # The test for NaN would make the compiler print warnings.
        return "a > b ? a : b" if name == "maximum" else "a < b ? a : b"
    if name == "power" and not isinstance(sources[1], Array) and sources[1] == 2:
        return FORMULAS["square"]
    if name == "power" and not is_float(dtype):
        raise TypeError(f"the only power of {dtype} arrays is 2; convert to a floating type first")
    return FORMULAS[name]
