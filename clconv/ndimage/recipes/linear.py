"""Correlations, and the filters that are made of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermeval

from clconv.core.elements import FLOAT32, DType, Floats, element, is_float
from clconv.core.interchange import as_numpy
from clconv.core.options import choice, integer
from clconv.families.filter.stencil import Pass, Reach
from clconv.ndimage.recipes import arguments as args
from clconv.ndimage.recipes.precision import Bounds
from clconv.ndimage.recipes.recipe import Recipe, Value
from clconv.ndimage.recipes.sums import correlated, correlated_by_fft
from clconv.ops.arguments import real_number

#: As in SciPy, a Gaussian that is no wider than this leaves its axis alone.
_LEAST_SIGMA = 1e-15
#: The parts of the principal square root of ``a + ib``. The larger one is found first.
_LARGER = "sqrt((hypot(a, b) + fabs(a)) / 2)"
_SMALLER = f"(b == 0 ? 0 : fabs(b) / (2 * {_LARGER}))"
_ROOT = (f"a < 0 ? {_SMALLER} : {_LARGER}", f"copysign(a < 0 ? {_LARGER} : {_SMALLER}, b)")


def _applied(
    recipe: Recipe, passes: Sequence[Pass], cval: Any, dtype: DType | None = None,
    by_fft: bool = False,
) -> list[Value]:  # fmt: skip
    """To the input, or to each of its parts."""
    result = recipe.settle_result() if dtype is None else dtype
    parts = zip(recipe.parts, recipe.cvals(cval if passes else 0))
    summed = correlated_by_fft if by_fft else correlated
    return [summed(recipe, image, passes, outside, result) for image, outside in parts]


def _weighted(
    recipe: Recipe, weights: Any, make: Callable[[Any], Pass], cval: Any, conjugates: bool,
    by_fft: bool = False,
) -> list[Value]:  # fmt: skip
    """`make` gives the pass of real weights. A correlation takes complex ones' conjugates."""
    weights = args.on_host(weights)
    if not _is_complex(weights):
        return _applied(recipe, [make(weights)], cval, by_fft=by_fft)
    result, weights = recipe.settle_result(is_complex=True), np.asarray(weights)
    parts = (weights.real, -weights.imag if conjugates else weights.imag)
    by_real, by_imaginary = (_applied(recipe, [make(one)], cval, result, by_fft) for one in parts)
    if len(recipe.parts) == 1:
        return [*by_real, *by_imaginary]
    return [
        recipe.cells("a - b", [by_real[0], by_imaginary[1]], result),
        recipe.cells("a + b", [by_imaginary[0], by_real[1]], result),
    ]


def _is_complex(weights: Any) -> bool:
    try:
        return as_numpy(weights).dtype.kind == "c"
    except ValueError as error:
        raise ValueError(f"weights is not a rectangular array: {error}") from None


def dense(
    recipe: Recipe, weights: Any, mode: Any, cval: Any, origin: Any, axes: Any, algorithm: Any,
    flips: bool,
) -> list[Value]:  # fmt: skip
    """`correlate`, or with `flips` `convolve`. Weights of zero are skipped."""
    by_fft = choice("algorithm", algorithm, ("auto", "direct", "fft")) == "fft"
    filtered = args.filtered_axes(axes, recipe.ndim)

    def make(real: Any) -> Pass:
        array = args.window_array("weights", real, float, filtered)
        array = args.expanded(array, filtered, recipe.ndim)
        reach = args.window_reach(array.shape, origin, filtered, mode)
        if flips:
            array, reach = np.asarray(np.flip(array)), args.mirrored(reach)
        return Pass.of(reach, array, array)

    return _weighted(recipe, weights, make, cval, not flips, by_fft)


def dense_line(
    recipe: Recipe, weights: Any, axis: Any, mode: Any, cval: Any, origin: Any, flips: bool
) -> list[Value]:
    """The same along one axis. As in SciPy, a zero there counts, and so passes on a NaN."""
    number = args.one_axis(axis, recipe.ndim)

    def make(real: Any) -> Pass:
        line = args.window_array("weights", real, float, (number,))
        reach = args.line_reach(recipe.ndim, number, len(line), origin, mode)
        return Pass.of(args.mirrored(reach) if flips else reach, None, line[:: -1 if flips else 1])

    return _weighted(recipe, weights, make, cval, not flips)


def _line(recipe: Recipe, axis: int, weights: Any, mode: Any) -> Pass:
    reach = args.line_reach(recipe.ndim, axis, len(weights), 0, mode)
    return Pass.of(reach, None, np.asarray(weights))


