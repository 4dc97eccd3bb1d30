"""Max and average pooling, and their derivatives."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from clconv.core.elements import DType, is_float
from clconv.core.options import Padding, PerAxis, Shape, choice, shape_of
from clconv.families.pool.job import KINDS, TIES, PoolJob, pool_job, pool_options
from clconv.ops.arguments import (
    Array,
    Context,
    Input,
    as_array,
    operation,
    real_number,
    working_type,
)
from clconv.ops.execute import execute


@operation
def max_pool(
    x: Input,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    layout: str = "channels_first",
    dilation: PerAxis = 1,
    return_indices: bool = False,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """The largest cell of each window, in 1, 2 or 3 dimensions. A NaN always wins.

    Args:
        x: Images of any real dtype, (N, C, \\*size) in the default layout. The batch axis may be
            left out if `window` is a tuple.
        window: One length per spatial axis, or an int for all ``x.ndim - 2`` of them.
        stride: An int, or one per axis; by default the window.
        padding: As in `conv`, and smaller than the window. It never competes.
        ceil_mode: Whether to keep a last window that hangs over the end.
        layout: "channels_first", "channels_last" or "batch_last".
        dilation: The distance between a window's cells: an int, or one per axis.
        return_indices: Whether to return, too, each maximum's flat position in its own image
            and channel, as int64: the first of equals, or the last NaN.
        out: A host or device array for the maxima, to fill and return.
        context: Where to run; by default the operands' context, or the default one.

    Returns:
        The maxima in the dtype of `x`, or ``(maxima, indices)``.
    """
    images = as_array("x", x)
    options = pool_options(window, stride, padding, ceil_mode, layout, dilation)
    job = pool_job("max", images.shape, options, kept_type(images), indices=bool(return_indices))
    results = _run(job, {"x": images}, images.shape, out, context)
    return tuple(results) if return_indices else results[0]


@operation
def max_pool_grad(
    x: Input,
    dy: Input,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    layout: str = "channels_first",
    dilation: PerAxis = 1,
    ties: str = "first",
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """The gradient of `max_pool` for `x`, given the gradient `dy` of its result.

    With ``ties="first"`` a window's gradient goes to the cell that `return_indices` names, as in
    PyTorch. With ``"all"`` every cell that equals the maximum gets all of it, as in Theano.
    """
    arrays = {"x": as_array("x", x), "dy": as_array("dy", dy)}
    options = pool_options(window, stride, padding, ceil_mode, layout, dilation)
    shape, dtype = arrays["x"].shape, working_type(None, x, dy)
    job = pool_job("max_grad", shape, options, dtype, ties=choice("ties", ties, TIES))
    return _run(job, arrays, shape, out, context)[0]


@operation
def max_pool_rop(
    x: Input,
    dx: Input,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    layout: str = "channels_first",
    dilation: PerAxis = 1,
    ties: str = "first",
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """The derivative of `max_pool` at `x` in the direction `dx`: the adjoint of `max_pool_grad`.

    Each window gives `dx` at its first maximum or, with ``ties="all"``, the sum over its maxima.
    """
    arrays = {"x": as_array("x", x), "dx": as_array("dx", dx)}
    options = pool_options(window, stride, padding, ceil_mode, layout, dilation)
    shape, dtype = arrays["x"].shape, working_type(None, x, dx)
    job = pool_job("max_rop", shape, options, dtype, ties=choice("ties", ties, TIES))
    return _run(job, arrays, shape, out, context)[0]


@operation
def avg_pool(
    x: Input,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    layout: str = "channels_first",
    count_include_pad: bool = True,
    divisor: float | None = None,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """The mean of each window; the options that place the windows are those of `max_pool`.

    Padding counts as zeros under `count_include_pad`; what hangs past it under `ceil_mode` never
    counts. A `divisor` replaces the count, so ``divisor=1`` sums.
    """
    images = as_array("x", x)
    options = pool_options(window, stride, padding, ceil_mode, layout)
    rules = _mean_rules(count_include_pad, divisor)
    job = pool_job("avg", images.shape, options, working_type(None, x), **rules)
    return _run(job, {"x": images}, images.shape, out, context)[0]


@operation
def avg_pool_grad(
    dy: Input,
    input_shape: Sequence[int],
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    layout: str = "channels_first",
    count_include_pad: bool = True,
    divisor: float | None = None,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """The gradient of `avg_pool` for an `x` of `input_shape`, given that of its result, `dy`."""
    gradient, shape = as_array("dy", dy), shape_of("input_shape", input_shape)
    options = pool_options(window, stride, padding, ceil_mode, layout)
    rules = _mean_rules(count_include_pad, divisor)
    job = pool_job("avg_grad", shape, options, working_type(None, dy), **rules)
    return _run(job, {"dy": gradient}, shape, out, context)[0]


def kept_type(array: Array) -> DType:
    """The type of a result whose values are only moved or compared."""
    if is_float(array.dtype):
        return working_type(None, array)
    dtype: DType = array.dtype.newbyteorder("=")
    return dtype


def _mean_rules(count_include_pad: bool, divisor: float | None) -> dict[str, Any]:
    if divisor is not None:
        divisor = real_number("divisor", divisor)
        if divisor == 0 or not isfinite(divisor):
            raise ValueError(f"divisor must be finite and not zero, got {divisor}")
    return {"count_include_pad": bool(count_include_pad), "divisor": divisor}


def _run(
    job: PoolJob, arrays: dict[str, Array], given: Shape, out: Array | None, context: Context
) -> list[Any]:
    for name, array in arrays.items():
        expected = job.shape_as_given(name, given)
        if array.shape != expected:
            what = "the pooled shape" if name == "dy" else "the shape of x,"
            raise ValueError(f"{name} must have {what} {expected}, got {array.shape}")
    shape = job.shape_as_given(KINDS[job.kind][1], given)
    return execute(job, arrays, out, context, shape=shape)
