"""The one tiled matrix product, an implicit GEMM. A pass is its two views and its result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import hypot, prod
from typing import NamedTuple

from clconv.core.device import Device
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Argument, Candidate, Launch, Plan, Pointer
from clconv.schedules.items import Types
from clconv.schedules.launches import launch
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.atoms import Atom, Feeder, atoms
from clconv.schedules.tiled.results import Result
from clconv.schedules.tiled.split import LONGEST_RUN, PARTS, Split, sum_seconds
from clconv.schedules.tiled.tensor_cores import TensorCores
from clconv.schedules.tiled.walks import Matrix, View, count, matrix, merged, stride, walk

#: The digits of the terms of `b`. With no more, the arguments fit in the 1,024 bytes that every
#: device takes, even with 64-bit indices. docs/gpu.md has the one exception.
_B_DIGITS = 2
#: In local memory for each row and column of a tile: a place and an offset, with 64-bit indices.
_PLACE_BYTES = 24
#: An item's counters, places and pointers.
_INDEX_REGISTERS = 26
#: The fewest terms that repay a part of their own.
_SHORTEST_RUN = 32
#: The splits that are tried take so many more rounds of groups than the fewest.
_FURTHER_ROUNDS = (0, 1, 3, 7, 15)


@dataclass(frozen=True)
class ProductParams:
    atom: Atom
    a: Feeder
    b: Feeder
    types: Types
    marked: bool
    #: The result's columns come as one digit, which leaves room for a fused epilogue's arguments.
    plain_columns: bool = False
    #: Whether it takes `RowRuns`.
    padded_rows: bool = False


class RowRuns(NamedTuple):
    """Of every `padded` rows of `a`, only the first `kept` are rows of the result."""

    kept: int = 1
    padded: int = 1


class Grid(NamedTuple):
    row_tiles: int
    column_tiles: int
    parts: int
    inner_batch: int
    #: The terms in a part, and the elements between the results of two parts.
    run: int
    part_pitch: int
    #: Whether a fragment may be stored as one vector.
    vectors: int


@dataclass(frozen=True)
class Contraction:
    """``result[i, j] = sum over k of a[i, k] * b[j, k]``, over two batch axes.

    Only `a` may have bounds. The rows of `b` are evenly spaced, and may outnumber the result's
    columns; its terms have at most `_B_DIGITS` digits.
    """

    a: View
    b: View
    result: Result
    #: The outer axis and the inner.
    batch: Shape
    longest_run: int = LONGEST_RUN
    #: A byte for each row of each inner batch. Only tiles with a marked row are made, unsplit.
    marks: Pointer | None = None
    row_runs: RowRuns = RowRuns()  # noqa: RUF009

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """Rows, columns and depth."""
        return count(self.a.rows), count(self.result.view.columns), count(self.a.columns)

    @cached_property
    def size(self) -> int:
        """Of the result."""
        return self.split(1).size

    @cached_property
    def flops(self) -> int:
        return 2 * prod(self.batch) * prod(self.shape)

    @cached_property
    def operand_size(self) -> int:
        """The elements that it reads, where windows that overlap count once."""
        terms = prod(self.batch) * self.shape[2]
        return sum(min(one.reach(self.batch), count(one.rows) * terms) for one in (self.a, self.b))

    def split(self, parts: int) -> Split:
        return Split(self.result, self.batch, parts)


class TiledProduct:
    """A contraction on one atom, with its sums split as the cost model thinks best, or into parts
    of `run` terms."""

    def __init__(
        self, contraction: Contraction, atom: Atom, device: Device, run: int | None = None
    ) -> None:
        self._contraction, self._atom, self._device = contraction, atom, device
        self._tile = tile = atom.tile
        self._a, self._b = atom.feeders(contraction.a, contraction.b, _B_DIGITS)
        rows, columns, self._depth = contraction.shape
        self._tiles = (ceil_div(rows, tile.rows), ceil_div(columns, tile.columns))
        self._groups = prod(self._tiles) * prod(contraction.batch)
        runs = [run] if run else self._runs()
        self.seconds, self.run = min(self._estimates(runs))

    @property
    def split(self) -> Split:
        return self._contraction.split(ceil_div(self._depth, self.run))

    @property
    def fits(self) -> bool:
        device = self._device
        return (
            self._tile.items <= device.max_items
            and self._local_bytes <= device.local_bytes
            and self._registers <= device.item_registers
            and self._groups * ceil_div(self._depth, self.run) <= device.max_groups[0]
        )

    @property
    def atom(self) -> Atom:
        return self._atom

    @property
    def is_generic(self) -> bool:
        return self._tile.generic

    @property
    def _local_bytes(self) -> int:
        tile, itemsize = self._tile, self._atom.real.itemsize
        stages = self._atom.stages * (self._a.panel_bytes + self._b.panel_bytes)
        biases = itemsize * tile.columns
        flag = itemsize if self._contraction.marks else 0
        return stages + _PLACE_BYTES * (tile.rows + tile.columns) + biases + flag

    @property
    def _registers(self) -> int:
        return self._atom.registers + _INDEX_REGISTERS

    def _runs(self) -> set[int]:
        """The lengths of partial sum that are accurate, and fill the device in whole rounds."""
        depth, groups, units = self._depth, self._groups, self._device.compute_units
        if self._contraction.marks:
            return {round_up(depth, self._tile.depth)}
        part_bytes = self._contraction.size * self._atom.real.itemsize
        room = costs.workspace_bytes(self._device) // part_bytes
        most = max(min(room, depth // _SHORTEST_RUN), 1)
        least = ceil_div(depth, self._contraction.longest_run)
        rounds = ceil_div(least * groups, units)
        counts = {least}
        if not costs.is_small(self._contraction.flops):
            counts |= {max(units * (rounds + n) // groups, least) for n in _FURTHER_ROUNDS}
        runs = {round_up(ceil_div(depth, min(n, most)), self._tile.depth) for n in counts}
        return {run for run in runs if ceil_div(depth, run) * groups >= units} or {min(runs)}

    def _estimates(self, runs: Iterable[int]) -> Iterator[tuple[float, int]]:
        """The seconds that each length of partial sum takes, and that length."""
        tile, atom, device, size = self._tile, self._atom, self._device, self._contraction.size
        loading, registers = self._a.instructions + self._b.instructions, self._registers
        step = atom.instructions(device, loading + rates.PRODUCT_STEP_INSTRUCTIONS)
        once = rates.PRODUCT_SETUP_INSTRUCTIONS + tile.own * rates.PRODUCT_STORE_INSTRUCTIONS
        # What several groups read comes from the cache.
        cached = self._groups * (tile.rows + tile.columns) * self._depth / rates.CACHE_SPEEDUP
        read = hypot(self._contraction.operand_size, cached) * atom.staged.itemsize
        for run in runs:
            steps, parts = run // tile.depth, ceil_div(self._depth, run)
            written = atom.real if parts > 1 else atom.staged
            seconds = costs.Demand(
                groups=self._groups * parts,
                items=tile.items,
                instructions=steps * step + once,
                waits=steps / (atom.stages - 1) + rates.PRODUCT_SETUP_WAITS,
                registers=registers,
                traffic=read + size * parts * written.itemsize,
            ).seconds(device)
            if parts > 1:
                seconds += sum_seconds(Operand((parts, size), atom.real.dtype), device)
            yield seconds, run

    def _operands(self) -> dict[str, Argument]:
        """The arguments that the feeders read."""
        a, b, depth = self._contraction.a, self._contraction.b, self._tile.depth
        a_map = matrix(a)
        b_map = Matrix(b.start, b.batch_pitch, walk(b.rows, 1), walk(b.columns, _B_DIGITS))
        return {
            "a": a.pointer,
            "b": b.pointer,
            "a_map": a_map,
            "a_stride": stride(a_map.columns, depth, self._a.digits),
            "b_map": b_map,
            "b_stride": stride(b_map.columns, depth, self._b.digits),
            "bounds": a.bounds,
        }

    def plan(self, label: str) -> Plan:
        split = self.split
        if split.parts == 1:
            return Plan(label, (self.launch(self._contraction.result),))
        launches = self.launch(split.partial()), split.launch(self._device)
        return Plan(label, launches, {PARTS: split.scratch})

    def launch(self, result: Result) -> Launch:
        """The product itself, which writes the contraction's result or the parts of it."""
        contraction, tile, split = self._contraction, self._tile, self.split
        atom, runs = self._atom.facing(result.view.along_rows), contraction.row_runs
        vectors = result.view.is_aligned(atom.lanes) and atom.along_rows == result.view.along_rows
        if is_padded := runs.kept < runs.padded:
            vectors &= not atom.along_rows or runs.kept % atom.lanes == 0
        _, inner_batch = batch = contraction.batch
        to = matrix(result.view)
        plain = result.epilogue.is_fused and len(merged(result.view.columns)) == 1
        arguments: dict[str, Argument] = {
            **self._operands(),
            **result.arguments(),
            "to": to._replace(columns=walk(result.view.columns, 1)) if plain else to,
            "bias_pitch": result.bias_pitch,
            "grid": Grid(*self._tiles, split.parts, inner_batch, self.run, split.size, vectors),
            **({"marks": contraction.marks} if contraction.marks else {}),
            **({"row_runs": runs} if is_padded else {}),
        }
        # A counter runs up to a step for each stage past its last term.
        reach = [
            view.reach(batch) + atom.stages * tile.depth * abs(merged(view.columns)[-1].pitch)
            for view in (contraction.a, contraction.b)
        ]
        reach += [result.view.reach(batch), split.size * split.parts, self._depth + self.run]
        is_marked, groups = bool(contraction.marks), self._groups * split.parts
        params = ProductParams(atom, self._a, self._b, result.types, is_marked, plain, is_padded)
        return launch(
            atom.template, params, arguments, groups, tile.items, reach, self._local_bytes
        )


def tensor_atoms_of(plan: Plan) -> set[TensorCores]:
    """Those that it runs, all facing one way."""
    found = (step.params.atom for step in plan.steps if isinstance(step.params, ProductParams))
    return {replace(one, along_rows=False) for one in found if isinstance(one, TensorCores)}


def ranked_products(
    contraction: Contraction, options: Iterable[Atom], device: Device
) -> list[TiledProduct]:
    """On the atoms that fit, the fastest first. A small product keeps to the generic build."""
    found = [TiledProduct(contraction, atom, device) for atom in options]
    penalty = costs.build_penalty(contraction.flops)
    fitting = (one for one in found if one.fits)
    return sorted(fitting, key=lambda one: one.seconds + (0 if one.is_generic else penalty))


def candidates(contraction: Contraction, device: Device, prefix: str) -> Iterator[Candidate]:
    """One for each atom that fits."""
    for atom in atoms(contraction.result.real):
        tiled, label = TiledProduct(contraction, atom, device), f"{prefix}/{atom.name}"
        if tiled.fits:
            penalty = 0 if atom.tile.generic else costs.build_penalty(contraction.flops)
            yield Candidate(label, tiled.seconds + penalty, partial(tiled.plan, label))
