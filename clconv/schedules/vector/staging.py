"""Where the cells that a box reads lie once staged; see vector/lib/stage.mako.

Along an axis, the cells that one tap reads for consecutive outputs take consecutive slots, whatever
the stride. Taps share slots where they read the same cells. So a staged address is always an
output's offset plus a tap's offset, and a huge stride or dilation stages no unused cell.
"""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clconv.core.correlation import AxisPhase, Correlation, Phase
from clconv.core.layout import Tensor, dense_pitches
from clconv.core.options import Shape
from clconv.schedules.vector import costs, rates
from clconv.schedules.vector.workers import Vectors, odd_lines


class Staging(NamedTuple):
    #: Slots on the first two axes, and runs of slots on the last.
    planes: int
    rows: int
    runs: int
    step: Shape
    pitch: Shape
    channel_pitch: int
    mode: int


class Run(NamedTuple):
    """Slots whose cells are one step apart."""

    #: The first coordinate, relative to the box.
    start: int
    length: int


class AxisSlots(NamedTuple):
    runs: tuple[Run, ...]
    step: int
    length: int

    def first_slots(self, shifts: Iterable[int]) -> list[int]:
        """For each shift, the slot that the box's first output reads."""
        step, starts = self.step, [(start % self.step, start) for start, _ in self.runs]
        before = [0, *accumulate(length for _, length in self.runs)]
        found = ((shift, bisect(starts, (shift % step, shift)) - 1) for shift in shifts)
        return [before[run] + (shift - self.runs[run].start) // step for shift, run in found]


@lru_cache(maxsize=4096)
def axis_slots(shifts: tuple[range, ...], step: int, outputs: int) -> AxisSlots:
    """`shifts` are those of each phase. A box grows from the runs of one output, so a search walks
    a long window only once."""
    if outputs == 1:
        pieces = [(one, 1) for one in sorted(set().union(*shifts), key=lambda s: (s % step, s))]
    else:
        pieces = [(start, n + outputs - 1) for start, n in axis_slots(shifts, step, 1).runs]
    runs = [Run(*piece) for piece in pieces[:1]]
    for start, length in pieces[1:]:
        inside, apart = divmod(start - runs[-1].start, step)
        if apart or inside > runs[-1].length:
            runs.append(Run(start, length))
        else:
            runs[-1] = Run(runs[-1].start, inside + length)
    return AxisSlots(tuple(runs), step, sum(length for _, length in runs))


def unit_axis(tensor: Tensor, step: int = 1) -> str:
    """Which of a row's elements are neighbours in memory: its "cells", its "channels", or none."""
    if tensor.channel_pitch == 1 and tensor.channels > 1:
        return "channels"
    return "cells" if tensor.pitch[2] * step == 1 else ""


def reads_no_padding(gather: Correlation) -> bool:
    return all(
        axis.shifts[0] >= 0 and (axis.cells - 1) * step + axis.shifts[-1] < size
        for phases, step, size in zip(gather.axis_phases, gather.source_step, gather.source.size)
        for axis in phases
    )


def run_bytes(tensor: Tensor, extent: Shape, channels: int, itemsize: int) -> int:
    """How many bytes in a row a box of `extent` cells and so many channels takes in `tensor`."""
    between, (plane, row, cell), (planes, rows, cells) = tensor.channel_pitch, tensor.pitch, extent
    run = channels if between == 1 else 1
    if cell == run:
        run *= cells
    if row == run:
        run *= rows
    if plane == run:
        run *= planes
    if between == run > 1:
        run *= channels
    return run * itemsize


class Stager:
    """Stages boxes of a pass's source: a plane per channel if `planar`, or else interleaved."""

    def __init__(self, gather: Correlation, planar: bool, types: Vectors) -> None:
        self.gather, self.planar, self.types = gather, planar, types
        self._shifts = [tuple([phase.shifts for phase in axis]) for axis in gather.axis_phases]
        self._from_unit = unit_axis(gather.source, gather.source_step[2])

    def axes(self, box: Shape) -> list[AxisSlots]:
        return list(map(axis_slots, self._shifts, self.gather.source_step, box[1:]))

    def cost(self, box: Shape, channels: int) -> tuple[float, int]:
        """The cycles that staging takes, and the bytes staged."""
        source, step, lanes = self.gather.source, self.gather.source_step[2], self.types.lanes
        first, second, last = self.axes(box)
        extent, runs = (first.length, second.length, last.length), len(last.runs)
        rows, cells = box[0] * extent[0] * extent[1], extent[2] // runs
        if self.planar and source.pitch[2] == 1:
            loads = cells * step / lanes if step <= 2 and cells >= lanes else cells
            row = channels * (rates.STAGE_ROW_CYCLES + loads * rates.STAGE_LOAD_CYCLES)
        else:
            to_unit = "cells" if self.planar else "channels"
            row = rates.STAGE_BLOCK_CYCLES + costs.copy(
                cells, channels, lanes, self._from_unit, to_unit
            )
        itemsize = self.types.itemsize
        nbytes = rows * extent[2] * channels * itemsize
        run = run_bytes(source, extent, channels, itemsize)
        return rows * runs * row + costs.first_touch(nbytes, run), nbytes


class StagedBox:
    """`channels` channels of the source cells of a box."""

    def __init__(self, stager: Stager, box: Shape, channels: int) -> None:
        self.gather, self.planar, self.types = stager.gather, stager.planar, stager.types
        self.box, self.channels, self.axes = box, channels, stager.axes(box)
        self.lengths = (box[0], *[axis.length for axis in self.axes])
        self.staging = self._staging()

    def _staging(self) -> Staging:
        (planes, rows, cells), pitch = self.axes, dense_pitches(self.lengths)
        if self.planar:
            channel_pitch = odd_lines(prod(self.lengths), self.types.itemsize)
        else:
            channel_pitch, cell = 1, self.channels
            # Cells a multiple of four lines apart would crowd a few of the cache's sets.
            if cell * self.types.itemsize % (4 * costs.LINE_BYTES) == 0:
                cell = odd_lines(cell, self.types.itemsize)
            pitch = tuple(cell * slots for slots in pitch)
        slots = (planes.length, rows.length, len(cells.runs))
        return Staging(*slots, self.gather.source_step, pitch, channel_pitch, self.gather.mode)

    def elements(self) -> int:
        """With room for a last vector to run past the end."""
        staging = self.staging
        planes = self.channels * staging.channel_pitch
        return (planes if self.planar else self.box[0] * staging.pitch[0]) + self.types.lanes

    def slots(self, shift: Shape = (0, 0, 0)) -> list[int]:
        """The table that ``stage`` reads: each plane's coordinate, each row's, then each `Run`."""
        *outer, last = self.axes
        coordinates = [
            start + moved + slot * step
            for axis, step, moved in zip(outer, self.gather.source_step, shift)
            for start, length in axis.runs
            for slot in range(length)
        ]
        return coordinates + [n for start, length in last.runs for n in (start + shift[2], length)]

    def tap_offsets(self, phase: Phase) -> NDArray[np.int64]:
        """From an output's own offset to the cell that each of the phase's taps reads."""
        return outer_sum(
            [slot * pitch for slot in axis.first_slots(taps.shifts)]
            for axis, taps, pitch in zip(self.axes, phase, self.staging.pitch[1:])
        )


def outer_sum(axes: Iterable[ArrayLike]) -> NDArray[np.int64]:
    """Every sum of one entry from each axis, in row-major order."""
    sums = np.zeros(1, np.int64)
    for axis in axes:
        sums = np.add.outer(sums, np.asarray(axis, np.int64)).ravel()
    return sums


def weight_offsets(gather: Correlation, phase: Phase) -> NDArray[np.int64]:
    """Each of the phase's taps within a filter, in the order of `StagedBox.tap_offsets`."""
    return outer_sum(
        [tap * pitch for tap in axis.taps] for axis, pitch in zip(phase, gather.tap_pitch)
    )


def with_long_rows(gather: Correlation) -> Correlation:
    """The same pass, with the last axes joined where no window, stride or pad tells them apart."""

    def is_plain(axis: int) -> bool:
        size = gather.source.size[axis]
        steps = gather.source_step[axis] * gather.target_step[axis]
        only = (AxisPhase(0, size, range(1), range(1)),)
        return steps == 1 and gather.target.size[axis] == size and gather.axis_phases[axis] == only

    def joined(tensor: Tensor) -> Tensor:
        size, pitch = tensor.size, tensor.pitch
        return tensor._replace(size=(1, size[0], size[1] * size[2]), pitch=(0, pitch[0], pitch[2]))

    for _ in range(2):
        if not (is_plain(1) and is_plain(2)):
            break
        cells = gather.source.size[1] * gather.source.size[2]
        single, row = ((AxisPhase(0, length, range(1), range(1)),) for length in (1, cells))
        gather = replace(
            gather,
            source=joined(gather.source),
            target=joined(gather.target),
            tap_pitch=(0, gather.tap_pitch[0], 0),
            source_step=(1, gather.source_step[0], 1),
            target_step=(1, gather.target_step[0], 1),
            axis_phases=(single, gather.axis_phases[0], row),
        )
    return gather


def across_groups(gather: Correlation) -> Correlation:
    """A depthwise pass as one group whose every filter reads the channel of its own number."""
    return replace(gather, groups=1, width=gather.groups, width_pitch=gather.group_pitch)
