"""The type in which a filter sums, and what keeps its integer results equal to SciPy's."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from clconv.core.elements import FLOAT32, FLOAT64, DType, Floats, is_float
from clconv.families.filter.stencil import Pass

#: The largest sums of integers that are made in float32. Under whole weights they are then exact;
#: under others, seven bits are left for their fractions.
_WHOLE_SUMS, _FRACTIONAL_SUMS = 2**24, 2**17
#: float64 tells whole numbers from others below this.
_WHOLE_LIMIT = 2**53
#: A sum of up to `_USUAL_TAPS` terms falls short by less than this many roundings.
_ROUNDINGS, _USUAL_TAPS = 16, 64
_SUM_ROUNDINGS = 4


class Bounds(NamedTuple):
    least: float
    most: float

    @classmethod
    def of(cls, dtype: DType) -> "Bounds":
        if is_float(dtype):
            return cls(-np.inf, np.inf)
        if dtype.kind == "b":
            return cls(0.0, 1.0)
        return cls(float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))

    @property
    def magnitude(self) -> float:
        return max(-self.least, self.most)

    def fit(self, dtype: DType) -> bool:
        """With room for the rounding of the bounds themselves: half a count, or more at 64 bits."""
        least, most = (limit * (1 + 2**-48) for limit in Bounds.of(dtype))
        return least - 0.5 <= self.least and self.most <= most + 0.5


def sum_bounds(passes: Iterable[Pass], image: Bounds, cval: float) -> Bounds:
    """Bounds on the image and on every sum that is made from it."""
    least, most = image
    if image.magnitude == np.inf:
        return image
    for step in passes:
        least, most = min(least, cval), max(most, cval)
        # The positive weights may all meet one extreme, and the negative ones the other.
        up, down = float(step.weights.clip(0).sum()), float(-step.weights.clip(None, 0).sum())
        least, most = min(least, up * least - down * most), max(most, up * most - down * least)
    return Bounds(least, most)


def is_whole(values: Floats) -> bool:
    return bool(((values == np.round(values)) & (abs(values) < _WHOLE_LIMIT)).all())


def sums_to_one(step: Pass, working: DType) -> bool:
    """To within rounding, also that of weights that were normalised in the type of the sums."""
    return bool(abs(step.weights.sum() - 1) <= _SUM_ROUNDINGS * np.finfo(working).eps)


def sums_type(source: DType, result: DType, bounds: Bounds, whole_weights: bool) -> DType:
    """float32 where that is enough, and else float64, in which SciPy makes all sums."""
    if is_float(source) or is_float(result):
        is_enough = np.can_cast(source, FLOAT32) and np.can_cast(result, FLOAT32)
    else:
        is_enough = bounds.magnitude <= (_WHOLE_SUMS if whole_weights else _FRACTIONAL_SUMS)
    return FLOAT32 if is_enough else FLOAT64


def lift(passes: Sequence[Pass], working: DType, bounds: Bounds) -> float:
    """A factor just over one, for sums that are cast to integers.

    The cast truncates, so a sum that should be whole must not fall short: the mean of 200s must not
    be 199.99998. A longer sum falls further. The factor adds at most an eighth of a count to the
    largest usual sum, and half a count to any. That leaves none for 64-bit integers, whose
    means are lifted one by one.
    """
    one_count = 1 / bounds.magnitude if bounds.magnitude else 0.0
    taps = sum(step.taps[axis] for step in passes for axis in step.axes)
    usual = min(_ROUNDINGS * float(np.finfo(working).eps), one_count / 8)
    return 1 + min(usual * max(taps / _USUAL_TAPS, 1), one_count / 2)


def sure_lift(passes: Sequence[Pass], working: DType, bounds: Bounds) -> float | None:
    """One that no mean of equal cells falls short of, if it adds at most a quarter of a count."""
    if any(step.weights.min() < 0 for step in passes):
        return None
    # Each tap rounds once, and so do a pass's weights and its few partial sums.
    roundings = sum(step.count + 5 for step in passes) + 2
    shortfall = roundings * float(np.finfo(working).eps) / 2
    shortfall += sum(abs(float(step.weights.sum()) - 1) for step in passes)
    return 1 + shortfall if shortfall * bounds.magnitude <= 1 / 4 else None
