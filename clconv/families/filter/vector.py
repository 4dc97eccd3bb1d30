"""A stencil on CPUs: each worker marches through a tile; see planes.py and filter/vector.mako."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.device import Device
from clconv.core.elements import DType
from clconv.core.job import Operand
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Plan
from clconv.families.filter.launches import SHORT_ROW, Part, TileAxis
from clconv.families.filter.networks import network_for, steps_of
from clconv.families.filter.planes import Layout, Scanning, folds_of, halos_of
from clconv.families.filter.register_tiles import COLUMNS, LINES, Cover, FoldRow, Lines, best_lines
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.workers import odd_lines, worker_plan

#: A result whose axes lie in another order is transposed in squares of up to this side.
SIDE = 8
#: Fewer workers run if together they would take more than this.
_ALL_SCRATCH_BYTES = 64 * 2**20
#: A line of this many taps is quicker by a scan.
_SCAN_TAPS = 13


class Tiling(NamedTuple):
    axes: tuple[TileAxis, ...]
    #: From one row of a plane to the next.
    pitch: int
    #: Where the staged plane starts, then the fields of `Layout`.
    staged: int
    ring: int
    slot: int
    end: int
    #: Where rows are transposed, and where a worker's scratch ends.
    transposed: int
    room: int
    folds: int
    #: The planes of results that the last fold makes at once.
    batch: int
    #: The lengths of a worker's lists: of rows, of a row's padding, and of all.
    rows: int
    edges: int
    listed: int


class _Shape(NamedTuple):
    """All that follows from a tile's size."""

    pitches: Shape
    rows: int
    covers: list[Cover]
    layout: Layout
    #: From one plane of results to the next.
    result_step: int


