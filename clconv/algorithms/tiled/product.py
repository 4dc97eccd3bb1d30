"""The one tiled matrix product. A pass is its two views and its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple

from clconv.algorithms.steps import Types
from clconv.algorithms.tiled import costs
from clconv.algorithms.tiled.results import Result, Split
from clconv.algorithms.tiled.walks import DIGITS, View, count, launch, matrix, merged, stride
from clconv.geometry.device import Device
from clconv.geometry.job import FLOAT64, sum_type
from clconv.geometry.options import Shape, ceil_div, round_up
from clconv.geometry.plan import Argument, Candidate, Plan

#: The most terms that one float32 sum takes in turn; its relative error is then near 2e-6.
LONGEST_RUN = 16384
_BANKS = 32


class Tile(NamedTuple):
    """A group makes rows x columns results, `depth` terms a step; an item keeps its own share."""

    rows: int
    columns: int
    depth: int
    own_rows: int
    own_columns: int
    #: Whether it is the one build that takes every view, with scalar loads.
    generic: bool = False

    @property
    def items(self) -> int:
        return self.rows * self.columns // (self.own_rows * self.own_columns)

    @property
    def name(self) -> str:
        return "generic" if self.generic else f"{self.rows}x{self.columns}x{self.depth}"


GENERIC = Tile(32, 32, 8, 4, 4, generic=True)
#: Each has a multiple of 8 items down and of 4 across: the shape of a warp.
TILES = (
    Tile(128, 128, 8, 8, 8),
    Tile(128, 64, 8, 8, 8),
    Tile(256, 32, 8, 8, 8),
    Tile(64, 64, 8, 8, 4),
    Tile(128, 16, 8, 4, 4),
    Tile(32, 32, 8, 4, 4),
    GENERIC,
)


@dataclass(frozen=True)
class Loader:
    """How a group copies `rows` x `depth` elements of a view to local memory.

    An item serves one term (or one vector of terms) of several rows, so it keeps one counter.
    """

    dtype: str
    rows: int
    depth: int
    items: int
    along_rows: bool
    lanes: int
    #: How many digits the counter has. With all of them, the loads also check their bounds.
    digits: int
    #: Whether a cell outside the image may stand for one inside.
    repeats: bool

    @property
    def checks(self) -> bool:
        return self.digits == DIGITS

    @property
    def loads(self) -> int:
        return self.rows * self.depth // (self.items * self.lanes)

    @property
    def neighbours(self) -> int:
        """How many items in a row read neighbouring addresses."""
        return self.items // self.depth if self.along_rows else self.depth // self.lanes

    @property
    def pitch(self) -> int:
        """Between terms in local memory: such that a warp's stores fall in different banks."""
        return self.rows + (self.neighbours * self.lanes % _BANKS if self.along_rows else 4)

    @property
    def instructions(self) -> int:
        stores = 1 if self.along_rows else self.lanes
        return self.loads * (4 + stores + 4 * self.checks + 8 * self.repeats) + 5 * self.digits


