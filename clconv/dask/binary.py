"""The binary morphology of Dask arrays, as far as a halo suffices."""

from typing import Any

from clconv.dask.halos import Typed, lazily
from clconv.ndimage.recipes import binary
from clconv.ndimage.recipes.binary import Morph
from clconv.ndimage.running import Ints
from clconv.ops.arguments import Input, operation


@operation
def binary_erosion(
    input: Any, structure: Input | None = None, iterations: int = 1, mask: Any = None,
    output: Typed = None, border_value: int = 0, origin: Ints = 0, brute_force: bool = False, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.binary_erosion`, lazily. `iterations` must be at least one."""
    morphs = [Morph(False, structure, border_value, origin, axes)]
    return lazily(binary.morphed, input, output, morphs, iterations, mask=mask)


@operation
def binary_dilation(
    input: Any, structure: Input | None = None, iterations: int = 1, mask: Any = None,
    output: Typed = None, border_value: int = 0, origin: Ints = 0, brute_force: bool = False, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.binary_dilation`, lazily. `iterations` must be at least one."""
    morphs = [Morph(True, structure, border_value, origin, axes)]
    return lazily(binary.morphed, input, output, morphs, iterations, mask=mask)


@operation
def binary_opening(
    input: Any, structure: Input | None = None, iterations: int = 1, output: Typed = None,
    origin: Ints = 0, mask: Any = None, border_value: int = 0, brute_force: bool = False, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.binary_opening`, lazily. `iterations` must be at least one."""
    morphs = [Morph(dilates, structure, border_value, origin, axes) for dilates in (False, True)]
    return lazily(binary.morphed, input, output, morphs, iterations, mask=mask)


@operation
def binary_closing(
    input: Any, structure: Input | None = None, iterations: int = 1, output: Typed = None,
    origin: Ints = 0, mask: Any = None, border_value: int = 0, brute_force: bool = False, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.binary_closing`, lazily. `iterations` must be at least one."""
    morphs = [Morph(dilates, structure, border_value, origin, axes) for dilates in (True, False)]
    return lazily(binary.morphed, input, output, morphs, iterations, mask=mask)


@operation
def binary_hit_or_miss(
    input: Any, structure1: Input | None = None, structure2: Input | None = None,
    output: Typed = None, origin1: Ints = 0, origin2: Ints | None = None, *,
    axes: Ints | None = None,
) -> Any:  # fmt: skip
    """`clconv.ndimage.binary_hit_or_miss`, lazily."""
    return lazily(binary.hit_or_miss, input, output, structure1, structure2, origin1, origin2, axes)