class VectorKernel:
    def __init__(self, part: Part, device: Device) -> None:
        self.part = part = part.reordered(_march_order(part))
        self._device, self._network = device, network_for(part)
        self._lanes = device.vector_bytes // part.value.itemsize
        self._width = self._lanes * (1 if self._network else COLUMNS)
        self._axes, inner = part.image.axes, part.image.inner
        self._folds = folds_of(part, Scanning(_SCAN_TAPS, self._width))[0]
        self._halos = halos_of(self._folds)
        self._lines = [best_lines(fold, part, self._lanes) for fold in self._folds]
        last = self._lines[-1]
        self._batch = last.height if last.along == 0 else 1
        first, *middle, row = self._axes
        self._is_across = middle[-1].target_pitch == 1 and middle[-1].out >= SIDE
        side = 16 ** (1 / len(middle))
        starts = [first.out, *(max(side, 2 * axis.taps - 4) for axis in middle), 1024 / inner]
        if self._is_across:
            starts[-2:] = max(starts[-2], 128), 256
        ladders = [search.Ladder.cutting(first.out, 1, starts[0] / device.compute_units)]
        for axis, start in zip(middle, starts[1:]):
            unit = LINES if axis.taps > 1 and len(middle) <= 2 else 1
            ladders.append(search.Ladder.cutting(axis.out, unit, start))
        ladders.append(search.Ladder.cutting(row.out, 1, max(starts[-1], 4 * row.taps)))
        self._tile = search.descend(lambda tile: self._estimate(tile).seconds(device), ladders)
        estimate = self._estimate(self._tile)
        workers = max(min(device.compute_units, _ALL_SCRATCH_BYTES // estimate.scratch_bytes), 1)
        self._device = replace(device, compute_units=workers)
        self.seconds = estimate.seconds(self._device)

    def _shape(self, tile: Shape) -> _Shape:
        inner, itemsize = self.part.image.inner, self.part.value.itemsize
        *outer, row = (length + axis.taps - 1 for length, axis in zip(tile[1:], self._axes[1:]))
        pitch = row * inner if 2 * row * inner < self._lanes else round_up(row * inner, self._lanes)
        if any(one.fold.scans and one.along for one in self._lines):
            # A scan keeps partial results in its plane, so a register tile's lines must not meet.
            pitch = max(pitch, self._width)
        pitches = (*dense_pitches((*outer, pitch))[:-1], inner)
        covers, sizes = [], [prod(outer) * pitch]
        for lines, halo in zip(self._lines, self._halos[1:]):
            extent = [length + more for length, more in zip(tile[1:], halo[1:])]
            covers.append(cover := lines.cover(extent, pitches, self._lanes, self._width))
            sizes.append(cover.end(self._lanes, self._width) + (lines.height - 1) * cover.line_step)
        sizes = [odd_lines(size, itemsize) for size in sizes]
        result_step, sizes[-1] = sizes[-1], sizes[-1] * self._batch
        layout = Layout.of(self._folds, sizes, self._axes[0].taps - 1 + self._batch)
        return _Shape(pitches, prod(outer), covers, layout, result_step)

    def _vector_cycles(self, lines: Lines) -> float:
        """For one vector of a fold's results."""
        taps = len(lines.order)
        if self.part.fold == "rank":
            return steps_of(self.part, taps) * rates.FILTER_COMPARISON_CYCLES
        if lines.fold.scans:
            return rates.FILTER_SCAN_CYCLES
        loads = lines.loads / lines.height * rates.UNALIGNED_LOADS / rates.LOADS_PER_CYCLE
        return max(taps / rates.PRODUCTS_PER_CYCLE, loads) + rates.FILTER_RESULT_CYCLES

    def _estimate(self, tile: Shape) -> Estimate:
        part, device, shape = self.part, self._device, self._shape(tile)
        itemsize, inner, layout = part.value.itemsize, part.image.inner, shape.layout
        nbytes, planes = layout.end * itemsize, tile[0] + self._axes[0].taps - 1

        def copy(rows: int, cells: int, dtype: DType) -> float:
            own = rates.FILTER_ROW_CYCLES + cells / self._lanes * rates.FILTER_COPY_CYCLES
            waited = costs.first_touch(cells * dtype.itemsize, cells * dtype.itemsize)
            return rows * (own + waited * rates.FILTER_MEMORY_SLOWDOWN)

        read = (tile[-1] + self._axes[-1].taps - 1) * inner
        cycles = planes * copy(shape.rows, read, part.source.pointer.dtype)
        run = tile[-2] if self._is_across else tile[-1] * inner
        cycles += copy(prod(tile) * inner // run, run, part.target.pointer.dtype)
        for lines, cover in zip(self._lines, shape.covers):
            is_last = lines is self._lines[-1]
            vectors = cover.groups * cover.tiles * lines.height * self._width // self._lanes
            own = rates.FILTER_FOLD_CYCLES + lines.loads + vectors * self._vector_cycles(lines)
            moved = vectors * device.vector_bytes * (lines.loads / lines.height if is_last else 2)
            own += costs.traffic(moved, nbytes, device) * rates.FILTER_WAIT_SHARE
            cycles += own * (ceil_div(tile[0], self._batch) if is_last else planes)
        tasks = prod(ceil_div(axis.out, length) for axis, length in zip(self._axes, tile))
        return Estimate(tasks, cycles, nbytes)

    def plan(self) -> Plan:
        part, tile, shape = self.part, self._tile, self._shape(self._tile)
        layout, edges = shape.layout, (self._axes[-1].taps - 1) * part.image.inner
        rows, read = [], 0
        offsets: list[NDArray[np.int64]] = []
        for number, (lines, cover) in enumerate(zip(self._lines, shape.covers)):
            fold, before = lines.fold, self._lines[:number]
            of_taps = layout.offsets(fold.planes, fold.places, shape.pitches)
            offsets.append(lines.offsets(of_taps, cover.line_step or layout.slot))
            read = max(
                read, int(offsets[-1].max(initial=layout.end)) + cover.end(self._lanes, self._width)
            )
            row = FoldRow(
                to=layout.starts[number + 1],
                **cover._replace(line_step=cover.line_step or shape.result_step)._asdict(),
                first_offset=sum(one.loads for one in before), offsets=lines.loads,
                first_run=sum(len(one.lengths) for one in before), runs=len(lines.lengths),
                lone_taps=int((lines.lengths == 1).sum()), pairs=int((lines.lengths == 2).sum()),
                first_weight=sum(len(one.order) for one in before),
                scanned=fold.scans * lines.height, **lines.flatness(part.value),
            )  # fmt: skip
            rows.append(row)
        # Whole register tiles may read past their planes, and so past the ring.
        room = round_up(read + SIDE * shape.rows, costs.LINE_BYTES)
        listed = 2 * shape.rows + edges + max(lines.loads for lines in self._lines)
        tiling = Tiling(
            tuple(TileAxis(n, ceil_div(axis.out, n)) for axis, n in zip(self._axes, tile)),
            shape.pitches[-2], layout.starts[0], layout.ring, layout.slot, layout.end, read,
            room, len(rows), self._batch, shape.rows, edges, listed,
        )  # fmt: skip
        lengths = np.concatenate([*(lines.lengths for lines in self._lines), [0]])
        plan = worker_plan(
            "filter/vector",
            "filter/vector",
            part.params(lanes=self._lanes, network=self._network),
            {**part.arguments(), "tiling": tiling},
            self._estimate(tile),
            self._device,
            scratch=Operand((room,), part.value),
            lists=listed,
            tables={"folds": rows, "offsets": np.concatenate([*offsets, [0]]), "lengths": lengths},
        )
        weights = [lines.fold.weights[lines.order] for lines in self._lines]
        return part.completed(plan, np.concatenate(weights))


def _march_order(part: Part) -> Shape:
    """The first filtered axis goes first, since a ring reads its halo only once.

    But if the target's cells are neighbours on some outer axis, that makes a plane's rows. And a
    short last axis gives way to a long one, whose cells are then copied singly.
    """
    axes, row = part.image.axes, len(part.image.axes) - 1
    if part.image.inner == 1 and axes[row].size <= SHORT_ROW:
        long = [axis for axis in range(row) if axes[axis].size > 2 * SHORT_ROW]
        row = max(long, default=row)
    outer = [axis for axis in range(len(axes)) if axis != row]
    across = [axis for axis in outer if axes[axis].target_pitch == 1 and axes[axis].out >= SIDE]
    others = [axis for axis in outer if axis not in across]
    first = next((axis for axis in others if axes[axis].taps > 1), others[0])
    return (first, *(axis for axis in others if axis != first), *across, row)
