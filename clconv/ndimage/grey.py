"""Extremes, ranks and grey morphology."""

from typing import Any

from clconv.ndimage.recipes import grey
from clconv.ndimage.running import Ints, Modes, Result, apply
from clconv.ops.arguments import Context, Input, operation


@operation
def minimum_filter(
    input: Input, size: Ints | None = None, footprint: Input | None = None, output: Result = None,
    mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
    context: Context = None,
) -> Any:  # fmt: skip
    """The least cell of each window, or NaN if the window has one.

    Args:
        input: The image, of any real dtype.
        size: The window as a box: an int, or one per filtered axis. The cost hardly depends on it.
        footprint: The window as an array that is true at its cells, in place of `size`.
        mode: As in `correlate`; for a box, also one per filtered axis.

    The other arguments are those of `correlate`.
    """
    options = ("min", False, size, footprint, None, mode, cval, origin, axes)
    return apply(grey.extreme, input, output, context, *options)


@operation
def maximum_filter(
    input: Input, size: Ints | None = None, footprint: Input | None = None, output: Result = None,
    mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
    context: Context = None,
) -> Any:  # fmt: skip
    """As `minimum_filter`, with the greatest cell."""
    options = ("max", False, size, footprint, None, mode, cval, origin, axes)
    return apply(grey.extreme, input, output, context, *options)


@operation
def minimum_filter1d(
    input: Input, size: int, axis: int = -1, output: Result = None, mode: str = "reflect",
    cval: float = 0.0, origin: int = 0, *, context: Context = None,
) -> Any:  # fmt: skip
    """As `minimum_filter`, along one axis."""
    return apply(grey.extreme_line, input, output, context, "min", size, axis, mode, cval, origin)


@operation
def maximum_filter1d(
    input: Input, size: int, axis: int = -1, output: Result = None, mode: str = "reflect",
    cval: float = 0.0, origin: int = 0, *, context: Context = None,
) -> Any:  # fmt: skip
    """As `maximum_filter`, along one axis."""
    return apply(grey.extreme_line, input, output, context, "max", size, axis, mode, cval, origin)


@operation
def rank_filter(
    input: Input, rank: int, size: Ints | None = None, footprint: Input | None = None,
    output: Result = None, mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *,
    axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """The cell at place `rank`, from zero, among each window's cells in ascending order.

    A negative `rank` counts from the greatest. A NaN ranks above every number, as in `numpy.sort`.
    The other arguments are those of `minimum_filter`.
    """
    options = (rank, False, size, footprint, None, mode, cval, origin, axes)
    return apply(grey.ranked, input, output, context, *options)


@operation
def median_filter(
    input: Input, size: Ints | None = None, footprint: Input | None = None, output: Result = None,
    mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None,
    context: Context = None,
) -> Any:  # fmt: skip
    """As `rank_filter`, with the middle cell; of an even count, the greater of the two."""
    options = (50, True, size, footprint, None, mode, cval, origin, axes)
    return apply(grey.ranked, input, output, context, *options)


@operation
def percentile_filter(
    input: Input, percentile: float, size: Ints | None = None, footprint: Input | None = None,
    output: Result = None, mode: Modes = "reflect", cval: float = 0.0, origin: Ints = 0, *,
    axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """As `rank_filter`, at that share of the window. A negative one counts back from 100."""
    options = (percentile, True, size, footprint, None, mode, cval, origin, axes)
    return apply(grey.ranked, input, output, context, *options)


@operation
def grey_erosion(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """As `minimum_filter`. The values of `structure`, if given, are first taken from the cells."""
    options = ("min", False, size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.extreme, input, output, context, *options)


@operation
def grey_dilation(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """As `maximum_filter` with the window reversed. `structure` is first added to the cells."""
    options = ("max", True, size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.extreme, input, output, context, *options)


@operation
def grey_opening(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """`grey_erosion`, then `grey_dilation`: it removes bright details smaller than the window."""
    options = ("min", size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.opened_or_closed, input, output, context, *options)


@operation
def grey_closing(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """`grey_dilation`, then `grey_erosion`: it fills dark details smaller than the window."""
    options = ("max", size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.opened_or_closed, input, output, context, *options)


@operation
def white_tophat(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """The image less its `grey_opening`."""
    options = ("min", size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.top_hat, input, output, context, *options)


@operation
def black_tophat(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """Its `grey_closing` less the image."""
    options = ("max", size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.top_hat, input, output, context, *options)


@operation
def morphological_gradient(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """The dilation less the erosion. As in SciPy, `output` counts only if it is an array."""
    options = (grey.GRADIENT, size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.contrast, input, output, context, *options)


@operation
def morphological_laplace(
    input: Input, size: Ints | None = None, footprint: Input | None = None,
    structure: Input | None = None, output: Result = None, mode: Modes = "reflect",
    cval: float = 0.0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """The dilation plus the erosion, less twice the image. `output` must be an array to count."""
    options = (grey.LAPLACE, size, footprint, structure, mode, cval, origin, axes)
    return apply(grey.contrast, input, output, context, *options)
