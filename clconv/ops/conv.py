"""Convolution, its transpose and its gradients."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from clconv.core.epilogue import IDENTITY, Epilogue
from clconv.core.options import Padding, PerAxis, Shape, plain, shape_of
from clconv.families.conv.job import (
    PASSES,
    ConvJob,
    ConvProblem,
    conv_job,
    conv_options,
    conv_problem,
    transposed_problem,
)
from clconv.families.reduce.bias_grad import bias_grad_job
from clconv.ops.arguments import (
    Array,
    Context,
    Input,
    as_array,
    floating_type,
    operation,
    real_number,
    working_type,
)
from clconv.ops.execute import execute


@operation
def conv(
    x: Input,
    w: Input,
    bias: Input | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    flip: bool = False,
    padding_mode: str = "zeros",
    layout: str = "channels_first",
    algorithm: str = "auto",
    dtype: DTypeLike | None = None,
    activation: str | None = None,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """Correlates images with a bank of filters, in 1, 2 or 3 dimensions.

    Args:
        x: Images, (N, C, \\*size) in the default layout. The batch axis may be left out.
        w: Filters, (F, C / groups, \\*window) in the default layout.
        bias: One value per filter.
        stride: An int, or one per axis.
        padding: An int; an int or ``(low, high)`` per axis; or "valid", "same", "half", "full".
        dilation: The distance between taps: an int, or one per axis.
        groups: Channels and filters split into this many independent convolutions.
        flip: Whether to reverse the filters on each spatial axis, as true convolution does.
        padding_mode: "zeros", "reflect", "replicate", "circular" or "symmetric".
        layout: "channels_first", "channels_last" or "batch_last"; for x, w and the result.
        algorithm: "auto", "direct", "im2col", "winograd" or "fft".
        dtype: float16, bfloat16, float32 or float64; by default the narrowest that holds both x
            and w, or float32.
        activation: None or "relu".
        out: A host or device array of the result's shape and dtype, to fill and return.
        context: Where to run; by default the operands' context, or the default one.

    Returns:
        A NumPy array, or a `GpuArray` if any operand is on the device.
    """
    options = conv_options(stride, padding, dilation, groups, flip, padding_mode, layout, algorithm)
    arrays = {"x": as_array("x", x), "w": as_array("w", w)}
    problem = conv_problem(arrays["x"].shape, arrays["w"].shape, options, working_type(dtype, x, w))
    epilogue = Epilogue.of(bias is not None, activation)
    job = conv_job(problem, "forward", options.algorithm, epilogue, is_floating(x, w))
    add_bias(job, arrays, bias)
    return _run(job, arrays, arrays["x"].shape, out, context)


@operation
def conv_transpose(
    x: Input,
    w: Input,
    bias: Input | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    flip: bool = False,
    padding_mode: str = "zeros",
    layout: str = "channels_first",
    algorithm: str = "auto",
    dtype: DTypeLike | None = None,
    output_padding: PerAxis = 0,
    activation: str | None = None,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """The adjoint of `conv` with the same filters and options, plus a bias.

    `x` has one channel per filter; the result and `bias` have the C channels that `conv` would
    take. An axis of n cells grows to ``(n - 1) * stride + span - low - high``, or to
    ``n * stride`` under ``padding="same"``, and then by `output_padding` at its high end.
    Cells that no window reaches hold the bias.
    """
    options = conv_options(stride, padding, dilation, groups, flip, padding_mode, layout, algorithm)
    arrays = {"y": as_array("x", x), "w": as_array("w", w)}
    extra = plain("output_padding", output_padding)
    problem = transposed_problem(
        arrays["y"].shape, arrays["w"].shape, options, working_type(dtype, x, w), extra
    )
    epilogue = Epilogue.of(bias is not None, activation)
    job = conv_job(problem, "grad_input", options.algorithm, epilogue, is_floating(x, w))
    add_bias(job, arrays, bias)
    return _run(job, arrays, arrays["y"].shape, out, context)


@operation
def conv_grad_input(
    dy: Input,
    w: Input,
    input_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    flip: bool = False,
    padding_mode: str = "zeros",
    layout: str = "channels_first",
    algorithm: str = "auto",
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """The gradient of `conv` for an `x` of `input_shape`, given the gradient `dy` of its result."""
    options = conv_options(stride, padding, dilation, groups, flip, padding_mode, layout, algorithm)
    arrays = {"y": as_array("dy", dy), "w": as_array("w", w)}
    x_shape = shape_of("input_shape", input_shape)
    problem = conv_problem(x_shape, arrays["w"].shape, options, working_type(dtype, dy, w))
    _check_dy(problem, x_shape, arrays["y"].shape)
    job = conv_job(problem, "grad_input", options.algorithm, floating=is_floating(dy, w))
    return _run(job, arrays, x_shape, out, context)


@operation
def conv_grad_weight(
    x: Input,
    dy: Input,
    weight_shape: Sequence[int],
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    flip: bool = False,
    padding_mode: str = "zeros",
    layout: str = "channels_first",
    algorithm: str = "auto",
    dtype: DTypeLike | None = None,
    scale: float = 1,
    accumulate: bool = False,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """`scale` times the gradient of `conv` for filters of `weight_shape`.

    With `accumulate` it is added to `out`. The sum has a fixed order, so it repeats to the bit.
    """
    options = conv_options(stride, padding, dilation, groups, flip, padding_mode, layout, algorithm)
    arrays = {"x": as_array("x", x), "y": as_array("dy", dy)}
    w_shape = shape_of("weight_shape", weight_shape)
    problem = conv_problem(arrays["x"].shape, w_shape, options, working_type(dtype, x, dy))
    _check_dy(problem, arrays["x"].shape, arrays["y"].shape)
    epilogue = IDENTITY.adding(bool(accumulate))
    job = conv_job(problem, "grad_weight", options.algorithm, epilogue, is_floating(x, dy))
    values = {"scale": real_number("scale", scale)}
    return execute(job, arrays, out, context, values=values)[0]


@operation
def conv_grad_bias(
    dy: Input,
    weight_shape: Sequence[int],
    *,
    layout: str = "channels_first",
    scale: float = 1,
    accumulate: bool = False,
    out: Array | None = None,
    context: Context = None,
) -> Any:
    """`scale` times the gradient of `conv` for its bias; with `accumulate`, added to `out`."""
    y, w_shape = as_array("dy", dy), shape_of("weight_shape", weight_shape)
    job = bias_grad_job(y.shape, w_shape, layout, working_type(None, dy), bool(accumulate))
    values = {"scale": real_number("scale", scale)}
    return execute(job, {"y": y}, out, context, values=values)[0]


def is_floating(*operands: Input) -> bool:
    return floating_type(operands) is not None


def add_bias(job: ConvJob, arrays: dict[str, Array], bias: Input | None) -> None:
    if bias is not None:
        arrays["bias"] = as_array("bias", bias)
        if arrays["bias"].shape != job.inputs["bias"].shape:
            raise ValueError(
                f"bias must have shape {job.inputs['bias'].shape}, one entry per channel of the "
                f"result; got {arrays['bias'].shape}"
            )


def shape_as_given(problem: ConvProblem, name: str, given: Shape) -> Shape:
    """The shape of "x" or "y", without the batch axis if the caller's `given` has none."""
    shape = problem.shape(name)
    return shape if len(given) == len(shape) else problem.layout.without_batch(shape)


def _check_dy(problem: ConvProblem, x_shape: Shape, dy_shape: Shape) -> None:
    expected = shape_as_given(problem, "y", x_shape)
    if dy_shape != expected:
        raise ValueError(f"dy must have the convolution's shape {expected}, got {dy_shape}")


def _run(job: ConvJob, arrays: dict[str, Array], given: Shape, out: Any, context: Context) -> Any:
    shape = shape_as_given(job.problem, PASSES[job.kind][2], given)
    return execute(job, arrays, out, context, shape=shape)[0]
