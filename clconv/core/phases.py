"""Stride phases: which taps of which windows meet a cell. Every adjoint of a window needs them.

Tap q of window u is cell ``u * stride + q * dilation - low``. So the cells that share a remainder
by the stride, a *phase*, all meet the same taps, and its neighbouring cells meet neighbouring
windows. With 3 taps, stride 2 and no padding::

    cell        0  1  2  3  4  5  6
    window 0    0  1  2                  remainder 0: tap 0 of window j, and tap 2 of window j - 1
    window 1          0  1  2            remainder 1: tap 1 of window j
    window 2                0  1  2
"""

from math import gcd
from typing import NamedTuple


class StridePhase(NamedTuple):
    """For each i, cell ``j * stride + remainder`` is tap ``taps[i]`` of window ``j + shifts[i]``,
    if there is such a window. The taps rise, and so the shifts fall."""

    remainder: int
    taps: range
    shifts: range


def tap_period(stride: int, dilation: int) -> int:
    """Taps that are so many apart lie whole strides apart."""
    return stride // gcd(stride, dilation)


def stride_phases(taps: int, stride: int, dilation: int = 1, low: int = 0) -> list[StridePhase]:
    """The phases of one axis that meet any tap, by their remainders."""
    period = tap_period(stride, dilation)
    gap = period * dilation // stride
    phases = []
    for first in range(min(period, taps)):
        strides, remainder = divmod(first * dilation - low, stride)
        own = range(first, taps, period)
        phases.append(StridePhase(remainder, own, range(-strides, -strides - len(own) * gap, -gap)))
    return sorted(phases, key=lambda phase: phase.remainder)
