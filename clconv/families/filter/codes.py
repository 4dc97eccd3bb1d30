"""How a stencil's kernels read cells and write results; see filter/lib/cells.mako.

Sums are made in a floating type. Cells that are only compared become *keys*: signed integers in the
same order, or for a maximum in the opposite one. So a few numbers at run time tell apart all the
types of one size, and the minimum from the maximum, and those share a build.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import DType, is_float
from clconv.families.filter.stencil import Stencil


def signed(itemsize: int) -> DType:
    return np.dtype(f"i{itemsize}")


def value_type(stencil: Stencil, source: DType) -> DType:
    """That of the staged cells."""
    if stencil.working:
        return stencil.working
    key = signed(source.itemsize)
    # The search for a rank counts cells in the keys' own type.
    while stencil.kind == "rank" and stencil.passes[0].count > np.iinfo(key).max:
        key = signed(2 * key.itemsize)
    return key


def codes(stencil: Stencil, source: DType) -> NDArray[Any]:
    """The fields of the kernels' `Codes`."""
    sign = -1 if stencil.kind == "max" else 1
    if stencil.working:
        with np.errstate(over="ignore"):
            return np.array([stencil.cval, sign, sign * stencil.gain], stencil.working)
    bits = signed(source.itemsize)
    lowest, highest = np.iinfo(bits).min, np.iinfo(bits).max
    mask = limit = usual = negative = 0
    if is_float(source):
        mask = negative = highest
        limit, usual = int(np.array(np.inf, source).view(bits)), highest
        usual = -1 if stencil.nan_is_least else usual
    elif source.kind == "b":
        mask, limit, usual = -1, 1, 1
    flip = (lowest if source.kind == "u" else 0) ^ min(sign, 0)
    cval = int(np.array(stencil.cval, source).view(bits))
    return np.array([cval, mask, limit, usual, negative, flip], value_type(stencil, source))


def held_weights(stencil: Stencil, source: DType, weights: NDArray[Any]) -> NDArray[Any]:
    """In the staged cells' type. Those of an integer extreme are whole, and wrap around."""
    weights = -weights if stencil.kind == "max" else weights
    if stencil.kind == "sum" and stencil.working:
        # A weight that was rounded to zero would make a NaN of an infinity.
        least = np.finfo(stencil.working).smallest_subnormal
        weights = np.where(abs(weights) < least, np.sign(weights) * least, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        whole = weights if stencil.working else weights.astype(np.int64)
        return whole.astype(value_type(stencil, source))
