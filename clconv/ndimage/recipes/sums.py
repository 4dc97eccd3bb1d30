"""From the correlations that SciPy would run, one after another, to the fewest stencils."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

import numpy as np

from clconv.core.elements import FLOAT64, DType, element, is_float
from clconv.core.window import MAX_RANK
from clconv.families.filter.stencil import Pass, Stencil
from clconv.ndimage.recipes import precision
from clconv.ndimage.recipes.factors import normalised, separated
from clconv.ndimage.recipes.precision import Bounds
from clconv.ndimage.recipes.recipe import Recipe, Value

#: The mean `a`, whose bits are float64's, as a 64-bit integer. If it equals the cell `b` as nearly
#: as float64 can tell, it is `b`. Else it must neither fall short of a whole number nor gain one.
_MEAN = "as_double(a)"
_LIFTED = f"({_MEAN} + MAX(MIN({_MEAN} * 0x1p-44, 0.25), -0.25))"
_WIDE_MEAN = (
    f"{_MEAN} == (ga_double)b ? b : "
    f"{_MEAN} < 0 ? (value)(ga_long){_LIFTED} : (value)(ga_ulong){_LIFTED}"
)
_NEAR_WHOLE = "fabs(a - rint(a)) < MAX(0x1p-20, fabs(a) * 0x1p-44) ? rint(a) : a"


def correlated(
    recipe: Recipe, image: Value, passes: Sequence[Pass], cval: float, result: DType
) -> Value:
    """SciPy pads each pass with `cval`, and casts each pass's sums to `result`."""
    if not passes:
        return recipe.cast(image, result)
    cval = cval if any(step.pads_with_cval for step in passes) else 0.0
    cells = Bounds.of(image.dtype) if is_float(image.dtype) else image.bounds
    bounds = precision.sum_bounds(passes, cells, cval)
    whole = all(precision.is_whole(np.append(step.weights, cval)) for step in passes)
    from_integers, truncates = not is_float(image.dtype), not is_float(result)
    # Whole sums wrap around alike, however often they are cast. Means are nearer the truth if they
    # are cast only once.
    is_modular = whole and from_integers and result.kind != "b"
    is_mean = bounds.fit(result) and all(step.weights.min() >= 0 for step in passes)
    if len(passes) > 1 and truncates and not (is_modular or is_mean):
        for step in passes:
            image = correlated(recipe, image, [step], cval, result)
        return image

    working = recipe.sums_type(image.dtype, result, bounds, whole)
    smooths = all(precision.sums_to_one(step, working) for step in passes)
    if len(passes) == 1 and not (smooths and whole):
        parts = separated(passes[0], working) if isfinite(cval) else passes
        groups = [normalised(parts) if smooths else list(parts)]
    else:
        groups = _padded_alike(passes, cval, working)
    gain = 1.0
    if truncates and from_integers and not whole:
        every = [step for group in groups for step in group]
        gain = precision.lift(every, working, bounds)
        # Then truncation alone keeps a flat window's value, and kernels need not look for one.
        if smooths and (sure := precision.sure_lift(every, working, bounds)):
            gain, smooths = max(gain, sure), False
    is_too_fine = from_integers and element(image.dtype).words == 2 and working == FLOAT64
    keeps_cells = smooths and truncates and is_too_fine

    sums = image
    for group in groups:
        marked = tuple(replace(step, smooths=smooths) for step in group)
        if group is groups[-1] and not keeps_cells:
            return recipe.stencil(Stencil("sum", marked, cval, working, gain), sums, result, bounds)
        sums = recipe.stencil(Stencil("sum", marked, cval, working), sums, working)
    return recipe.cells(_WIDE_MEAN, [sums, image], result, image.dtype, raw=True)


def correlated_by_fft(
    recipe: Recipe, image: Value, passes: Sequence[Pass], cval: float, result: DType
) -> Value:
    """The same for one pass, to within the FFT's rounding."""
    (step,) = passes
    if not step.axes:
        return correlated(recipe, image, passes, cval, result)
    if len(step.axes) > MAX_RANK:
        raise ValueError(f'algorithm="fft" filters up to three axes, got weights of {step.taps}')
    cval = cval if step.pads_with_cval else 0.0
    if not (isfinite(cval) and np.isfinite(step.weights).all()):
        raise ValueError('algorithm="fft" needs finite weights, and a finite cval')
    working = FLOAT64
    if is_float(result):
        working = recipe.sums_type(image.dtype, result, image.bounds, False)
    stencil = Stencil("sum", (step,), cval, working, by_fft=True)
    if is_float(result):
        return recipe.stencil(stencil, image, result)
    # The cast truncates, so a sum that should be whole must be made so.
    is_whole = not is_float(image.dtype) and precision.is_whole(np.append(step.weights, cval))
    formula = "rint(a)" if is_whole else _NEAR_WHOLE
    sums = recipe.cells(formula, [recipe.stencil(stencil, image, working)], working)
    return recipe.cast(sums, result)


def _padded_alike(passes: Sequence[Pass], cval: float, working: DType) -> list[list[Pass]]:
    """A stencil pads once, so a pass joins those before it only if they leave `cval` as it is."""
    groups: list[list[Pass]] = [[]]
    for step in passes:
        is_kept = cval == 0 or all(precision.sums_to_one(one, working) for one in groups[-1])
        if step.pads_with_cval and not is_kept:
            groups.append([])
        groups[-1].append(step)
    return groups
