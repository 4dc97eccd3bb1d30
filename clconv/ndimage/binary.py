"""Binary morphology."""

from typing import Any

from clconv.ndimage.recipes import binary
from clconv.ndimage.recipes.binary import Morph
from clconv.ndimage.repeating import filled, repeated
from clconv.ndimage.running import Ints, Result, apply
from clconv.ops.arguments import Context, Input, operation


@operation
def binary_erosion(
    input: Input, structure: Input | None = None, iterations: int = 1, mask: Input | None = None,
    output: Result = None, border_value: int = 0, origin: Ints = 0, brute_force: bool = False, *,
    axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """Keeps the cells around which all of `structure` lies on true cells.

    Args:
        input: The image. Any cell but zero is true.
        structure: The window; by default a cell and its two neighbours on each axis.
        iterations: How often to erode. Less than one means until nothing changes.
        mask: If given, only the cells in which it is true may change.
        output: An array to fill. As in SciPy, a new result holds booleans whatever this says.
        border_value: The truth of the cells outside the image.
        brute_force: It chooses between SciPy's methods, and has no effect here.

    The other arguments are those of `correlate`.
    """
    morphs = [Morph(False, structure, border_value, origin, axes)]
    return repeated(morphs, iterations, input, mask, output, context)


@operation
def binary_dilation(
    input: Input, structure: Input | None = None, iterations: int = 1, mask: Input | None = None,
    output: Result = None, border_value: int = 0, origin: Ints = 0, brute_force: bool = False, *,
    axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """Lays `structure` on every true cell. The arguments are those of `binary_erosion`."""
    morphs = [Morph(True, structure, border_value, origin, axes)]
    return repeated(morphs, iterations, input, mask, output, context)


@operation
def binary_opening(
    input: Input, structure: Input | None = None, iterations: int = 1, output: Result = None,
    origin: Ints = 0, mask: Input | None = None, border_value: int = 0, brute_force: bool = False,
    *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """Erodes `iterations` times, then dilates as often."""
    morphs = [Morph(dilates, structure, border_value, origin, axes) for dilates in (False, True)]
    return repeated(morphs, iterations, input, mask, output, context)


@operation
def binary_closing(
    input: Input, structure: Input | None = None, iterations: int = 1, output: Result = None,
    origin: Ints = 0, mask: Input | None = None, border_value: int = 0, brute_force: bool = False,
    *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """Dilates `iterations` times, then erodes as often."""
    morphs = [Morph(dilates, structure, border_value, origin, axes) for dilates in (True, False)]
    return repeated(morphs, iterations, input, mask, output, context)


@operation
def binary_hit_or_miss(
    input: Input, structure1: Input | None = None, structure2: Input | None = None,
    output: Result = None, origin1: Ints = 0, origin2: Ints | None = None, *,
    axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """Where all of `structure1` lies on true cells, and all of `structure2` on false ones.

    By default `structure2` is the complement of `structure1`, and `origin2` is `origin1`.
    """
    options = (structure1, structure2, origin1, origin2, axes)
    return apply(binary.hit_or_miss, input, output, context, *options)


@operation
def binary_propagation(
    input: Input, structure: Input | None = None, mask: Input | None = None, output: Result = None,
    border_value: int = 0, origin: Ints = 0, *, axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """`binary_dilation` within `mask`, until nothing changes."""
    morphs = [Morph(True, structure, border_value, origin, axes)]
    return repeated(morphs, 0, input, mask, output, context)


@operation
def binary_fill_holes(
    input: Input, structure: Input | None = None, output: Result = None, origin: Ints = 0, *,
    axes: Ints | None = None, context: Context = None,
) -> Any:  # fmt: skip
    """Makes true the false cells that no path by `structure` joins to the image's outside."""
    return filled(Morph(True, structure, 1, origin, axes), input, output, context)
