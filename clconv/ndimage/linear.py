"""Correlations, smoothing and derivatives."""

from collections.abc import Sequence
from typing import Any

from clconv.ndimage.recipes import linear
from clconv.ndimage.running import Ints, Modes, Result, apply
from clconv.ops.arguments import Context, Input, operation


@operation
def correlate(
    input: Input, weights: Input, output: Result = None, mode: str = "reflect",
    cval: complex = 0.0, origin: Ints = 0, *, axes: Ints | None = None, algorithm: str = "auto",
    context: Context = None,
) -> Any:  # fmt: skip
    """Correlates an image with `weights`. Weights that are separable are run axis by axis.

    Args:
        input: The image, of any real or complex dtype.
        weights: One axis for each axis that is filtered. Zeros are skipped, and complex weights are
            conjugated.
        output: An array to fill, or the result's dtype; by default that of `input`.
        mode: What lies outside the image: "reflect", "constant", "nearest", "mirror" or "wrap".
        cval: The value outside the image under "constant".
        origin: Shifts the window toward lower indices: an int, or one per filtered axis.
        axes: The axes to filter; by default all.
        algorithm: "auto" and "direct" sum the products as written. "fft" is quicker for large
            weights on up to three axes, but a NaN or a huge cell then spoils a whole block.
        context: Where to run; by default the arrays' context, or the default one.

    Returns:
        The filtered image. Sums are truncated to an integer dtype, as SciPy's are.
    """
    options = (weights, mode, cval, origin, axes, algorithm, False)
    return apply(linear.dense, input, output, context, *options)


@operation
def convolve(
    input: Input, weights: Input, output: Result = None, mode: str = "reflect",
    cval: complex = 0.0, origin: Ints = 0, *, axes: Ints | None = None, algorithm: str = "auto",
    context: Context = None,
) -> Any:  # fmt: skip
    """As `correlate`, with the weights and their origin reversed, and no conjugate."""
    options = (weights, mode, cval, origin, axes, algorithm, True)
    return apply(linear.dense, input, output, context, *options)


@operation
def correlate1d(
    input: Input, weights: Input, axis: int = -1, output: Result = None, mode: str = "reflect",
    cval: complex = 0.0, origin: int = 0, *, context: Context = None,
) -> Any:  # fmt: skip
    """As `correlate`, along one axis. As in SciPy, zero weights here pass on a NaN."""
    options = (weights, axis, mode, cval, origin, False)
    return apply(linear.dense_line, input, output, context, *options)


@operation
def convolve1d(
    input: Input, weights: Input, axis: int = -1, output: Result = None, mode: str = "reflect",
    cval: complex = 0.0, origin: int = 0, *, context: Context = None,
) -> Any:  # fmt: skip
    """As `convolve`, along one axis."""
    return apply(linear.dense_line, input, output, context, weights, axis, mode, cval, origin, True)


@operation
def gaussian_filter(
    input: Input, sigma: float | Sequence[float], order: Ints = 0, output: Result = None,
    mode: Modes = "reflect", cval: complex = 0.0, truncate: float = 4.0, *,
    radius: int | Sequence[int | None] | None = None, axes: Ints | None = None,
    context: Context = None,
) -> Any:  # fmt: skip
    """Smooths with a Gaussian of standard deviation `sigma`, or takes its derivative of `order`.

    The filter reaches `radius` cells each way, or else `truncate` standard deviations. `sigma`,
    `order`, `mode` and `radius` may each have one entry per filtered axis; an axis whose `sigma`
    is 0 is left alone. The other arguments are those of `correlate`.
    """
    options = (sigma, order, mode, cval, truncate, radius, axes)
    return apply(linear.gaussian, input, output, context, *options)


@operation
def gaussian_filter1d(
    input: Input, sigma: float, axis: int = -1, order: int = 0, output: Result = None,
    mode: str = "reflect", cval: complex = 0.0, truncate: float = 4.0, *,
    radius: int | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """As `gaussian_filter`, along one axis."""
    options = (sigma, axis, order, mode, cval, truncate, radius)
    return apply(linear.gaussian_line, input, output, context, *options)


@operation
def uniform_filter(
    input: Input, size: Ints = 3, output: Result = None, mode: Modes = "reflect",
    cval: complex = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """The mean of a box of `size` around each cell, at a cost that hardly depends on the size.

    `size`, `mode` and `origin` may each have one entry per filtered axis. The other arguments
    are those of `correlate`.
    """
    return apply(linear.uniform, input, output, context, size, mode, cval, origin, axes)


@operation
def uniform_filter1d(
    input: Input, size: int, axis: int = -1, output: Result = None, mode: str = "reflect",
    cval: complex = 0.0, origin: int = 0, *, context: Context = None,
) -> Any:  # fmt: skip
    """As `uniform_filter`, along one axis."""
    return apply(linear.uniform_line, input, output, context, size, axis, mode, cval, origin)


@operation
def sobel(
    input: Input, axis: int = -1, output: Result = None, mode: Modes = "reflect",
    cval: complex = 0.0, *, context: Context = None,
) -> Any:  # fmt: skip
    """Correlates with -1, 0, 1 along `axis`, and with 1, 2, 1 along every other axis."""
    return apply(linear.edges, input, output, context, axis, mode, cval, 2)


@operation
def prewitt(
    input: Input, axis: int = -1, output: Result = None, mode: Modes = "reflect",
    cval: complex = 0.0, *, context: Context = None,
) -> Any:  # fmt: skip
    """Correlates with -1, 0, 1 along `axis`, and with 1, 1, 1 along every other axis."""
    return apply(linear.edges, input, output, context, axis, mode, cval, 1)


@operation
def laplace(
    input: Input, output: Result = None, mode: Modes = "reflect", cval: complex = 0.0, *,
    axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """The sum of the second differences, 1, -2, 1, along each of `axes`."""
    return apply(linear.laplace, input, output, context, mode, cval, axes)


@operation
def gaussian_laplace(
    input: Input, sigma: float | Sequence[float], output: Result = None, mode: Modes = "reflect",
    cval: complex = 0.0, *, axes: Ints | None = None, context: Context = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """The sum of the Gaussian's second derivatives along each of `axes`.

    `kwargs` are `truncate` and `radius`, as in `gaussian_filter`.
    """
    return apply(
        linear.gaussian_laplace, input, output, context, sigma, mode, cval, axes, *kwargs.items()
    )


@operation
def gaussian_gradient_magnitude(
    input: Input, sigma: float | Sequence[float], output: Result = None, mode: Modes = "reflect",
    cval: complex = 0.0, *, axes: Ints | None = None, context: Context = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """The length of the vector of the Gaussian's first derivatives along each of `axes`.

    As in SciPy, `sigma` smooths all the image's axes. `kwargs` are `truncate` and `radius`.
    """
    return apply(
        linear.gradient_magnitude, input, output, context, sigma, mode, cval, axes, *kwargs.items()
    )
