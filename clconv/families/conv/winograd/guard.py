"""The rule that keeps each of Winograd's results to its own window, in either schedule.

The method mixes all the cells of a tile's patch, and takes them apart again only up to rounding. So

- a cell's *magnitude* is the sum of its group's absolute values, and infinite if one is not finite;
- a window's *scale* is the largest magnitude in it, and a tile's *peak* the largest scale in it;
- a result of scale zero is *blank*: its sum is set to zero;
- a result is *doubted*, and summed directly, if the peak is infinite or over `trusted_range` times
  its scale.
"""

from collections.abc import Sequence
from functools import cache
from math import prod, sqrt
from typing import Any, TypeVar

import numpy as np

from clconv.core.elements import FLOAT32, FLOAT64, DType, sum_type
from clconv.families.conv.job import ConvJob
from clconv.families.conv.winograd.accuracy import gain
from clconv.families.conv.winograd.matrices import Tile

T = TypeVar("T", bound=tuple[Any, ...])
#: By the type of the sums: a larger magnitude counts as infinite, since a transform could overflow.
LARGEST_SCALE = {FLOAT32: 1e30, FLOAT64: 1e300}
#: The most that other cells may move a result, as a share of its scale times the largest weight.
_LEAK = {FLOAT32: 1e-3, FLOAT64: 1e-9}
#: Errors stay under this many times ``eps * gain * sqrt(taps) * peak * the largest weight``. The
#: worst that was measured, over all tiles, beside spikes and beside dense or flat blocks, is 5.
_WORST_ROUNDINGS = 8.0
#: With a smaller range nearly every result is doubted, and the transforms are wasted.
_LEAST_USEFUL_RANGE = 2


def trusted_range(tile: Tile, dtype: DType, phases: int = 1) -> int:
    """For a result that sums so many phases, whose errors add up as those of taps do."""
    real, taps = sum_type(dtype), phases * prod(axis.taps for axis in tile)
    error = float(np.finfo(real).eps) * gain(tile) * sqrt(taps)
    return int(_LEAK[real] / (_WORST_ROUNDINGS * error))


def worth_offering(options: Sequence[T], job: ConvJob, phases: int) -> Sequence[T]:
    """Those whose tile, their first field, lets the guard trust results that sum so many phases.

    If there is none, a job that asks for Winograd by name gets them all.
    """
    if job.kind == "grad_weight":
        return options
    useful = [one for one in options if _is_useful(one[0], job.problem.dtype, phases)]
    return useful if useful or job.algorithm != "winograd" else options


@cache
def _is_useful(tile: Tile, dtype: DType, phases: int) -> bool:
    return trusted_range(tile, dtype, phases) >= _LEAST_USEFUL_RANGE
