"""How the sliding depthwise kernels cut and stage their images; see lib/depthwise_boxes.mako.

A *block* is one vector of channels. A *visit* is one box of an image for a range of blocks, sized
for a core's own cache. The next one is fetched meanwhile.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.layout import Tensor, dense_pitches
from clconv.core.options import Shape, ceil_div
from clconv.schedules.vector.staging import outer_sum
from clconv.schedules.vector.workers import Arena, Boxes, Vectors

#: What one address in a worker's list fetches.
FETCH_BYTES = 256
#: The most cells by which a row's last tile passes its end.
OVERSHOOT = 6
#: Rows are cut only beyond so many cells, since whole rows are copied as one.
_LONG_ROW = 128
#: What a visit takes of each cell, at least, if channels are interleaved. A window of more than
#: `_LIGHT_TAPS` has a wider rim, and takes less.
_CELL_BYTES, _LIGHT_TAPS = 256, 64
#: There are so many visits for each core, if the images allow.
_VISITS_PER_CORE = 4


class Axis(NamedTuple):
    #: Its rows in the table of `AxisTaps`.
    first_phase: int
    phases: int
    source_step: int
    target_step: int
    shift_step: int
    #: Over all phases.
    least_shift: int
    most_shift: int
    #: Among the packed weights.
    tap_pitch: int


class AxisTaps(NamedTuple):
    """An `AxisPhase`, whose taps are packed from `first_tap` on."""

    first: int
    cells: int
    first_tap: int
    taps: int
    shift: int


class Rows(NamedTuple):
    """Of a plane in scratch."""

    pitch: int
    #: Whether they are whole rows of the image, and so are copied as one.
    joined: int


class Tour(NamedTuple):
    #: A task has `boxes` boxes, in one of `parts`, and `channels` channels, in one of `ranges`.
    #: The last range also takes the channels that fill no block.
    boxes: int
    parts: int
    channels: int
    ranges: int
    axes: tuple[Axis, ...]
    taps: int
    source: Rows
    target: Rows
    plane_pitch: int
    staged_rows: int
    #: What is summed at once: planes and rows of the window, or for the weight gradient, rows of y.
    chunk_planes: int
    chunk_rows: int
    #: The most cells in a tile.
    widest: int
    #: Whether the next visit's cells are fetched ahead, and the most addresses in their list.
    fetches: int
    list_length: int


class Regions(NamedTuple):
    """A worker's scratch, which starts with the staged block of the source."""

    #: A plane of the target and one of the residual, and the weights of each block of a range.
    target: int
    residual: int
    weights: int
    size: int


