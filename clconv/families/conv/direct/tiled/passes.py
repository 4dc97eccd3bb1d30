"""The passes of a convolution as matrix products: which index walks what."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from clconv.core.correlation import AxisPhase, Correlation, Phase
from clconv.core.layout import Tensor
from clconv.core.plan import Pointer
from clconv.families.conv.direct.tiled.packing import Packed
from clconv.families.conv.job import ConvJob
from clconv.schedules.tiled.product import Contraction
from clconv.schedules.tiled.results import Result
from clconv.schedules.tiled.walks import Bounds, Digit, Digits, Place, View, bounds_of, merged

#: The rows of the tallest tile. With no more, a product reads each weight about once.
_FEW_ROWS = 128


def channels_inside(gather: Correlation) -> bool:
    """Whether the layout is channels last, and that makes a difference."""
    return any(one.channel_pitch == 1 < one.channels for one in (gather.source, gather.target))


def batch_inside(gather: Correlation) -> bool:
    return gather.source.batch_pitch == gather.target.batch_pitch == 1


def positions(gather: Correlation, tensor: Tensor, spatial: Sequence[Digit]) -> Digits:
    """The images and their cells in the order of memory. `spatial` has the slowest axis first."""
    batch = Digit(tensor.batch, tensor.batch_pitch)
    return (batch, *reversed(spatial)) if batch_inside(gather) else (*reversed(spatial), batch)


def tap_digits(gather: Correlation, phase: Phase) -> list[Digit]:
    """Through the weights, the slowest axis first; they start at `first_tap`."""
    return [Digit(len(a.taps), a.taps.step * pitch) for a, pitch in zip(phase, gather.tap_pitch)]


def first_tap(gather: Correlation, phase: Phase) -> Place:
    return Place(sum(axis.taps[0] * pitch for axis, pitch in zip(phase, gather.tap_pitch)))


def target_result(gather: Correlation, view: View) -> Result:
    return Result(view, Pointer(gather.source_name, gather.dtype), gather.epilogue, gather.width)


def weight_result(job: ConvJob, view: View) -> Result:
    return Result(view, Pointer("y", job.problem.dtype), job.epilogue)


def source_bounds(gather: Correlation, phase: Phase) -> Bounds:
    reach = (
        (axis.shifts[0], (axis.cells - 1) * step + axis.shifts[-1])
        for axis, step in zip(phase, gather.source_step)
    )
    return bounds_of(gather.source, reach, gather.mode)


def _joined(channel: Digit, spatial: Sequence[Digit], channel_first: bool) -> Digits:
    return (channel, *reversed(spatial)) if channel_first else (*reversed(spatial), channel)


def _terms(gather: Correlation, channel: Digit, taps: Sequence[Digit]) -> Digits:
    """Channels go fastest wherever they make vectors, since those share a bounds check."""
    return _joined(channel, taps, channels_inside(gather) or gather.depth % 4 == 0)


def windows(gather: Correlation, phase: Phase) -> View:
    """The source as a matrix with a row for each position and a column for each term."""
    source, bounds = gather.source, source_bounds(gather, phase)
    cells = [bounds.digit(i, a.cells, gather.source_step[i]) for i, a in enumerate(phase)]
    taps = [bounds.digit(i, len(a.shifts), a.shifts.step) for i, a in enumerate(phase)]
    return View(
        Pointer(gather.source_name, gather.dtype),
        positions(gather, source, cells),
        _terms(gather, Digit(gather.depth, source.channel_pitch), taps),
        (0, gather.depth * source.channel_pitch),
        bounds.place([axis.shifts[0] for axis in phase]),
        bounds,
    )


def _cells(gather: Correlation, phase: Phase) -> View:
    """The target as a matrix with a row for each position and a column for each channel."""
    target = gather.target
    cells = [Digit(a.cells, s * p) for a, s, p in zip(phase, gather.target_step, target.pitch)]
    return View(
        Pointer(gather.target_name, gather.target_dtype),
        positions(gather, target, cells),
        (Digit(gather.width, target.channel_pitch, 1),),
        (0, gather.width * target.channel_pitch),
        Place(sum(axis.first * pitch for axis, pitch in zip(phase, target.pitch))),
    )


def _weights(gather: Correlation, phase: Phase) -> View:
    """With a row for each target channel and a column for each term."""
    return View(
        Pointer("w", gather.dtype),
        (Digit(gather.width, gather.width_pitch),),
        _terms(gather, Digit(gather.depth, gather.depth_pitch), tap_digits(gather, phase)),
        (0, gather.group_pitch),
        first_tap(gather, phase),
    )


class _Siblings(NamedTuple):
    """Evenly spaced phases of an axis that read the same source cells, as when the window is the
    stride. They share a product, as further columns."""

    phase: AxisPhase
    length: int = 1
    cell_step: int = 0
    tap_step: int = 0


def _siblings(phases: Sequence[AxisPhase]) -> list[_Siblings]:
    gaps = {(b.first - a.first, b.taps[0] - a.taps[0]) for a, b in pairwise(phases)}
    if len(gaps) == 1 and len({(phase.cells, phase.shifts) for phase in phases}) == 1:
        return [_Siblings(phases[0], len(phases), *gaps.pop())]
    return [_Siblings(phase) for phase in phases]


def products(gather: Correlation) -> Iterator[tuple[Phase, View, View]]:
    """For each product of a pass: the phase whose windows it reads, its weights and its cells."""
    is_inside = gather.target.channel_pitch == 1
    for axes in product(*map(_siblings, gather.axis_phases)):
        phase = tuple(axis.phase for axis in axes)
        weights, cells = _weights(gather, phase), _cells(gather, phase)
        taps = [Digit(a.length, a.tap_step * p) for a, p in zip(axes, gather.tap_pitch)]
        firsts = [Digit(a.length, a.cell_step * p) for a, p in zip(axes, gather.target.pitch)]
        weights = replace(weights, rows=_joined(weights.rows[0], taps, is_inside))
        yield phase, weights, replace(cells, columns=_joined(cells.columns[0], firsts, is_inside))


def gathers(gather: Correlation) -> Iterator[tuple[Packed, Contraction]]:
    """The forward pass or the input gradient: filters to pack and their product, by phase."""
    offset = 0
    for phase, weights, cells in products(gather):
        packed = Packed(weights, gather.groups, offset)
        offset = packed.scratch.size
        result = target_result(gather, cells)
        yield packed, Contraction(windows(gather, phase), packed.view, result, (1, gather.groups))


def unpacked(gather: Correlation) -> Contraction | None:
    """The pass on the filters as they lie, if they are a matrix that is read too seldom to repay
    a copy."""
    if gather.tap_count > 1 or gather.target.batch * prod(gather.grid) > _FEW_ROWS:
        return None
    ((phase, weights, cells),) = products(gather)
    weights = replace(weights, rows=merged(weights.rows), columns=merged(weights.columns))
    result = target_result(gather, cells)
    return Contraction(windows(gather, phase), weights, result, (1, gather.groups))


def weight_gradient(job: ConvJob, gather: Correlation) -> Contraction:
    """The same three matrices, transposed: the sum is over positions."""
    ((phase, weights, cells),) = products(gather)
    a, result = windows(gather, phase).transposed, weight_result(job, weights.transposed)
    return Contraction(a, cells.transposed, result, (1, gather.groups))
