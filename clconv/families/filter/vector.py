"""A stencil on CPUs: each worker marches through a tile; see planes.py and filter/vector.mako."""

from collections.abc import Sequence
from math import ceil, gcd, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.device import Device
from clconv.core.elements import DType
from clconv.core.job import Operand
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Plan
from clconv.families.filter.launches import Part
from clconv.families.filter.networks import exchanges, network_for
from clconv.families.filter.planes import Fold, Layout, Scanning, folds_of, halos_of
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.workers import odd_lines, worker_plan

#: The register tile of a fold: so many lines of a plane or of the ring, each so many vectors long.
LINES, COLUMNS = 4, 3
#: Runs along a row would need too long a register tile under more cells to a pixel than this.
_MOST_COLOURS = 8
#: A line of this many taps is quicker by a scan.
_SCAN_TAPS = 13
#: Results are set to their window's centre unchecked, if they lie within at most so many roundings.
_MOST_SLACK = 16


class TileAxis(NamedTuple):
    length: int
    tiles: int


class Tiling(NamedTuple):
    axes: tuple[TileAxis, ...]
    #: From one row of a plane to the next.
    pitch: int
    #: Where the staged plane starts, then the fields of `Layout`, then all of a worker's scratch.
    staged: int
    ring: int
    slot: int
    end: int
    room: int
    folds: int
    #: The planes of results that the last fold makes at once.
    batch: int
    #: The lengths of a worker's lists: of rows, of a row's padding, and of all.
    rows: int
    edges: int
    listed: int


class FoldRow(NamedTuple):
    """A row of the table `folds`. The fields of a `Cover` follow the first."""

    to: int
    line_step: int
    groups: int
    group_step: int
    tiles: int
    tile_step: int
    column_step: int
    #: Its part of `offsets`: each line that it reads.
    first_offset: int
    offsets: int
    #: Its part of `lengths`: the taps of each run. Lone taps come first, then pairs.
    first_run: int
    runs: int
    lone_taps: int
    pairs: int
    first_weight: int
    #: The taps of a scan, or zero.
    scanned: int
    #: For smoothing: the number of the offset under the largest weight, and the most roundings by
    #: which a window of equal cells can miss their value. That is negated if such cells are to be
    #: compared, and zero if it does not smooth.
    centre: int
    slack: int


class _Lines:
    """A fold's taps as runs. A register tile's lines lie `spacing` cells apart on the axis `along`."""

    def __init__(self, fold: Fold, height: int, along: int | None = None, spacing: int = 1) -> None:
        self.fold, self.height, self.along, self.spacing = fold, height, along, spacing
        count = len(fold.planes)
        self.order, self.lengths = np.arange(count), np.ones(count, np.int64)
        if along is not None:
            at, rest = np.divmod(fold.places[:, along], spacing)
            others = np.column_stack([np.delete(fold.places, along, 1), fold.planes, rest])
            order = np.lexsort((at, *others.T))
            goes_on = ~np.diff(others[order], axis=0).any(1) & (np.diff(at[order]) == 1)
            lengths = np.diff([0, *np.flatnonzero(~goes_on) + 1, count])
            self.order = order[np.repeat(lengths, lengths).argsort(kind="stable")]
            self.lengths = np.sort(lengths)
        self.loads = count + (height - 1) * len(self.lengths)

    def offsets(self, of_taps: NDArray[np.int64], step: int) -> NDArray[np.int64]:
        """Of each line that each run reads."""
        firsts = of_taps[self.order[np.cumsum(self.lengths) - self.lengths]]
        reads = self.lengths + self.height - 1
        within = np.arange(self.loads) - np.repeat(np.cumsum(reads) - reads, reads)
        return np.asarray(np.repeat(firsts, reads) + within * step)

    def flatness(self, dtype: DType) -> tuple[int, int]:
        """The `centre` and `slack` of a `FoldRow`."""
        if not self.fold.smooths or self.fold.scans:
            return 0, 0
        weights = self.fold.weights[self.order].astype(dtype).astype(np.longdouble)
        tap = int(weights.argmax())
        centre = tap + (self.height - 1) * int((np.cumsum(self.lengths) <= tap).sum())
        # Each addition errs by its own sum's rounding, which for subnormal numbers is a whole one.
        added = max(float(abs(weights).cumsum().sum()), len(weights) / 2) + 2
        slack = ceil(added + abs(weights.sum() - 1) / (np.finfo(dtype).eps / 2))
        return centre, slack if slack <= _MOST_SLACK and weights.min() > 0 else -slack


