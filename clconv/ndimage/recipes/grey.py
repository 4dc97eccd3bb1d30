"""Extremes and ranks over windows, and the grey morphology that is made of them."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import FLOAT32, FLOAT64, DType, common_type, is_float
from clconv.core.options import integer
from clconv.families.filter.stencil import Kind, Pass, Stencil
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


def _compared(
    recipe: Recipe, kind: Kind, image: Value, passes: Sequence[Pass], cval: float,
    rank: int | None = None,
) -> Value:  # fmt: skip
    """The image's type holds `cval`. A NaN wins, unless there is a `rank`; then it ranks last."""
    nan_is_least = kind == "min" and rank is None
    stencil = Stencil(kind, tuple(passes), cval, rank=rank or 0, nan_is_least=nan_is_least)
    return recipe.stencil(stencil, image, bounds=_bounds(image, stencil))


def _bounds(image: Value, stencil: Stencil) -> Bounds:
    """Of the values that it compares."""
    least, most = image.bounds
    if any(one.pads_with_cval for one in stencil.passes):
        least, most = min(least, stencil.cval), max(most, stencil.cval)
    added = stencil.passes[0].weights if stencil.passes[0].weight_bytes else np.zeros(1)
    return Bounds(least + float(added.min()), most + float(added.max()))


def _as_cell(cval: float, dtype: DType) -> float:
    """Rounded to a float. To an integer it is truncated and wraps, or past 64 bits saturates."""
    if is_float(dtype):
        with np.errstate(over="ignore"):
            return cval if isnan(cval) else float(np.array(cval).astype(dtype))
    if isnan(cval) or dtype == BOOL:
        return int(abs(cval) >= 1)
    least, most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if -(2**63) <= cval < max(2**63, most + 1):
        return (int(cval) - least) % (most - least + 1) + least
    return most if cval > 0 else least


def _cell_for(cval: float, kind: Extreme, dtype: DType, result: DType) -> float | None:
    """A cell of `dtype` that has the effect of `cval` as a float64, if there is one."""
    least, most = Bounds.of(dtype)
    if not is_float(dtype) and (cval >= most if kind == "min" else cval <= least):
        # It never wins, and nor does the type's own end.
        return _as_cell(np.inf if kind == "min" else least, dtype)
    cell = _as_cell(cval, dtype)
    is_rounded = is_float(dtype) or abs(cval) > 2**63
    return cell if cell == cval or (is_rounded and result == dtype) else None


def _by_lines(
    recipe: Recipe, kind: Extreme, image: Value, passes: Sequence[Pass], cval: float, result: DType,
    rank: int | None = None,
) -> Value:  # fmt: skip
    """SciPy compares `cval` as a float64, and casts to `result` after each pass."""
    if not passes:
        return recipe.cast(image, result)
    cval = cval if any(one.pads_with_cval for one in passes) else 0.0
    cell = _cell_for(cval, kind, image.dtype, result)
    keeps_order = np.can_cast(image.dtype, result) or is_float(result)
    if len(passes) > 1 and (cell is None or not keeps_order):
        first = _by_lines(recipe, kind, image, passes[:1], cval, result, rank)
        return _by_lines(recipe, kind, first, passes[1:], cval, result, rank)
    if cell is None:
        if not is_float(result) and abs(cval) < 2**24 and recipe.real_type(image) == FLOAT32:
            # The next float32 toward zero compares alike, and is truncated alike.
            near, zero = np.float32(cval), np.float32(0)
            cval = float(np.nextafter(near, zero) if abs(float(near)) > abs(cval) else near)
        is_single = isnan(cval) or _cell_for(cval, kind, FLOAT32, result) is not None
        image = recipe.cast(image, recipe.real_type(image) if is_single else FLOAT64)
        cell = _as_cell(cval, image.dtype)
    return recipe.cast(_compared(recipe, kind, image, passes, cell, rank), result)


def _shifted(
    recipe: Recipe, kind: Extreme, image: Value, window: Pass, cval: float, result: DType
) -> Value:
    """With a structure, whose weights are added to the cells."""
    real, weights = recipe.real_type(image), window.weights
    stencil = Stencil(kind, (window,), cval, real)
    if is_float(image.dtype):
        return recipe.cast(recipe.stencil(stencil, image, real), result)
    # SciPy adds in the image's type, which wraps around; but for the first tap, in float64.
    first = np.zeros(window.taps, bool)
    first.flat[window.footprint.argmax()] = True
    rest = Pass.of(window.reach, window.footprint ^ first, weights)
    bounds, added = _bounds(image, stencil), float(weights[first][0])
    # Whether float64 rounds so small a fraction away depends on the cell.
    is_nearly_whole = 0 < abs(added - np.rint(added)) < 2**-28
    if result == FLOAT64 or is_nearly_whole or 2**22 < bounds.magnitude < np.inf:
        real = FLOAT64
    if real == FLOAT32 and not is_float(result):
        # Any fraction is truncated as a half is, and float32 does not round that away.
        weights = (np.floor(weights) + np.ceil(weights)) / 2
    alone = replace(stencil, passes=(Pass.of(window.reach, first, weights),), working=real)
    found = recipe.stencil(alone, image, real)
    if rest.count:
        others = _compared(recipe, kind, image, [rest], cval)
        found = recipe.cells(f"{kind.upper()}(a, b)", [found, others], real)
    return recipe.cast(found._replace(bounds=bounds) if bounds.fit(image.dtype) else found, result)


