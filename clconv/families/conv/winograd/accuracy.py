"""Which of Winograd's tiles, and how long a sum, keep a result within its type's tolerance."""

from itertools import product
from math import prod, sqrt
from typing import NamedTuple

from clconv.core.elements import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from clconv.core.options import Shape
from clconv.families.conv.winograd.matrices import Tile, axis_tiles


class Budget(NamedTuple):
    """A sum of n products has a relative error near ``rounding * gain * sqrt(n)``."""

    #: The largest gain of any tile.
    gain: float
    #: The largest ``gain * sqrt(n)`` for a sum that is taken in turn, as in the tiled product.
    error: float


#: Types of 16 bits are transformed and summed in float32, and their tolerance allows longer sums.
_BUDGETS = {
    FLOAT16: Budget(25, 7000),
    BFLOAT16: Budget(25, 7000),
    FLOAT32: Budget(25, 700),
    FLOAT64: Budget(100, 20000),
}
#: The vector schedule cannot split a sum, so past this many terms it takes tiles of less gain.
_SHORT_SUM = 324


def gain(tile: Tile) -> float:
    return prod(axis.gain for axis in tile)


def longest_sum(tile: Tile, dtype: DType) -> int:
    """The most terms that may be summed in turn."""
    return int((_BUDGETS[dtype].error / gain(tile)) ** 2)


def tiles(taps: Shape, dtype: DType, terms: int = 1) -> list[Tile]:
    """The tiles that save products and are accurate enough for sums of so many `terms`.

    If a window has any tile at all, its most accurate one is among them.
    """
    limit = _BUDGETS[dtype].gain
    gains = {
        tile: gain(tile)
        for tile in product(*map(axis_tiles, taps))
        if any(axis.outputs > 1 for axis in tile)
    }
    limit = max(limit * min(1.0, sqrt(_SHORT_SUM / terms)), min(gains.values(), default=0.0))
    return [tile for tile, own in gains.items() if own <= limit]
