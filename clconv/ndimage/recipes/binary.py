"""Binary morphology: extremes of truths, one byte to a cell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.options import Shape, integer
from clconv.families.filter.job import Spread
from clconv.families.filter.stencil import Pass, Reach, Stencil
from clconv.ndimage.recipes import arguments as args
from clconv.ndimage.recipes.recipe import BOOL, Recipe, Value
from clconv.ops.arguments import real_number


class Morph(NamedTuple):
    """One erosion or dilation, of the cells in which the recipe's mask is true, if it has one."""

    dilates: bool
    structure: Any
    border_value: Any
    origin: Any
    axes: Any

    def window(self, ndim: int) -> Pass:
        """The cells that a result reads."""
        axes, origin = args.filtered_axes(self.axes, ndim), self.origin
        structure = _structure("structure", self.structure, axes)
        if self.dilates:
            origin = args.mirrored_origin(structure.shape, origin, axes)
            structure = np.asarray(np.flip(structure))
        structure = args.expanded(structure, axes, ndim)
        return Pass.of(args.window_reach(structure.shape, origin, axes, "constant"), structure)

    def has_centre(self, ndim: int) -> bool:
        """Then it changes each cell at most once, however often it is repeated."""
        window = self.window(ndim)
        return bool(window.footprint[tuple(reach.low for reach in window.reach)])


def _structure(name: str, structure: Any, axes: Shape) -> NDArray[np.bool_]:
    """By default a cell, and its two neighbours on each axis."""
    if structure is None:
        return np.asarray(abs(np.indices((3,) * len(axes)) - 1).sum(0) <= 1)
    return args.window_array(name, structure, bool, axes)


def _stencil(morph: Morph, ndim: int) -> Stencil | None:
    """None if the structure has no true cell."""
    window = morph.window(ndim)
    if not window.footprint.any():
        return None
    passes = [window]
    if window.footprint.all() and window.axes:
        reach = [
            [own if i == n else Reach() for i, own in enumerate(window.reach)] for n in window.axes
        ]
        passes = list(map(Pass.of, reach))
    border = abs(real_number("border_value", morph.border_value)) >= 1
    return Stencil("max" if morph.dilates else "min", tuple(passes), border)


def _times(recipe: Recipe, image: Value, morph: Morph, times: int, mask: Value | None) -> Value:
    stencil = _stencil(morph, recipe.ndim)
    for _ in range(times):
        if stencil:
            changed = recipe.stencil(stencil, image)
        else:
            changed = recipe.cells(str(int(not morph.dilates)), [image], BOOL)
        image = recipe.cells("c ? a : b", [changed, image, mask], BOOL) if mask else changed
    return image


def _truths(recipe: Recipe) -> tuple[Value, Value | None]:
    mask = recipe.images.get("mask")
    return recipe.truth(recipe.real_image()), mask and recipe.truth(mask)


def _as_result(recipe: Recipe, value: Value) -> Value:
    return recipe.cast(value, recipe.settle_result(default=BOOL))


def morphed(recipe: Recipe, morphs: Sequence[Morph], iterations: Any) -> Value:
    """Each of `morphs` so many times."""
    image, mask = _truths(recipe)
    for morph in morphs:
        image = _times(recipe, image, morph, integer("iterations", iterations, 1), mask)
    return _as_result(recipe, image)


def round_of(recipe: Recipe, morph: Morph) -> Value:
    """At least one `morph`, which has its centre, and as many more as a spread is worth."""
    image, mask = _truths(recipe)
    allowed = mask or recipe.cells("1", [image], BOOL)
    if recipe.ndim:
        image = recipe.spread(Spread(morph.window(recipe.ndim), morph.dilates), image, allowed)
    return _as_result(recipe, _times(recipe, image, morph, 1, mask))


def of_truths(recipe: Recipe, formula: str) -> Value:
    """`formula` of whether each cell ``a`` is true."""
    image, _ = _truths(recipe)
    return _as_result(recipe, recipe.cells(formula, [image], BOOL))


def hit_or_miss(
    recipe: Recipe, structure1: Any, structure2: Any, origin1: Any, origin2: Any, axes: Any
) -> Value:
    (image, _), filtered = _truths(recipe), args.filtered_axes(axes, recipe.ndim)
    hits = _structure("structure1", structure1, filtered)
    misses = ~hits if structure2 is None else _structure("structure2", structure2, filtered)
    origin2 = origin1 if origin2 is None else origin2
    # What lies outside the image is no hit, and so is a miss.
    absent = recipe.cells("!a", [image], BOOL)
    fits = [
        _times(recipe, image, Morph(False, hits, 0, origin1, axes), 1, None),
        _times(recipe, absent, Morph(False, misses, 1, origin2, axes), 1, None),
    ]
    return _as_result(recipe, recipe.cells("a & b", fits, BOOL))
