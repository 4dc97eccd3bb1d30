"""From the passes that SciPy would run to the quickest chain with the same effect."""

from collections.abc import Sequence

import numpy as np

from clconv.core.elements import DType, is_element, is_float
from clconv.families.filter import precision
from clconv.families.filter.chain import Filter, Pass
from clconv.families.filter.factors import merged, normalised, separated


def chained(passes: Sequence[Pass], ndim: int, source: DType, result: DType) -> Filter:
    """The filter from `source` cells to `result` ones. SciPy casts to `result` after each pass."""
    passes = passes or [Pass(np.ones((1,) * ndim), (0,) * ndim, "zeros", 0.0)]
    bounds = precision.sum_bounds(passes, source)
    whole = all(precision.is_whole(np.append(step.weights, step.cval)) for step in passes)
    working = precision.sums_type(source, result, bounds, whole)

    truncates = not is_float(result)
    wraps = truncates and not bounds.fit(result)
    signed = any(step.weights.min() < 0 for step in passes)
    # Passes that only average are cast once, which is both quicker and nearer the truth.
    casts_between = truncates and (wraps or signed) and len(passes) > 1

    smooths = is_element(result) and all(precision.sums_to_one(step, working) for step in passes)
    if smooths:
        if len(passes) == 1 and not whole:
            passes = normalised(separated(passes[0], working))
    elif len(passes) == 1:
        parts = merged(separated(passes[0], working))
        # Factors that were all joined again would only have rounded the weights.
        passes = parts if len(parts) > 1 else passes
    elif not casts_between:
        passes = merged(passes)

    if truncates and not is_float(source) and not whole:
        *others, last = passes
        lift = precision.lift(passes, working, bounds)
        passes = [*others, last._replace(weights=last.weights * lift)]
    return Filter(tuple(passes), working, result, casts_between, wraps, smooths)
