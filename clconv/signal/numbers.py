"""Convolving integers and complex numbers, by real convolutions of their parts."""

from typing import Any

import numpy as np

from clconv.arrays import views
from clconv.arrays.context import GpuContext
from clconv.arrays.elementwise import compute
from clconv.arrays.parts import device_empty, parts_of
from clconv.core.device import Device
from clconv.core.elements import FLOAT32, FLOAT64, DType, is_float
from clconv.signal.layer import Pairing, convolved, seconds

#: Whole sums up to these are exact: made directly in each type, and rounded from an FFT in float64.
_EXACT = {FLOAT32: 2**24, FLOAT64: 2**53}
_EXACT_BY_FFT = 2**44
#: Larger ones are made of the products of digits that have so many bits.
_DIGIT_BITS = 16
#: Looking for a NaN adds about a tenth to the FFT's time.
_WITH_CHECK = 1.1
UINT64 = np.dtype(np.uint64)


def quicker(
    pairing: Pairing, operands: list[Any], dtype: DType, device: Device, is_repeated: bool = False
) -> str:
    """Of the two methods. An FFT would spread a NaN or an infinity over its whole block."""
    direct, fft = (seconds(pairing, one, dtype, device, is_repeated) for one in ("direct", "fft"))
    return "fft" if fft * _WITH_CHECK < direct and all(map(is_finite, operands)) else "direct"


def is_finite(array: Any) -> bool:
    parts = parts_of(array) if is_float(array.dtype) or array.dtype.kind == "c" else []
    return all(np.isfinite(float(end)) for part in parts for end in (part.min(), part.max()))


def of_floats(
    pairing: Pairing, first: Any, second: Any, method: str, real: DType, context: GpuContext,
    conjugates: bool = False,
) -> Any:  # fmt: skip
    """Real or complex. `conjugates` is for the second array."""
    is_complex = [one.dtype.kind == "c" for one in (first, second)]
    split = pairing.with_parts(*(1 + one for one in is_complex)) if any(is_complex) else pairing
    if method == "auto":
        method = quicker(split, [first, second], real, context.device)
    if not any(is_complex):
        return convolved(pairing, first, second, method, real, context)
    a, b = (_stacked(parts_of(one), real, context) for one in (first, second))
    if conjugates and is_complex[1]:
        np.negative(b[..., 1], out=b[..., 1])
    products = convolved(split, a[..., None], b[..., None, :], method, real, context)
    result = device_empty(context, pairing.shape, np.result_type(real, np.complex64))
    re, im = parts_of(result)
    if all(is_complex):
        np.subtract(products[..., 0, 0], products[..., 1, 1], out=re)
        np.add(products[..., 0, 1], products[..., 1, 0], out=im)
    else:
        re[...], im[...] = products[..., 0, 0], products[..., -1, -1]
    return result


def _stacked(parts: list[Any], dtype: DType, context: GpuContext) -> Any:
    """Along a new last axis, which is the outermost in memory."""
    stack = context.empty((len(parts), *parts[0].shape), dtype)
    for number, part in enumerate(parts):
        stack[number] = part.astype(dtype, copy=False) if isinstance(part, np.ndarray) else part
    return stack.transpose((*range(1, stack.ndim), 0))


def of_integers(
    pairing: Pairing, first: Any, second: Any, method: str, result: DType, context: GpuContext
) -> Any:
    """Exact, and wrapped around to `result`, unless the FFT is asked for on sums past its reach."""
    ends = [(int(one.min()), int(one.max())) for one in (first, second)]
    bound = pairing.terms * np.prod([max(-low, high) for low, high in ends], dtype=object)
    real = FLOAT32 if bound <= _EXACT[FLOAT32] else FLOAT64
    if method == "auto":
        device = context.device
        direct = seconds(pairing, "direct", real, device)
        is_quicker = seconds(pairing, "fft", FLOAT64, device) < direct
        method = "fft" if is_quicker and bound <= _EXACT_BY_FFT and device.has_double else "direct"
    if method == "direct" and bound > _EXACT[FLOAT64]:
        return _by_digits(pairing, first, second, context).astype(result)
    sums = convolved(pairing, first, second, method, FLOAT64 if method == "fft" else real, context)
    if isinstance(sums, np.ndarray):
        with np.errstate(invalid="ignore"):
            return np.rint(sums, out=sums).astype(np.int64).astype(result, copy=False)
    whole = context.empty(sums.shape, result)
    compute(context, "(ga_long)rint(a)", sums.dtype, whole, [sums])
    return whole


def _by_digits(pairing: Pairing, first: Any, second: Any, context: GpuContext) -> Any:
    """Modulo 2^64, on the device."""
    count = 64 // _DIGIT_BITS

    def digits(array: Any) -> Any:
        words = context.array(array, np.int64)
        short = np.dtype(f"u{_DIGIT_BITS // 8}")
        return views.view(words, (*words.shape, count), (*words.strides, short.itemsize), short)

    a, b, split = digits(first), digits(second), pairing.with_parts(count, count)
    if pairing.terms * 4**_DIGIT_BITS > _EXACT[FLOAT64]:
        raise ValueError(
            f"{pairing.terms:,} products of such large integers cannot be summed exactly"
        )
    products = convolved(split, a[..., None], b[..., None, :], "direct", FLOAT64, context)
    total = context.zeros(pairing.shape, UINT64)
    for i, j in np.ndindex(count, count):
        if i + j < count:
            shift = np.uint64(_DIGIT_BITS * (i + j))
            compute(context, "a + (b << c)", UINT64, total, [total, products[..., i, j], shift])
    return total
