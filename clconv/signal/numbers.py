"""Convolving integers and complex numbers, by real convolutions of their parts."""

from math import inf, isnan, prod
from typing import Any

import numpy as np

from clconv.arrays import views
from clconv.arrays.context import GpuContext
from clconv.arrays.elementwise import compute
from clconv.arrays.parts import device_empty, parts_of
from clconv.core.device import Device
from clconv.core.elements import FLOAT32, FLOAT64, DType
from clconv.errors import UnsupportedException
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
    """Of the two methods. An FFT would spread a NaN, an infinity or an overflow over its block."""
    direct, fft = (seconds(pairing, one, dtype, device, is_repeated) for one in ("direct", "fft"))
    if direct <= fft * _WITH_CHECK:
        return "direct"
    spectra = prod(max(peak(one) * one.size, 1) for one in operands)
    return "fft" if spectra < float(np.finfo(dtype).max) else "direct"


def peak(array: Any) -> float:
    """The largest magnitude of a part; infinite if there is a NaN."""
    ends = [abs(float(end)) for part in parts_of(array) for end in (part.min(), part.max())]
    return inf if any(map(isnan, ends)) else max(ends)


def check_double(real: DType, device: Device, cause: str) -> None:
    if real == FLOAT64 and not device.has_double:
        raise UnsupportedException(
            f"{cause} needs float64, which {device.name} lacks; convert the operands to float32"
        )


def narrowed(array: Any) -> Any:
    """A device has no long doubles."""
    is_long = array.dtype.char in "gG"
    return array.astype(complex if array.dtype.kind == "c" else float) if is_long else array


def of_floats(
    pairing: Pairing, first: Any, second: Any, method: str, real: DType, context: GpuContext,
    conjugates: bool = False,
) -> Any:  # fmt: skip
    """Real or complex. `conjugates` is for the second array."""
    check_double(real, context.device, f"convolving {first.dtype} with {second.dtype}")
    first, second = narrowed(first), narrowed(second)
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
        stack[number] = part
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
    real = FLOAT64 if method == "fft" else real
    check_double(real, context.device, f"an exact sum of up to {bound:,} by method {method!r}")
    if method == "direct" and bound > _EXACT[FLOAT64]:
        return _by_digits(pairing, first, second, result, context)
    sums = convolved(pairing, first, second, method, real, context)
    if isinstance(sums, np.ndarray):
        # Through int64, so that it wraps around; and in pieces, with no second copy.
        cast = np.empty(sums.shape, result)
        with np.errstate(invalid="ignore"):
            return np.positive(np.rint(sums, out=sums), out=cast, dtype=np.int64, casting="unsafe")
    whole = context.empty(sums.shape, result)
    compute(context, "(ga_long)rint(a)", sums.dtype, whole, [sums])
    return whole


def _by_digits(
    pairing: Pairing, first: Any, second: Any, result: DType, context: GpuContext
) -> Any:
    """On the device. Products of digits that would pass the result's width are left out."""
    if pairing.terms * 4**_DIGIT_BITS > _EXACT[FLOAT64]:
        raise ValueError(
            f"{pairing.terms:,} products of such large integers cannot be summed exactly"
        )
    short = np.dtype(f"u{_DIGIT_BITS // 8}")
    count = result.itemsize // short.itemsize
    a, b = (
        [views.view(one, one.shape, one.strides, short, n * short.itemsize) for n in range(count)]
        for one in (context.array(first, result), context.array(second, result))
    )
    total = context.zeros(pairing.shape, result)
    for i, j in np.ndindex(count, count):
        if i + j < count:
            products = convolved(pairing, a[i], b[j], "direct", FLOAT64, context)
            shift = np.uint64(_DIGIT_BITS * (i + j))
            compute(context, "a + (b << c)", UINT64, total, [total, products, shift])
    return total
