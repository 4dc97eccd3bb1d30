"""Extremes, ranks and grey morphology of Dask arrays. `output` is a dtype."""

from typing import Any

from clconv.dask.halos import Typed, lazily
from clconv.ndimage.recipes import grey
from clconv.ndimage.running import Ints, Modes
from clconv.ops.arguments import Input, operation


@operation
def minimum_filter(
    input: Any, size: Ints | None = None, footprint: Input | None = None, output: Typed = None,
    mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.minimum_filter`, lazily."""
    options = ("min", False, size, footprint, None, mode, cval, origin, axes)
    return lazily(grey.extreme, input, output, *options)


@operation
def maximum_filter(
    input: Any, size: Ints | None = None, footprint: Input | None = None, output: Typed = None,
    mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.maximum_filter`, lazily."""
    options = ("max", False, size, footprint, None, mode, cval, origin, axes)
    return lazily(grey.extreme, input, output, *options)


@operation
def minimum_filter1d(
    input: Any, size: int, axis: int = -1, output: Typed = None, mode: str = "reflect",
    cval: float = 0.0, origin: int = 0,
) -> Any:  # fmt: skip
    """`clconv.ndimage.minimum_filter1d`, lazily."""
    return lazily(grey.extreme_line, input, output, "min", size, axis, mode, cval, origin)


@operation
def maximum_filter1d(
    input: Any, size: int, axis: int = -1, output: Typed = None, mode: str = "reflect",
    cval: float = 0.0, origin: int = 0,
) -> Any:  # fmt: skip
    """`clconv.ndimage.maximum_filter1d`, lazily."""
    return lazily(grey.extreme_line, input, output, "max", size, axis, mode, cval, origin)


@operation
def rank_filter(
    input: Any, rank: int, size: Ints | None = None, footprint: Input | None = None,
    output: Typed = None, mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.rank_filter`, lazily."""
    options = (rank, False, size, footprint, None, mode, cval, origin, axes)
    return lazily(grey.ranked, input, output, *options)


@operation
def median_filter(
    input: Any, size: Ints | None = None, footprint: Input | None = None, output: Typed = None,
    mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.median_filter`, lazily."""
    options = (50, True, size, footprint, None, mode, cval, origin, axes)
    return lazily(grey.ranked, input, output, *options)


@operation
def percentile_filter(
    input: Any, percentile: float, size: Ints | None = None, footprint: Input | None = None,
    output: Typed = None, mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.percentile_filter`, lazily."""
    options = (percentile, True, size, footprint, None, mode, cval, origin, axes)
    return lazily(grey.ranked, input, output, *options)


@operation
def grey_erosion(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.grey_erosion`, lazily."""
    options = ("min", False, size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.extreme, input, output, *options)


@operation
def grey_dilation(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.grey_dilation`, lazily."""
    options = ("max", True, size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.extreme, input, output, *options)


@operation
def grey_opening(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.grey_opening`, lazily."""
    options = ("min", size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.opened_or_closed, input, output, *options)


@operation
def grey_closing(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.grey_closing`, lazily."""
    options = ("max", size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.opened_or_closed, input, output, *options)


@operation
def white_tophat(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.white_tophat`, lazily."""
    options = ("min", size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.top_hat, input, output, *options)


@operation
def black_tophat(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.black_tophat`, lazily."""
    options = ("max", size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.top_hat, input, output, *options)


@operation
def morphological_gradient(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.morphological_gradient`, lazily."""
    options = (grey.GRADIENT, size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.contrast, input, output, *options)


@operation
def morphological_laplace(
    input: Any, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Typed = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.morphological_laplace`, lazily."""
    options = (grey.LAPLACE, size, footprint, structure, mode, cval, origin, axes)
    return lazily(grey.contrast, input, output, *options)
