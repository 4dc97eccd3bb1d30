"""SciPy's four functions: their arguments, and the types of their results."""

import warnings
from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np
from pyopencl.array import Array as DeviceArray

from clconv.arrays.context import GpuContext
from clconv.arrays.parts import plain_array
from clconv.core.elements import FLOAT32, FLOAT64, DType, common_type, is_float
from clconv.core.options import Shape, choice, integer
from clconv.ops.arguments import Context, Input, as_array, operation, resolve_context
from clconv.signal.layer import Pairing
from clconv.signal.numbers import of_floats, of_integers, peak

MODES, METHODS = ("full", "same", "valid"), ("auto", "direct", "fft")
Axes = int | Sequence[int] | None


@operation
def convolve(
    in1: Input, in2: Input, mode: str = "full", method: str = "auto", *, context: Context = None
) -> Any:
    """Convolves two arrays, which have the same number of axes, with zeros outside them.

    Args:
        in1: An array of real or complex numbers.
        in2: Another.
        mode: "full"; "same", the middle of that with the shape of `in1`; or "valid", the cells that
            need no zeros, for which one array must be at least as long as the other on every axis.
        method: "direct", "fft", or "auto" for the quicker. That stays direct if an array holds a
            NaN or an infinity, or integers whose sums an FFT would not give exactly.
        context: Where to run; by default the arrays' context, or the default one.

    Returns:
        An array of the operands' common dtype. Integers wrap around.
    """
    first, second, home = _operands(in1, in2, context)
    return _convolve(first, second, mode, method, home)


@operation
def correlate(
    in1: Input, in2: Input, mode: str = "full", method: str = "auto", *, context: Context = None
) -> Any:
    """As `convolve`, with `in2` reversed on every axis, and conjugated."""
    first, second, home = _operands(in1, in2, context)
    second = second[(*[slice(None, None, -1)] * second.ndim, ...)]
    return _convolve(first, second, mode, method, home, conjugates=True)


@operation
def fftconvolve(
    in1: Input, in2: Input, mode: str = "full", axes: Axes = None, *, context: Context = None
) -> Any:
    """As `convolve` by the FFT, along `axes`; by default all. The other axes broadcast.

    The result is floating. It is float32, or complex64, only if no operand is an integer or wider.
    """
    return _by_fft(*_operands(in1, in2, context), mode, axes)


@operation
def oaconvolve(
    in1: Input, in2: Input, mode: str = "full", axes: Axes = None, *, context: Context = None
) -> Any:
    """The same as `fftconvolve`, which already cuts a long array into blocks where that pays."""
    return _by_fft(*_operands(in1, in2, context), mode, axes)


def _operands(in1: Input, in2: Input, context: Context) -> tuple[Any, Any, GpuContext]:
    arrays = [as_array(name, one, or_complex=True) for name, one in (("in1", in1), ("in2", in2))]
    if (ndim := [one.ndim for one in arrays])[0] != ndim[1]:
        raise ValueError(
            f"in1 and in2 must have the same dimensionality, got {ndim[0]} and {ndim[1]}"
        )
    home = resolve_context(context, [one for one in arrays if isinstance(one, DeviceArray)])
    return plain_array(arrays[0]), plain_array(arrays[1]), home


def _pairing(
    first: Shape, second: Shape, mode: str, axes: Shape, compared: Shape | None
) -> Pairing:
    """Under "valid", one array must hold the other on `compared`, or else on the axes convolved."""
    pairing = Pairing.of(first, second, mode := choice("mode", mode, MODES), axes)
    order = {np.sign(first[axis] - second[axis]) for axis in compared or pairing.axes}
    if mode == "valid" and {-1, 1} <= order:
        raise ValueError(
            'for mode "valid", one array must be at least as large as the other on every axis, '
            f"got {first} and {second}"
        )
    return pairing


def _convolve(
    first: Any, second: Any, mode: str, method: str, context: GpuContext, conjugates: bool = False
) -> Any:
    method, axes = choice("method", method, METHODS), tuple(range(first.ndim))
    if not (first.size and second.size):
        raise ValueError(f"in1 and in2 must not be empty, got {first.shape} and {second.shape}")
    pairing = _pairing(first.shape, second.shape, mode, axes, axes)
    dtype = common_type(first.dtype, second.dtype).newbyteorder("=")
    if dtype.kind in "biu":
        made = of_integers(pairing, first, second, method, dtype, context)
    else:
        if method == "fft" and inf in (peak(first), peak(second)):
            warnings.warn(
                "Use of fft convolution spreads a NaN or an infinity over whole blocks; "
                'method="direct" does not',
                RuntimeWarning,
                stacklevel=4,
            )
        made = of_floats(pairing, first, second, method, _real_type(dtype), context, conjugates)
    return _delivered(made, dtype, first, second, context)


def _by_fft(first: Any, second: Any, context: GpuContext, mode: str, axes: Axes) -> Any:
    if not (first.size and second.size):
        return _delivered(np.empty(0), FLOAT64, first, second, context)
    pairing = _pairing(first.shape, second.shape, mode, _axes(axes, first.ndim), None)
    dtypes = [one.dtype for one in (first, second)]
    if pairing.axes:
        dtypes = [one if is_float(one) or one.kind == "c" else FLOAT64 for one in dtypes]
        dtypes.append(FLOAT32)
    dtype = common_type(*dtypes).newbyteorder("=")
    if dtype.kind in "biu":
        made = of_integers(pairing, first, second, "direct", dtype, context)
    else:
        # With no axis to convolve, it is a product of cells.
        method = "fft" if pairing.axes else "direct"
        made = of_floats(pairing, first, second, method, _real_type(dtype), context)
    return _delivered(made, dtype, first, second, context)


def _axes(axes: Any, ndim: int) -> Shape:
    if axes is None or not ndim:
        return tuple(range(ndim))
    try:
        given = [integer("an axis", axis) for axis in (axes if np.iterable(axes) else [axes])]
    except TypeError:
        raise ValueError(f"axes must be a scalar or iterable of integers, got {axes}") from None
    if not given:
        raise ValueError("axes cannot be empty")
    if not all(-ndim <= axis < ndim for axis in given):
        raise ValueError(f"axes exceeds dimensionality of input: {axes} of {ndim}")
    if len(found := {axis % ndim for axis in given}) < len(given):
        raise ValueError(f"all axes must be unique, got {axes}")
    return tuple(found)


def _real_type(dtype: DType) -> DType:
    """That of the sums."""
    return FLOAT32 if np.empty(0, dtype).real.itemsize <= FLOAT32.itemsize else FLOAT64


def _delivered(made: Any, dtype: DType, first: Any, second: Any, context: GpuContext) -> Any:
    """Dense, of `dtype`, and on the device if an operand is. Of no axes it is a NumPy scalar."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        host = made if isinstance(made, np.ndarray) else made.get()
        return np.asarray(host, dtype, order="C")[()]
    if dtype.kind == "c" or (
        isinstance(made, DeviceArray) and made.dtype == dtype and made.flags.c_contiguous
    ):
        return made
    return context.array(made, FLOAT64 if dtype.char == "g" else dtype)
