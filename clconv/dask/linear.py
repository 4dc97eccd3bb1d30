"""Correlations, smoothing and derivatives of Dask arrays. `output` is a dtype."""

from collections.abc import Sequence
from typing import Any

from clconv.dask.halos import Typed, lazily
from clconv.ndimage.recipes import linear
from clconv.ndimage.running import Ints, Modes
from clconv.ops.arguments import Input, operation


@operation
def correlate(
    input: Any, weights: Input, output: Typed = None, mode: str = "reflect", cval: complex = 0.0,
    origin: Ints = 0, *, axes: Ints | None = None, algorithm: str = "auto",
) -> Any:  # fmt: skip
    """`clconv.ndimage.correlate`, lazily."""
    return lazily(linear.dense, input, output, weights, mode, cval, origin, axes, algorithm, False)


@operation
def convolve(
    input: Any, weights: Input, output: Typed = None, mode: str = "reflect", cval: complex = 0.0,
    origin: Ints = 0, *, axes: Ints | None = None, algorithm: str = "auto",
) -> Any:  # fmt: skip
    """`clconv.ndimage.convolve`, lazily."""
    return lazily(linear.dense, input, output, weights, mode, cval, origin, axes, algorithm, True)


@operation
def correlate1d(
    input: Any, weights: Input, axis: int = -1, output: Typed = None, mode: str = "reflect",
    cval: complex = 0.0, origin: int = 0,
) -> Any:  # fmt: skip
    """`clconv.ndimage.correlate1d`, lazily."""
    return lazily(linear.dense_line, input, output, weights, axis, mode, cval, origin, False)


@operation
def convolve1d(
    input: Any, weights: Input, axis: int = -1, output: Typed = None, mode: str = "reflect",
    cval: complex = 0.0, origin: int = 0,
) -> Any:  # fmt: skip
    """`clconv.ndimage.convolve1d`, lazily."""
    return lazily(linear.dense_line, input, output, weights, axis, mode, cval, origin, True)


@operation
def gaussian_filter(
    input: Any, sigma: float | Sequence[float], order: Ints = 0, output: Typed = None,
    mode: Modes = "reflect", cval: complex = 0.0, truncate: float = 4.0, *,
    radius: int | Sequence[int | None] | None = None, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.gaussian_filter`, lazily."""
    return lazily(linear.gaussian, input, output, sigma, order, mode, cval, truncate, radius, axes)


@operation
def gaussian_filter1d(
    input: Any, sigma: float, axis: int = -1, order: int = 0, output: Typed = None,
    mode: str = "reflect", cval: complex = 0.0, truncate: float = 4.0, *, radius: int | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.gaussian_filter1d`, lazily."""
    options = (sigma, axis, order, mode, cval, truncate, radius)
    return lazily(linear.gaussian_line, input, output, *options)


@operation
def uniform_filter(
    input: Any, size: Ints = 3, output: Typed = None, mode: Modes = "reflect", cval: complex = 0.0,
    origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.uniform_filter`, lazily."""
    return lazily(linear.uniform, input, output, size, mode, cval, origin, axes)


@operation
def uniform_filter1d(
    input: Any, size: int, axis: int = -1, output: Typed = None, mode: str = "reflect",
    cval: complex = 0.0, origin: int = 0,
) -> Any:  # fmt: skip
    """`clconv.ndimage.uniform_filter1d`, lazily."""
    return lazily(linear.uniform_line, input, output, size, axis, mode, cval, origin)


@operation
def sobel(
    input: Any, axis: int = -1, output: Typed = None, mode: Modes = "reflect", cval: complex = 0.0,
) -> Any:  # fmt: skip
    """`clconv.ndimage.sobel`, lazily."""
    return lazily(linear.edges, input, output, axis, mode, cval, 2)


@operation
def prewitt(
    input: Any, axis: int = -1, output: Typed = None, mode: Modes = "reflect", cval: complex = 0.0,
) -> Any:  # fmt: skip
    """`clconv.ndimage.prewitt`, lazily."""
    return lazily(linear.edges, input, output, axis, mode, cval, 1)


@operation
def laplace(
    input: Any, output: Typed = None, mode: Modes = "reflect", cval: complex = 0.0, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.laplace`, lazily."""
    return lazily(linear.laplace, input, output, mode, cval, axes)


@operation
def gaussian_laplace(
    input: Any, sigma: float | Sequence[float], output: Typed = None, mode: Modes = "reflect",
    cval: complex = 0.0, *, axes: Ints | None = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """`clconv.ndimage.gaussian_laplace`, lazily."""
    return lazily(linear.gaussian_laplace, input, output, sigma, mode, cval, axes, *kwargs.items())


@operation
def gaussian_gradient_magnitude(
    input: Any, sigma: float | Sequence[float], output: Typed = None, mode: Modes = "reflect",
    cval: complex = 0.0, *, axes: Ints | None = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """`clconv.ndimage.gaussian_gradient_magnitude`, lazily."""
    return lazily(
        linear.gradient_magnitude, input, output, sigma, mode, cval, axes, *kwargs.items()
    )