@dataclass(frozen=True)
class DepthwiseBoxes:
    gather: Correlation
    types: Vectors
    device: Device

    @cached_property
    def grid(self) -> Shape:
        return self.gather.grid

    @cached_property
    def window(self) -> Shape:
        """The taps on each axis, over all phases."""
        return tuple(sum(len(one.taps) for one in axis) for axis in self.gather.axis_phases)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        gather, pitches = self.gather, dense_pitches((*self.window, self.types.lanes))
        firsts = accumulate(map(len, gather.axis_phases), initial=0)
        return tuple(
            Axis(
                first_phase=first,
                phases=len(phases),
                source_step=source_step,
                target_step=target_step,
                shift_step=max(one.shifts.step if len(one.shifts) > 1 else 1 for one in phases),
                least_shift=min(one.shifts[0] for one in phases),
                most_shift=max(one.shifts[-1] for one in phases),
                tap_pitch=pitch,
            )
            for phases, first, source_step, target_step, pitch in zip(
                gather.axis_phases, firsts, gather.source_step, gather.target_step, pitches
            )
        )

    def reach(self, axis: int, cells: int) -> int:
        """The source cells, padding included, that so many cells of a box span."""
        along = self.axes[axis]
        return (cells - 1) * along.source_step + along.most_shift - along.least_shift + 1

    def source_extent(self, box: Shape) -> Shape:
        return tuple(map(min, map(self.reach, range(3), box), self.gather.source.size))

    def target_extent(self, box: Shape) -> Shape:
        spans = (cells * step for cells, step in zip(box, self.gather.target_step))
        return tuple(map(min, spans, self.gather.target.size))

    def cells(self, box: Shape) -> int:
        """In both images."""
        return prod(self.source_extent(box)) + prod(self.target_extent(box))

    @cached_property
    def _cut(self) -> tuple[Shape, int]:
        gather, grid, types = self.gather, self.grid, self.types
        blocks, block_bytes = gather.groups // types.lanes, types.lanes * types.itemsize
        weight = max(prod(self.window) / _LIGHT_TAPS, 1)
        room = self.device.cache_bytes / block_bytes
        least = 1
        if 1 in (gather.source.channel_pitch, gather.target.channel_pitch):
            least = min(blocks, ceil_div(max(int(_CELL_BYTES / weight), 64), block_bytes))
        cores = self.device.compute_units
        counts, box = [1, 1, 1], grid

        def is_too_large() -> bool:
            visits = gather.target.batch * prod(counts) * (blocks // least)
            return self.cells(box) * least > room or (visits < cores and prod(box) > _LONG_ROW)

        # Each cut goes across the axis on which the box is longest beside the window's rim.
        while is_too_large():
            axes = [axis for axis in range(3) if box[axis] > (1, 1, _LONG_ROW)[axis]]
            if not axes:
                break
            axis = max(axes, key=lambda axis: box[axis] / (self.reach(axis, 1) - 0.99))
            counts[axis] = max(counts[axis] * 5 // 4, ceil_div(grid[axis], box[axis] - 1))
            box = tuple(map(ceil_div, grid, counts))
        boxes = gather.target.batch * prod(map(ceil_div, grid, box))
        fitting = int(room // (self.cells(box) + prod(self.window)))
        most = max(least, min(fitting, blocks * boxes // (_VISITS_PER_CORE * cores)))
        return box, ceil_div(blocks, ceil_div(blocks, most))

    @property
    def box(self) -> Shape:
        return self._cut[0]

    @property
    def blocks(self) -> int:
        """In a range."""
        return self._cut[1]

    @property
    def ranges(self) -> int:
        return ceil_div(self.gather.groups // self.types.lanes, self.blocks)

    @cached_property
    def boxes(self) -> Boxes:
        return Boxes.of((self.gather.target.batch, *self.grid), (1, *self.box))

    @cached_property
    def source_rows(self) -> Rows:
        along, cells, size = self.axes[2], self.box[2], self.gather.source.size[2]
        whole = along.least_shift <= 0 and along.least_shift + self.reach(2, cells) >= size
        # An odd pitch spreads the rows over all the cache's sets.
        pitch = (self.reach(2, cells + OVERSHOOT) | 1) * self.types.lanes
        return Rows(pitch, whole and cells == self.grid[2])

    @cached_property
    def target_rows(self) -> Rows:
        cells = (self.box[2] + OVERSHOOT) * self.gather.target_step[2]
        return Rows((cells | 1) * self.types.lanes, self.box[2] == self.grid[2])

    @cached_property
    def regions(self) -> Regions:
        planes, rows, _ = self.source_extent(self.box)
        plane = self.box[1] * self.gather.target_step[1] * self.target_rows.pitch
        arena = Arena()
        arena.take(planes * rows * self.source_rows.pitch)
        target, residual = arena.take(plane), arena.take(plane * self.gather.epilogue.residual)
        weights = arena.take((self.blocks + 1) * (self.gather.group_pitch + 1) * self.types.lanes)
        return Regions(target, residual, weights, arena.size)

    def tour(self, boxes: int, chunk: tuple[int, int], widest: int) -> Tour:
        """`boxes` are a task's."""
        gather, types = self.gather, self.types
        planes, rows, _ = source = self.source_extent(self.box)
        images = ((gather.source, source), (gather.target, self.target_extent(self.box)))
        is_cached = (
            sum(one.elements for one, _ in images) * types.itemsize < self.device.cache_bytes
        )
        return Tour(
            boxes=boxes,
            parts=ceil_div(self.boxes.total, boxes),
            channels=self.blocks * types.lanes,
            ranges=self.ranges,
            axes=self.axes,
            taps=gather.group_pitch,
            source=self.source_rows,
            target=self.target_rows,
            plane_pitch=rows * self.source_rows.pitch,
            staged_rows=planes * rows,
            chunk_planes=chunk[0],
            chunk_rows=chunk[1],
            widest=widest,
            fetches=not is_cached,
            list_length=sum(self._most_fetches(*image) for image in images),
        )

    def _most_fetches(self, tensor: Tensor, extent: Shape) -> int:
        channels = (self.blocks + 1) * self.types.lanes
        run = channels if tensor.channel_pitch == 1 else extent[2]
        return channels * prod(extent) // run * ceil_div(run * self.types.itemsize, FETCH_BYTES)

    def tables(self) -> dict[str, ArrayLike]:
        gather, lanes = self.gather, self.types.lanes

        def slots(rows: Rows, extent: Shape) -> ArrayLike:
            count = extent[1] if rows.joined else 1
            return outer_sum([np.arange(count) * rows.pitch, np.arange(extent[2]) * lanes])

        packed = outer_sum(
            [tap * pitch for phase in phases for tap in phase.taps]
            for phases, pitch in zip(gather.axis_phases, gather.tap_pitch)
        )
        # Taps that no phase has share the last slot.
        tap_slots = np.full(gather.group_pitch, (gather.group_pitch - 1) * lanes)
        tap_slots[packed] = np.arange(len(packed)) * lanes
        return {
            "phases": [
                AxisTaps(one.first, one.cells, first, len(one.taps), one.shifts[0])
                for phases in gather.axis_phases
                for one, first in zip(phases, accumulate((len(p.taps) for p in phases), initial=0))
            ],
            "source_slots": slots(self.source_rows, self.source_extent(self.box)),
            "target_slots": slots(self.target_rows, self.target_extent(self.box)),
            "tap_slots": tap_slots,
        }
