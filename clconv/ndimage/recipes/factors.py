"""Splitting a pass into one for each axis.

Weights that are an outer product take the sum of their sides' taps, not the product::

    1 0 -1       1
    2 0 -2   =   2   times   1 0 -1
    1 0 -1       1
"""

from collections.abc import Sequence

import numpy as np

from clconv.core.elements import DType, Floats
from clconv.families.filter.stencil import Pass, Reach
from clconv.ndimage.recipes.precision import is_whole

#: The product of fractional factors may miss the weights by this many roundings of a sum.
_FACTOR_ROUNDINGS = 4


def separated(step: Pass, working: DType) -> list[Pass]:
    """A pass for each axis whose line of weights is a factor of the rest, then the rest."""
    if len(step.axes) < 2 or not (np.isfinite(step.weights).all() and step.weights.any()):
        return [step]
    parts = []
    for axis in step.axes[:-1]:
        if factors := _factors(step.weights, axis, working):
            line, step = (_with_weights(step, weights) for weights in factors)
            parts.append(line)
    return [*parts, step]


def normalised(parts: Sequence[Pass]) -> list[Pass]:
    """The factors of weights that sum to one, scaled so that each one's do."""
    return [
        Pass(part.reach)
        if len(part.axes) == 1 and np.ptp(part.weights) == 0
        else Pass.of(part.reach, part.footprint, part.weights / part.weights.sum())
        for part in parts
    ]


def _factors(weights: Floats, axis: int, working: DType) -> tuple[Floats, Floats] | None:
    """A line along `axis`, and weights on the other axes, whose product is `weights`."""
    # If there are any, they are multiples of the line and the slice through the largest weight.
    peak = np.unravel_index(abs(weights).argmax(), weights.shape)
    through_peak = [slice(None) if i == axis else slice(n, n + 1) for i, n in enumerate(peak)]
    line, rest = weights[tuple(through_peak)], weights.take([peak[axis]], axis)
    if is_whole(weights):
        # Whole weights keep whole factors, so that their sums stay exact.
        line, slack = line / np.gcd.reduce(line.astype(np.int64), None), 0.0
    else:
        line, slack = line / abs(line).sum(), _FACTOR_ROUNDINGS * float(np.finfo(working).eps)
    rest = rest / line.flat[peak[axis]]
    is_near = abs(line * rest - weights).sum() <= slack * abs(weights).sum()
    # A zero must stay one, since it keeps a NaN out.
    return (line, rest) if is_near and not (line * rest)[weights == 0].any() else None


def _with_weights(step: Pass, weights: Floats) -> Pass:
    reach = [own if taps > 1 else Reach() for own, taps in zip(step.reach, weights.shape)]
    return Pass.of(reach, weights, weights)