def _check_window(recipe: Recipe, options: Options) -> None:
    if options.size is None and options.footprint is None and options.structure is None:
        raise ValueError("give a size or a footprint")
    if options.size is not None and options.footprint is not None:
        recipe.warn("ignoring size because footprint is set")


def _extreme(
    recipe: Recipe, kind: Extreme, image: Value, options: Options, result: DType, flips: bool
) -> Value:
    """With `flips`, the window is read backward, as a dilation reads it."""
    _check_window(recipe, options)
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
        flat, cell = Pass.of(reach, placed(footprint)), _as_cell(cval, image.dtype)
        return recipe.cast(_compared(recipe, kind, image, [flat], cell), result)
    window = Pass.of(reach, placed(footprint), placed(-structure if kind == "min" else structure))
    image = _as_bytes(recipe, image, options)
    return _shifted(recipe, kind, image, window, _as_cell(cval, image.dtype), result)


def _as_bytes(recipe: Recipe, image: Value, options: Options) -> Value:
    """SciPy adds a structure to truths as if they were bytes."""
    is_added = image.dtype == BOOL and options.structure is not None
    return recipe.cast(image, UINT8) if is_added else image


def extreme(recipe: Recipe, kind: Extreme, flips: bool, *options: Any) -> Value:
    image = recipe.real_image()
    return _extreme(recipe, kind, image, Options(*options), recipe.settle_result(), flips)


def extreme_line(
    recipe: Recipe, kind: Extreme, size: Any, axis: Any, mode: Any, cval: Any, origin: Any
) -> Value:
    image, passes = recipe.real_image(), line_of_box(recipe, size, axis, mode, origin)
    return _by_lines(recipe, kind, image, passes, recipe.cvals(cval)[0], recipe.settle_result())


def _morphed(recipe: Recipe, kind: Extreme, image: Value, options: Options, result: DType) -> Value:
    """An erosion or a dilation."""
    return _extreme(recipe, kind, image, options, result, flips=kind == "max")


def opened_or_closed(recipe: Recipe, first: Extreme, *given: Any) -> Value:
    """An opening if the minimum comes `first`, and else a closing."""
    options = Options(*given)
    image, result = _as_bytes(recipe, recipe.real_image(), options), recipe.settle_result()
    between = _morphed(recipe, first, image, options, image.dtype)
    last = UINT8 if result == BOOL and image.dtype == UINT8 else result
    second = _EXTREMES[first == "min"]
    return recipe.cast(_morphed(recipe, second, between, options, last), result)


def _arithmetic(recipe: Recipe, formula: str, sources: Sequence[Value], result: DType) -> Value:
    computed = common_type(*(one.dtype for one in sources))
    if computed == BOOL:
        raise TypeError("truths cannot be subtracted; convert the input to uint8")
    if computed == FLOAT64 and result == FLOAT32:
        computed = common_type(*map(recipe.real_type, sources))
    if is_float(computed) and not is_float(result):
        return recipe.cast(recipe.cells(formula, sources, computed), result)
    return recipe.cells(formula, sources, result, computed)


def top_hat(recipe: Recipe, first: Extreme, *options: Any) -> Value:
    """The white one if the minimum comes `first`."""
    sources = [recipe.real_image(), opened_or_closed(recipe, first, *options)]
    if all(one.dtype == BOOL for one in sources):
        return recipe.cells("a != b", sources, BOOL)
    return _arithmetic(recipe, "a - b" if first == "min" else "b - a", sources, sources[1].dtype)


def contrast(recipe: Recipe, formula: str, *given: Any) -> Value:
    """GRADIENT or LAPLACE, of the dilation ``a``, the erosion ``b`` and the image ``c``."""
    image, options = recipe.real_image(), Options(*given)
    result = recipe.settle_result(default=image.dtype)
    dilated = _morphed(recipe, "max", image, options, image.dtype)
    sources = [dilated, _morphed(recipe, "min", image, options, result), image]
    return _arithmetic(recipe, formula, sources if formula == LAPLACE else sources[:2], result)


def ranked(recipe: Recipe, rank: Any, is_percentile: bool, *given: Any) -> Value:
    image, options = recipe.real_image(), Options(*given)
    _check_window(recipe, options)
    axes, footprint = args.filtered_axes(options.axes, recipe.ndim), options.footprint
    if footprint is None:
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
    place, result, (cval,) = place % count, recipe.settle_result(), recipe.cvals(options.cval)

    is_extreme, kind = place in (0, count - 1), _EXTREMES[place > 0]
    if is_extreme and footprint.all():
        origins = args.on_all_axes("origin", options.origin, axes, recipe.ndim)
        lengths, shifts = [footprint.shape[n] for n in axes], [origins[n] for n in axes]
        passes = lines_of_box(recipe, lengths, options.mode, shifts, axes)
        passes.sort(key=lambda one: one.axes)
        return _by_lines(recipe, kind, image, passes, cval, result, place)
    reach = args.window_reach(footprint.shape, options.origin, axes, options.mode)
    window, cell = Pass.of(reach, footprint), _as_cell(cval, image.dtype)
    found = _compared(recipe, kind if is_extreme else "rank", image, [window], cell, place)
    return recipe.cast(found, result)


def _percentile_rank(percentile: Any, count: int) -> int:
    if not -100 <= (share := real_number("percentile", percentile)) <= 100:
        raise ValueError(f"percentile must be -100 to 100, got {percentile}")
    return min(int(count * (share + 100 * (share < 0)) / 100), count - 1)
