"""A strided pass as one of stride 1, which is all that Winograd's method can take.

The taps of a strided window fall into *phases*, each a shorter window that moves one cell at a time
over its own share of the cells. With 3 taps and stride 2::

    cell        0  1  2  3  4  5  6
    output 0    0  1  2                 phase 0: taps 0 and 2, on the even cells
    output 1          0  1  2           phase 1: tap 1, on the odd cells
    output 2                0  1  2

So the forward pass has one more set of channels for each phase, and the input gradient one more set
of filters. All phases take the longest one's tile. A *short* phase lacks its last tap, which makes
its filters zero at the tile's last point, and no other point reads its last cell. That product can
be left out: a tile of 4 outputs then takes 5 + 4 products, where the direct sum takes 12.
"""

from typing import NamedTuple

from clconv.core.correlation import AxisPhase, Correlation
from clconv.core.options import Shape, ceil_div
from clconv.core.phases import tap_period


class SplitPhase(NamedTuple):
    """Target ``target + u * target_step``, if it exists, gets from each i the product of tap
    ``taps[i]`` and source ``source + (u + i * dilation) * source_step``."""

    source: int
    target: int
    taps: range


class AxisSplit(NamedTuple):
    """Either the phases share their target and are summed, or they share their source."""

    #: Of the longest phase.
    taps: int
    dilation: int
    #: The values of u that some phase needs.
    cells: int
    phases: tuple[SplitPhase, ...]


def split_taps(taps: Shape, stride: Shape, dilation: Shape) -> Shape:
    """The window of a layer's longest phase."""
    return tuple(ceil_div(n, tap_period(s, d)) for n, s, d in zip(taps, stride, dilation))


def split_axes(gather: Correlation) -> tuple[AxisSplit, ...]:
    return tuple(
        _by_source(phases[0], source_step) if source_step > 1 else _by_target(phases, target_step)
        for phases, source_step, target_step in zip(
            gather.axis_phases, gather.source_step, gather.target_step
        )
    )


def _by_source(whole: AxisPhase, stride: int) -> AxisSplit:
    period = tap_period(stride, whole.shifts.step)
    phases = tuple(
        SplitPhase(shift, 0, whole.taps[first::period])
        for first, shift in enumerate(whole.shifts[:period])
    )
    return _split(phases, whole.shifts.step * period // stride, whole.cells)


def _by_target(given: tuple[AxisPhase, ...], stride: int) -> AxisSplit:
    """A phase whose window starts later gets targets before the image, so that all start alike."""
    source = min(phase.shifts[0] for phase in given)
    phases = [
        SplitPhase(source, phase.first - (phase.shifts[0] - source) * stride, phase.taps)
        for phase in given
    ]
    cells = max(phase.cells + phase.shifts[0] - source for phase in given)
    return _split(tuple(sorted(phases, key=lambda one: one.target)), given[0].shifts.step, cells)


def _split(phases: tuple[SplitPhase, ...], dilation: int, cells: int) -> AxisSplit:
    taps = max(len(phase.taps) for phase in phases)
    return AxisSplit(taps, dilation if taps > 1 else 1, cells, phases)