def _gaussian_passes(
    recipe: Recipe, sigma: Any, order: Any, mode: Any, axes: Any = None, truncate: Any = 4.0,
    radius: Any = None,
) -> list[Pass]:  # fmt: skip
    passes = []
    options = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    for axis, own in args.by_axis(recipe.ndim, axes, **options):
        if (width := real_number("sigma", own["sigma"])) > _LEAST_SIGMA:
            weights = _bell(width, own["order"], real_number("truncate", truncate), own["radius"])
            passes.append(_line(recipe, axis, weights, own["mode"]))
    return passes


def _bell(sigma: float, order: Any, truncate: float, radius: Any) -> Floats:
    """The weights whose correlation gives a derivative of the smoothed image."""
    if radius is None:
        # Checked before it is rounded, since it may be infinite.
        args.checked_taps(2 * truncate * sigma)
        radius = int(truncate * sigma + 0.5)
    elif not hasattr(radius, "__index__"):
        raise args.BadRadius(f"the radius must be an integer, got {radius!r}")
    radius, order = integer("the radius", radius, 0), integer("order", order, 0)
    at = (np.arange(args.checked_taps(2 * radius + 1)) - radius) / sigma
    bell = np.exp(-0.5 * at**2)
    # Read backward, as a correlation does, the bell's derivative is itself times this polynomial.
    hermite = hermeval(at, [0] * order + [1])
    return np.asarray(bell / bell.sum() * hermite / sigma**order)


def gaussian(
    recipe: Recipe, sigma: Any, order: Any, mode: Any, cval: Any, truncate: Any, radius: Any,
    axes: Any,
) -> list[Value]:  # fmt: skip
    passes = _gaussian_passes(recipe, sigma, order, mode, axes, truncate, radius)
    return _applied(recipe, passes, cval)


def gaussian_line(
    recipe: Recipe, sigma: Any, axis: Any, order: Any, mode: Any, cval: Any, truncate: Any,
    radius: Any,
) -> list[Value]:  # fmt: skip
    if not real_number("sigma", sigma) > 0:
        raise ValueError(f"sigma must be positive, got {sigma}")
    weights = _bell(float(sigma), order, real_number("truncate", truncate), radius)
    return _applied(recipe, [_line(recipe, args.one_axis(axis, recipe.ndim), weights, mode)], cval)


def lines_of_box(recipe: Recipe, size: Any, mode: Any, origin: Any, axes: Any) -> list[Pass]:
    """A pass for each axis on which the box is longer than one cell."""
    return [
        Pass.of(
            args.line_reach(recipe.ndim, axis, args.checked_taps(n), own["origin"], own["mode"])
        )
        for axis, own in args.by_axis(recipe.ndim, axes, size=size, mode=mode, origin=origin)
        if (n := real_number("size", own["size"])) >= 2
    ]


def line_of_box(recipe: Recipe, size: Any, axis: Any, mode: Any, origin: Any) -> list[Pass]:
    """The same for the 1-D functions, which are stricter."""
    taps = args.checked_taps(integer("size", size, 1))
    reach = args.line_reach(recipe.ndim, args.one_axis(axis, recipe.ndim), taps, origin, mode)
    return [Pass.of(reach)] * (taps > 1)


def uniform(recipe: Recipe, size: Any, mode: Any, cval: Any, origin: Any, axes: Any) -> list[Value]:
    return _applied(recipe, lines_of_box(recipe, size, mode, origin, axes), cval)


def uniform_line(
    recipe: Recipe, size: Any, axis: Any, mode: Any, cval: Any, origin: Any
) -> list[Value]:
    return _applied(recipe, line_of_box(recipe, size, axis, mode, origin), cval)


def edges(recipe: Recipe, axis: Any, mode: Any, cval: Any, centre: int) -> list[Value]:
    """A difference along `axis`, and a sum with the weights 1, `centre`, 1 along the others."""
    along = args.one_axis(axis, recipe.ndim)
    passes = {
        number: _line(
            recipe, number, [-1, 0, 1] if number == along else [1, centre, 1], own["mode"]
        )
        for number, own in args.by_axis(recipe.ndim, None, mode=mode)
    }
    return _applied(recipe, [passes.pop(along), *passes.values()], cval)


def _term_type(recipe: Recipe) -> DType:
    """The result's, as in SciPy, unless that is a float of 16 bits."""
    result = recipe.settle_result()
    return FLOAT32 if element(result).codec else result