class _Cover(NamedTuple):
    """How a fold covers its plane. A line step of zero stands for the ring's slot."""

    line_step: int
    groups: int
    group_step: int
    tiles: int
    tile_step: int
    column_step: int


class _Shape(NamedTuple):
    """All that follows from a tile's size."""

    pitches: Shape
    rows: int
    covers: list[_Cover]
    layout: Layout
    #: From one plane of results to the next.
    result_step: int


class VectorKernel:
    def __init__(self, part: Part, device: Device) -> None:
        self._part, self._device, self._network = part, device, network_for(part)
        self._lanes = device.vector_bytes // part.value.itemsize
        self._width = self._lanes * (1 if self._network else COLUMNS)
        part.reorder(_march_order(part))
        self._axes, inner = part.image.axes, part.image.inner
        self._folds = folds_of(part, Scanning(_SCAN_TAPS, self._width))[0]
        self._halos = halos_of(self._folds)
        self._lines = [self._best_lines(fold) for fold in self._folds]
        last = self._lines[-1]
        self._batch = last.height if last.along == 0 else 1
        first, *middle, row = self._axes
        starts = [first.out, *(max(16, 2 * axis.taps) for axis in middle), 1024 / inner]
        ladders = [search.Ladder.cutting(first.out, 1, starts[0] / device.compute_units)]
        for axis, start in zip(middle, starts[1:]):
            ladders.append(search.Ladder.cutting(axis.out, LINES if axis.taps > 1 else 1, start))
        ladders.append(search.Ladder.cutting(row.out, 1, max(starts[-1], 4 * row.taps)))
        self._tile = search.descend(lambda tile: self._estimate(tile).seconds(device), ladders)
        self.seconds = self._estimate(self._tile).seconds(device)

    def _best_lines(self, fold: Fold) -> _Lines:
        row, lanes, inner = len(self._axes) - 1, self._lanes, self._part.image.inner
        spread = [int(axis) for axis in np.flatnonzero(fold.places.any(0))]
        if fold.scans:
            return _Lines(fold, len(fold.planes), spread[0], int(fold.places[1].max()))
        if self._part.fold == "rank":
            return _Lines(fold, 1)
        ways = [_Lines(fold, LINES)]
        for axis in reversed(spread):
            if axis < row and self._axes[axis].out > 1:
                ways.append(_Lines(fold, LINES, axis))
            elif axis == row and inner <= _MOST_COLOURS:
                # Taps that lie whole vectors apart load the same ones.
                ways.append(_Lines(fold, LINES, row, lanes // gcd(lanes, inner)))
        return min(ways, key=lambda way: way.loads)

    def _cover(self, lines: _Lines, extent: Sequence[int], pitches: Shape) -> _Cover:
        """`extent` and `pitches` are those of the plane's axes."""
        inner, pitch, lanes, width = pitches[-1], pitches[-2], self._lanes, self._width
        columns = extent[-1] * inner
        rows = 1 + sum((n - 1) * step for n, step in zip(extent[:-1], pitches)) // pitch
        span, height = (rows - 1) * pitch + columns, lines.height

        def stacked(line_step: int, groups: int, group_step: int, length: int) -> _Cover:
            return _Cover(line_step, groups, group_step, ceil_div(length, width), width, lanes)

        if lines.along == 0 or height == 1:
            ways = [stacked(0, 1, 0, span), stacked(0, rows, pitch, columns)]
        elif lines.along is None:
            flat = _Cover(width, 1, 0, ceil_div(span, height * width), height * width, lanes)
            ways = [flat, stacked(pitch, ceil_div(rows, height), height * pitch, columns)]
        else:
            step = lines.spacing * pitches[lines.along - 1]
            block, lines_are_rows = height * step, lines.along == len(pitches) - 1
            ways = [stacked(step, ceil_div(span, block), block, columns if lines_are_rows else step)]
            if lines.along == len(pitches) and not lines.fold.scans:
                tiles = ceil_div(span, COLUMNS * block)
                ways.append(_Cover(step, step // lanes, lanes, tiles, COLUMNS * block, block))
        return min(ways, key=lambda way: way.groups * way.tiles)

    def _ends(self, cover: _Cover) -> int:
        """Where the first line of a cover's last register tile ends."""
        last = (cover.groups - 1) * cover.group_step + (cover.tiles - 1) * cover.tile_step
        return last + (self._width // self._lanes - 1) * cover.column_step + self._lanes

    def _shape(self, tile: Shape) -> _Shape:
        inner, itemsize = self._part.image.inner, self._part.value.itemsize
        *outer, row = (length + axis.taps - 1 for length, axis in zip(tile[1:], self._axes[1:]))
        pitch = row * inner if 2 * row * inner < self._lanes else round_up(row * inner, self._lanes)
        if any(one.fold.scans and one.along for one in self._lines):
            # A scan keeps partial results in its plane, so a register tile's lines must not meet.
            pitch = max(pitch, self._width)
        pitches = (*dense_pitches((*outer, pitch))[:-1], inner)
        covers, sizes = [], [prod(outer) * pitch]
        for lines, halo in zip(self._lines, self._halos[1:]):
            extent = [length + more for length, more in zip(tile[1:], halo[1:])]
            covers.append(cover := self._cover(lines, extent, pitches))
            sizes.append(self._ends(cover) + (lines.height - 1) * cover.line_step)
        sizes = [odd_lines(size, itemsize) for size in sizes]
        result_step, sizes[-1] = sizes[-1], sizes[-1] * self._batch
        layout = Layout.of(self._folds, sizes, self._axes[0].taps - 1 + self._batch)
        return _Shape(pitches, prod(outer), covers, layout, result_step)

    def _vector_cycles(self, lines: _Lines) -> float:
        """For one vector of a fold's results."""
        taps = len(lines.order)
        if self._network:
            return len(exchanges(*self._network)) * rates.FILTER_EXCHANGE_CYCLES
        if self._part.fold == "rank":
            return taps * min(8 * self._part.source.pointer.dtype.itemsize + 2, rates.FILTER_ROUNDS)
        if lines.fold.scans:
            return rates.FILTER_SCAN_CYCLES
        loads = lines.loads / lines.height * rates.UNALIGNED_LOADS / rates.LOADS_PER_CYCLE
        return max(taps / rates.PRODUCTS_PER_CYCLE, loads) + rates.FILTER_RESULT_CYCLES

    def _estimate(self, tile: Shape) -> Estimate:
        part, device, shape = self._part, self._device, self._shape(tile)
        itemsize, inner, layout = part.value.itemsize, part.image.inner, shape.layout
        nbytes, planes = layout.end * itemsize, tile[0] + self._axes[0].taps - 1

        def copy(rows: int, cells: int, dtype: DType) -> float:
            own = rates.FILTER_ROW_CYCLES + cells / self._lanes * rates.FILTER_COPY_CYCLES
            return rows * (own + costs.first_touch(cells * dtype.itemsize, cells * dtype.itemsize))

        read = (tile[-1] + self._axes[-1].taps - 1) * inner
        cycles = planes * copy(shape.rows, read, part.source.pointer.dtype)
        cycles += tile[0] * copy(prod(tile[1:-1]), tile[-1] * inner, part.target.pointer.dtype)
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
        part, tile, shape = self._part, self._tile, self._shape(self._tile)
        layout, edges = shape.layout, (self._axes[-1].taps - 1) * part.image.inner
        rows, read = [], 0
        offsets: list[NDArray[np.int64]] = []
        for number, (lines, cover) in enumerate(zip(self._lines, shape.covers)):
            fold, before = lines.fold, self._lines[:number]
            of_taps = layout.offsets(fold.planes, fold.places, shape.pitches)
            offsets.append(lines.offsets(of_taps, cover.line_step or layout.slot))
            read = max(read, int(offsets[-1].max(initial=layout.end)) + self._ends(cover))
            rows.append(
                FoldRow(
                    layout.starts[number + 1],
                    *cover._replace(line_step=cover.line_step or shape.result_step),
                    sum(one.loads for one in before), lines.loads,
                    sum(len(one.lengths) for one in before), len(lines.lengths), *(int((lines.lengths == n).sum()) for n in (1, 2)),
                    sum(len(one.order) for one in before), fold.scans * lines.height,
                    *lines.flatness(part.value),
                )
            )  # fmt: skip
        # Whole register tiles may read past their planes, and so past the ring.
        room = round_up(read, costs.LINE_BYTES)
        listed = 2 * shape.rows + edges + max(lines.loads for lines in self._lines)
        tiling = Tiling(
            tuple(TileAxis(n, ceil_div(axis.out, n)) for axis, n in zip(self._axes, tile)),
            shape.pitches[-2], layout.starts[0], layout.ring, layout.slot, layout.end, room,
            len(rows), self._batch, shape.rows, edges, listed,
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
    """The first filtered axis goes first, since a ring reads its halo only once."""
    *outer, row = range(len(part.image.axes))
    first = next((axis for axis in outer if part.image.axes[axis].taps > 1), 0)
    return (first, *(axis for axis in outer if axis != first), row)
