"""Extremes and ranks over windows, and the grey morphology that is made of them."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite, isnan
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import FLOAT32, FLOAT64, DType, common_type, is_float
from clconv.core.options import integer
from clconv.families.filter.stencil import Pass, Stencil
from clconv.ndimage.recipes import arguments as args
from clconv.ndimage.recipes.linear import line_of_box, lines_of_box
from clconv.ndimage.recipes.precision import Bounds
from clconv.ndimage.recipes.recipe import BOOL, Recipe, Value
from clconv.ops.arguments import real_number

Extreme: TypeAlias = Literal["min", "max"]
_EXTREMES: tuple[Extreme, Extreme] = ("min", "max")
UINT8 = np.dtype(np.uint8)
#: The formulas of `contrast`.
GRADIENT, LAPLACE = "a - b", "a + b - c - c"


class Options(NamedTuple):
    """As the functions take them."""

    size: Any
    footprint: Any
    structure: Any
    mode: Any
    cval: Any
    origin: Any
    axes: Any


def _stencil(kind: Extreme, passes: Sequence[Pass], cval: float, nan_wins: bool = True) -> Stencil:
    """Unless a NaN wins, it ranks last."""
    return Stencil(kind, tuple(passes), cval, nan_is_least=nan_wins and kind == "min")


def _as_cell(cval: float, dtype: DType) -> float:
    """What C makes of it in that type. Where C says nothing, the nearest value."""
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return cval if isnan(cval) else float(np.array(cval).astype(dtype))
    if dtype != BOOL and abs(cval) < 2**63:
        return int(np.array(int(cval)).astype(dtype))
    if isnan(cval) or dtype == BOOL:
        return int(abs(cval) >= 1)
    return int(np.iinfo(dtype).max if cval > 0 else np.iinfo(dtype).min)


def _by_lines(
    recipe: Recipe, kind: Extreme, image: Value, passes: Sequence[Pass], cval: float, result: DType,
    nan_wins: bool = True,
) -> Value:  # fmt: skip
    """SciPy compares `cval` as a float64, and casts to `result` after each pass."""
    if not passes:
        return recipe.cast(image, result)
    least, most = Bounds.of(image.dtype)
    if not any(step.reach[step.axes[0]].mode == "zeros" for step in passes):
        cval = 0.0
    is_unseen = cval >= most if kind == "min" else cval <= least
    outside = _as_cell(np.copysign(np.inf, cval) if is_unseen and cval else cval, image.dtype)
    is_held = is_unseen or outside == cval or (is_float(image.dtype) and result == image.dtype)
    keeps_order = np.can_cast(image.dtype, result) or is_float(result)
    if len(passes) > 1 and not (is_held and keeps_order):
        first = _by_lines(recipe, kind, image, passes[:1], cval, result, nan_wins)
        return _by_lines(recipe, kind, first, passes[1:], cval, result, nan_wins)
    if not is_held:
        is_single = not isfinite(cval) or _as_cell(cval, FLOAT32) == cval or result != FLOAT64
        image = recipe.cast(image, recipe.real_type(image) if is_single else FLOAT64)
        outside = _as_cell(cval, image.dtype)
    return recipe.cast(recipe.stencil(_stencil(kind, passes, outside, nan_wins), image), result)


def _shifted(recipe: Recipe, kind: Extreme, image: Value, window: Pass, cval: float) -> Value:
    """With a structure, whose weights are added to the cells."""
    real = recipe.real_type(image)
    stencil = Stencil(kind, (window,), cval, real)
    if is_float(image.dtype):
        return recipe.stencil(stencil, image, real)
    # SciPy adds in the image's type, which wraps around; but for the first tap, in float64.
    first = np.zeros(window.taps, bool)
    first.flat[window.footprint.argmax()] = True
    one, rest = (
        Pass.of(window.reach, taps, window.weights) for taps in (first, window.footprint ^ first)
    )
    found = recipe.stencil(replace(stencil, passes=(one,)), image, real)
    if rest.footprint.any():
        others = recipe.stencil(_stencil(kind, [rest], cval), image)
        found = recipe.cells(f"{kind.upper()}(a, b)", [found, others], real)
    return found


def _noted(recipe: Recipe, options: Options) -> None:
    if options.size is not None and options.footprint is not None:
        recipe.warn("ignoring size because footprint is set")


def _extreme(
    recipe: Recipe, kind: Extreme, image: Value, options: Options, result: DType, flips: bool
) -> Value:
    """With `flips`, the window is read backward, as a dilation reads it."""
    _noted(recipe, options)
    size, footprint, structure, mode, _, origin, _ = options
    axes, (cval,) = args.filtered_axes(options.axes, recipe.ndim), recipe.cvals(options.cval)
    if structure is not None:
        structure = args.window_array("structure", structure, float, axes)
        footprint = np.ones(structure.shape) if footprint is None else footprint
    if footprint is not None:
        footprint = args.window_array("footprint", footprint, bool, axes)
        if not footprint.any():
            raise ValueError("the footprint has no true cell")
        if structure is not None and structure.shape != footprint.shape:
            raise ValueError(
                f"structure and footprint differ in shape: {structure.shape}, {footprint.shape}"
            )
        size = footprint.shape
    if size is None:
        raise ValueError("give a size or a footprint")
    if flips:
        taps = [args.checked_taps(real_number("size", n)) for n in args.each("size", size, axes)]
        origin = args.mirrored_origin(taps, origin, axes)
    if footprint is None or (structure is None and footprint.all()):
        passes = lines_of_box(recipe, size, mode, origin, axes)
        return _by_lines(recipe, kind, image, passes, cval, result)

    def placed(array: NDArray[Any]) -> NDArray[Any]:
        return args.expanded(np.asarray(np.flip(array)) if flips else array, axes, recipe.ndim)

    reach = args.window_reach(placed(footprint).shape, origin, axes, mode)
    if structure is None or not structure[footprint].any():
        stencil = _stencil(kind, [Pass.of(reach, placed(footprint))], _as_cell(cval, image.dtype))
        return recipe.cast(recipe.stencil(stencil, image), result)
    window = Pass.of(reach, placed(footprint), placed(-structure if kind == "min" else structure))
    image = _as_bytes(recipe, image, options)
    return recipe.cast(_shifted(recipe, kind, image, window, _as_cell(cval, image.dtype)), result)


def _as_bytes(recipe: Recipe, image: Value, options: Options) -> Value:
    """SciPy adds a structure to truths as if they were bytes."""
    is_added = image.dtype == BOOL and options.structure is not None
    return recipe.cast(image, UINT8) if is_added else image


def extreme(recipe: Recipe, kind: Extreme, flips: bool, *options: Any) -> Value:
    image = recipe.real_image()
    return _extreme(recipe, kind, image, Options(*options), recipe.result_type(), flips)


def extreme_line(
    recipe: Recipe, kind: Extreme, size: Any, axis: Any, mode: Any, cval: Any, origin: Any
) -> Value:
    image, passes = recipe.real_image(), line_of_box(recipe, size, axis, mode, origin)
    return _by_lines(recipe, kind, image, passes, recipe.cvals(cval)[0], recipe.result_type())


def _morphed(recipe: Recipe, kind: Extreme, image: Value, options: Options, result: DType) -> Value:
    """An erosion or a dilation."""
    return _extreme(recipe, kind, image, options, result, flips=kind == "max")


def in_turn(recipe: Recipe, first: Extreme, *given: Any) -> Value:
    """An opening if the minimum comes `first`, and else a closing."""
    options = Options(*given)
    image, result = _as_bytes(recipe, recipe.real_image(), options), recipe.result_type()
    between = _morphed(recipe, first, image, options, image.dtype)
    last = UINT8 if result == BOOL and image.dtype == UINT8 else result
    second = _EXTREMES[first == "min"]
    return recipe.cast(_morphed(recipe, second, between, options, last), result)


def _arithmetic(recipe: Recipe, formula: str, sources: Sequence[Value], result: DType) -> Value:
    computed = common_type(*(one.dtype for one in sources))
    if computed == BOOL:
        raise TypeError("truths cannot be subtracted; convert the input to uint8")
    if is_float(computed) and not is_float(result):
        return recipe.cast(recipe.cells(formula, sources, computed), result)
    return recipe.cells(formula, sources, result, computed)


def top_hat(recipe: Recipe, first: Extreme, *options: Any) -> Value:
    """The white one if the minimum comes `first`."""
    sources = [recipe.real_image(), in_turn(recipe, first, *options)]
    if all(one.dtype == BOOL for one in sources):
        return recipe.cells("a != b", sources, BOOL)
    return _arithmetic(recipe, "a - b" if first == "min" else "b - a", sources, sources[1].dtype)


def contrast(recipe: Recipe, formula: str, *given: Any) -> Value:
    """`formula` of the dilation ``a``, the erosion ``b`` and, if it names it, the image ``c``."""
    image, options = recipe.real_image(), Options(*given)
    result = recipe.result_type(default=image.dtype)
    dilated = _morphed(recipe, "max", image, options, image.dtype)
    sources = [dilated, _morphed(recipe, "min", image, options, result), image]
    return _arithmetic(recipe, formula, sources[: 2 + ("c" in formula)], result)


def ranked(recipe: Recipe, rank: Any, is_percentile: bool, *given: Any) -> Value:
    image, options = recipe.real_image(), Options(*given)
    _noted(recipe, options)
    axes, footprint = args.filtered_axes(options.axes, recipe.ndim), options.footprint
    if footprint is None:
        if options.size is None:
            raise ValueError("give a size or a footprint")
        sizes = [integer("size", n, 1) for n in args.each("size", options.size, axes)]
        args.checked_taps(np.prod(sizes, dtype=float))
        footprint = np.ones(sizes, bool)
    footprint = args.expanded(
        args.window_array("footprint", footprint, bool, axes), axes, recipe.ndim
    )
    count = int(footprint.sum())
    place = _percentile_rank(rank, count) if is_percentile else integer("rank", rank)
    if not -count <= place < count:
        raise ValueError(f"rank {place} is not within the footprint's {count} cells")
    place, result, (cval,) = place % count, recipe.result_type(), recipe.cvals(options.cval)

    is_extreme, kind = place in (0, count - 1), _EXTREMES[place > 0]
    if is_extreme and footprint.all():
        origins = args.on_all_axes("origin", options.origin, axes, recipe.ndim)
        lengths, shifts = [footprint.shape[n] for n in axes], [origins[n] for n in axes]
        passes = lines_of_box(recipe, lengths, options.mode, shifts, axes)
        return _by_lines(recipe, kind, image, passes, cval, result, nan_wins=False)
    reach = args.window_reach(footprint.shape, options.origin, axes, options.mode)
    window, outside = (Pass.of(reach, footprint),), _as_cell(cval, image.dtype)
    stencil = Stencil(kind if is_extreme else "rank", window, outside, rank=place)
    return recipe.cast(recipe.stencil(stencil, image), result)


def _percentile_rank(percentile: Any, count: int) -> int:
    if not -100 <= (share := real_number("percentile", percentile)) <= 100:
        raise ValueError(f"percentile must be -100 to 100, got {percentile}")
    return min(int(count * (share + 100 * (share < 0)) / 100), count - 1)