def _loader(view: View, rows: int, tile: Tile) -> Loader:
    dtype, shape = view.pointer.dtype, (rows, tile.depth, tile.items)
    if tile.generic:
        return Loader(dtype.name, *shape, False, 1, DIGITS, True)
    lanes = min(16 // sum_type(dtype).itemsize, rows * tile.depth // tile.items)
    digits = len(merged(view.columns))
    return Loader(
        dtype.name,
        *shape,
        view.along_rows,
        lanes if view.is_aligned(lanes) else 1,
        DIGITS if view.bounds.guards or digits > 2 else digits,
        view.bounds.mode != 0,
    )


@dataclass(frozen=True)
class ProductParams:
    tile: Tile
    a: Loader
    b: Loader
    types: Types
    #: Whether the result's rows, not its columns, are stored as vectors.
    along_rows: bool


@dataclass(frozen=True)
class Contraction:
    """``result[i, j] = sum over k of a[i, k] * b[j, k]``, over two batch axes.

    Only `a` may have bounds. `b` may have more rows than the result has columns.
    """

    a: View
    b: View
    result: Result
    batch: Shape
    longest_run: int = LONGEST_RUN

    @property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and terms."""
        return count(self.a.rows), count(self.result.view.columns), count(self.a.columns)

    @property
    def flops(self) -> int:
        return 2 * prod(self.batch) * prod(self.shape)


class Schedule:
    """A contraction on one tile, with its sums split as the cost model thinks best."""

    def __init__(self, work: Contraction, tile: Tile, device: Device) -> None:
        self.work, self.tile, self.device = work, tile, device
        self._a, self._b = _loader(work.a, tile.rows, tile), _loader(work.b, tile.columns, tile)
        rows, columns, self._terms = work.shape
        self._tiles = (ceil_div(rows, tile.rows), ceil_div(columns, tile.columns))
        self._groups = prod(self._tiles) * prod(work.batch)
        self.seconds, self._run = min((self._seconds(run), run) for run in self._runs())

    @property
    def local_bytes(self) -> int:
        tile, itemsize = self.tile, self.work.result.real.itemsize
        stages = 2 * tile.depth * (self._a.pitch + self._b.pitch) * itemsize
        return stages + 16 * (tile.rows + tile.columns)

    @property
    def fits(self) -> bool:
        tile, device, double = self.tile, self.device, self.work.result.real == FLOAT64
        return (
            tile.items <= device.max_items
            and self.local_bytes <= device.local_bytes
            and not (double and tile.own_rows * tile.own_columns > 32)
            and self._groups * self._split(self._run).parts <= device.max_groups[0]
        )

    def _split(self, run: int) -> Split:
        return Split(self.work.result, self.work.batch, ceil_div(self._terms, run))

    def _runs(self) -> set[int]:
        """The lengths of partial sum that are accurate, and fill the device in whole rounds."""
        work, units = self.work, self.device.compute_units
        copy = self._split(self._terms).size * work.result.real.itemsize
        most = max(min(costs.workspace_bytes(self.device) // copy, self._terms // 32), 1)
        least = ceil_div(self._terms, work.longest_run)
        rounds = ceil_div(least * self._groups, units)
        counts = {least}
        if not costs.is_small(work.flops):
            counts |= {max(units * (rounds + n) // self._groups, least) for n in (0, 1, 3, 7, 15)}
            counts = {n for n in counts if n * self._groups >= units} or counts
        return {round_up(ceil_div(self._terms, min(n, most)), self.tile.depth) for n in counts}

    def _seconds(self, run: int) -> float:
        work, tile, device, split = self.work, self.tile, self.device, self._split(run)
        real, own = work.result.real, tile.own_rows * tile.own_columns
        words, steps = real.itemsize // 4, run // tile.depth
        # Local memory feeds a quarter as many lanes as there are multipliers.
        reads = (tile.own_rows + tile.own_columns) * words
        term = max(own * costs.multiply_add(real, device) + reads / 4, 2.5 * reads)
        step = tile.depth * term + self._a.instructions + self._b.instructions + 12
        # Overlapping windows come from the cache.
        operands = sum(
            min(view.reach(work.batch), prod(work.batch) * count(view.rows) * self._terms)
            for view in (work.a, work.b)
        )
        traffic = (operands + split.size * split.parts) * real.itemsize
        counts = (steps * step + 500 + 6 * own, steps + 3, 3 * own * words // 2 + 32, traffic)
        total = costs.seconds(costs.Work(self._groups * split.parts, tile.items, *counts), device)
        return total + (split.seconds(device) if split.parts > 1 else 0)

    def plan(self, label: str) -> Plan:
        work, tile, split = self.work, self.tile, self._split(self._run)
        result = split.partial() if split.parts > 1 else work.result
        along_rows = result.view.along_rows and not tile.generic
        vectors = result.view.is_aligned(4) and along_rows == result.view.along_rows
        arguments: dict[str, Argument] = {"a": work.a.pointer, "b": work.b.pointer}
        for name, view, loader in (("a", work.a, self._a), ("b", work.b, self._b)):
            arguments[f"{name}_map"] = mapped = matrix(view)
            arguments[f"{name}_stride"] = stride(mapped.columns, tile.depth, loader.digits)
        arguments |= {
            "bounds": work.a.bounds,
            **result.arguments(),
            "to": matrix(result.view),
            "bias_pitch": result.bias_pitch,
            "grid": Grid(*self._tiles, split.parts, work.batch[1], self._run, split.size, vectors),
        }
        # A counter runs up to two steps past its last term.
        reach = [
            view.reach(work.batch) + 2 * tile.depth * abs(merged(view.columns)[-1].pitch)
            for view in (work.a, work.b)
        ]
        reach += [result.view.reach(work.batch), split.size * split.parts, self._terms + self._run]
        params = ProductParams(tile, self._a, self._b, result.types, along_rows)
        groups = self._groups * split.parts
        main = launch("product", params, arguments, groups, tile.items, reach, self.local_bytes)
        if split.parts == 1:
            return Plan(label, (main,))
        return Plan(label, (main, split.launch(self.device)), split.scratch)


class Grid(NamedTuple):
    row_tiles: int
    column_tiles: int
    parts: int
    inner_batch: int
    #: The terms in a part, and the elements between the results of two parts.
    run: int
    part_pitch: int
    #: Whether results may be stored four at a time.
    vectors: int


def candidates(work: Contraction, device: Device, prefix: str) -> Iterator[Candidate]:
    """One for each tile that fits."""
    for tile in TILES:
        schedule, label = Schedule(work, tile, device), f"{prefix}/tiled {tile.name}"
        if schedule.fits:
            penalty = 0 if tile.generic else costs.build_penalty(work.flops)
            yield Candidate(label, schedule.seconds + penalty, partial(schedule.plan, label))