def _total(recipe: Recipe, terms: Sequence[Value], term: str = "{0}", last: str = "{}") -> Value:
    """`last` of the sum of `term` of each, where both are C with a place for a value."""
    dtype = terms[0].dtype
    names: list[str] = []
    held: list[Value] = []
    for value in terms:
        if len(held) == 3:
            held, names = [recipe.cells(" + ".join(names), held, dtype)], ["a"]
        names.append(term.format("abc"[len(held)]))
        held.append(value)
    formula = last.format(" + ".join(names))
    return held[0] if formula == "a" else recipe.cells(formula, held, dtype)


def _summed(recipe: Recipe, terms: Sequence[Sequence[Pass]], cval: Any) -> list[Value]:
    result = recipe.settle_result()
    parts = zip(*(_applied(recipe, passes, cval, _term_type(recipe)) for passes in terms or [[]]))
    return [recipe.cast(recipe.joined(part) or _total(recipe, part), result) for part in parts]


def laplace(recipe: Recipe, mode: Any, cval: Any, axes: Any) -> list[Value]:
    modes = args.by_axis(recipe.ndim, axes, mode=mode)
    lines = [_line(recipe, axis, [1, -2, 1], own["mode"]) for axis, own in modes]
    result, image = recipe.settle_result(), recipe.parts[0]
    is_modular = not is_float(image.dtype) and result.kind != "b" and recipe.cvals(cval)[0] % 1 == 0
    if len(lines) < 2 or not (is_float(result) or is_modular):
        return _summed(recipe, [[line] for line in lines], cval)
    # No term is rounded, so all of them make one pass.
    reach = [Reach()] * recipe.ndim
    for line in lines:
        reach[line.axes[0]] = line.reach[line.axes[0]]
    cross = np.zeros([one.taps for one in reach])
    for line in lines:
        around = [(whole.low - own.low,) * 2 for whole, own in zip(reach, line.reach)]
        cross += np.pad(line.weights, around)
    return _applied(recipe, [Pass.of(reach, cross, cross)], cval)


def _derivatives(
    recipe: Recipe, sigma: Any, order: int, mode: Any, axes: Any, options: dict[str, Any]
) -> list[list[Pass]]:
    """A Gaussian for each of `axes`. As in SciPy, that axis's mode pads all of its axes."""
    if unknown := options.keys() - {"truncate", "radius"}:
        raise TypeError(f"the only further keywords are truncate and radius, got {min(unknown)}")
    orders = order * np.eye(recipe.ndim, dtype=int)
    return [
        _gaussian_passes(recipe, sigma, orders[axis], own["mode"], **options)
        for axis, own in args.by_axis(recipe.ndim, axes, mode=mode)
    ]


def gaussian_laplace(
    recipe: Recipe, sigma: Any, mode: Any, cval: Any, axes: Any, *more: tuple[str, Any]
) -> list[Value]:
    filtered = args.filtered_axes(axes, recipe.ndim)
    every = args.on_all_axes("sigma", sigma, filtered, recipe.ndim)
    return _summed(recipe, _derivatives(recipe, every, 2, mode, axes, dict(more)), cval)


def gradient_magnitude(
    recipe: Recipe, sigma: Any, mode: Any, cval: Any, axes: Any, *more: tuple[str, Any]
) -> list[Value]:
    """As in SciPy, it smooths every axis, whichever `axes` it differentiates."""
    result, dtype = recipe.settle_result(), _term_type(recipe)
    terms = _derivatives(recipe, sigma, 1, mode, axes, dict(more))
    if not terms:
        return _applied(recipe, [], cval)
    slopes = [_applied(recipe, passes, cval, dtype) for passes in terms]
    if len(recipe.parts) > 1:
        squares = [
            _total(recipe, [recipe.cells(formula, slope, dtype) for slope in slopes])
            for formula in ("a * a - b * b", "2 * a * b")
        ]
        return [recipe.cells(formula, squares, dtype) for formula in _ROOT]
    values = [slope for (slope,) in slopes]
    if is_float(dtype):
        return [recipe.cast(_total(recipe, values, "{0} * {0}", "sqrt({})"), result)]
    # The squares of integers wrap around, as SciPy's do.
    total = _total(recipe, values, "(ga_ulong){0} * {0}")
    bounds = Bounds(0, sum(value.bounds.magnitude**2 for value in values))
    real = recipe.real_type(total._replace(bounds=bounds) if bounds.fit(dtype) else total)
    return [recipe.cells("a > 0 ? (ga_long)sqrt(a) : 0", [total], result, real)]
