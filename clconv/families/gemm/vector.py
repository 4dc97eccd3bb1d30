"""The matrix product on CPUs; see gemm/vector.mako."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from math import prod
from typing import NamedTuple

from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Candidate, Plan
from clconv.families.gemm.arguments import product_arguments
from clconv.families.gemm.job import Product
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.workers import (
    Arena,
    Multiply,
    RegisterTile,
    matrix_tile,
    odd_lines,
    worker_plan,
)

#: The side of the block that the search starts from.
_START_SIDE = 512


class GemmSettings(NamedTuple):
    """A task's block of the result."""

    rows: int
    columns: int


class GemmBlocking(NamedTuple):
    #: A task's block, the run of depth that is copied at once, and the rows copied at once.
    rows: int
    columns: int
    depth: int
    strip: int


class GemmArena(NamedTuple):
    """A worker's scratch: a strip of a, then the panels of b and the sums."""

    size: int
    right: int
    sums: int


def candidates(product: Product, device: Device) -> Iterator[Candidate]:
    yield _candidate("gemm/vector", product, device)
    # Lanes run along the columns, so a tall and narrow result is better made as its transpose.
    yield _candidate("gemm/vector transposed", product.transposed(), device)


def _candidate(label: str, product: Product, device: Device) -> Candidate:
    a, b, c = (view._replace(offset=0) for view in (product.a, product.b, product.c))
    planner, settings = _searched(replace(product, a=a, b=b, c=c), device)
    plan = partial(planner.plan, label, product, settings)
    return Candidate(label, planner.seconds(settings), plan)


@lru_cache(maxsize=64)
def _searched(product: Product, device: Device) -> tuple["GemmPlanner", GemmSettings]:
    """Cached, because a plan can hold thousands of products that differ only in their offsets."""
    planner = GemmPlanner(product, matrix_tile(product.a.dtype, product.c.dtype, device), device)
    space = search.Space(
        GemmSettings,
        rows=Ladder.cutting(product.rows, planner.tile.rows, start=_START_SIDE),
        columns=Ladder.cutting(product.columns, planner.tile.panel, start=_START_SIDE),
    )
    return planner, space.cheapest(planner.seconds)


@dataclass(frozen=True)
class GemmPlanner:
    product: Product
    tile: RegisterTile
    device: Device

    @cached_property
    def depth(self) -> int:
        """Of equal runs, whose panel takes at most three quarters of the first-level cache."""
        longest = 3 * costs.L1_BYTES // 4 // (self.tile.panel * self.tile.itemsize)
        return ceil_div(self.product.depth, ceil_div(self.product.depth, longest))

    def seconds(self, settings: GemmSettings) -> float:
        return self.estimate(settings).seconds(self.device)

    def estimate(self, settings: GemmSettings) -> Estimate:
        product, tile, (rows, columns) = self.product, self.tile, settings
        tiles = round_up(rows, 2) / tile.rows * (columns // tile.panel)
        runs = ceil_div(product.depth, self.depth)
        steps = product.depth * costs.step(tile.rows, tile.columns)
        memory = tile.itemsize / rates.GEMM_COPY_BYTES_PER_CYCLE
        copy = rates.GEMM_COPY_VECTOR_CYCLES / tile.lanes + memory
        store = (
            rates.GEMM_STORE_CYCLES if product.c.column_pitch == 1 else rates.GEMM_SCATTER_CYCLES
        )
        scratch_bytes = (rows + self.depth) * columns * tile.itemsize
        reread = runs * scratch_bytes * rates.GEMM_REREAD_SHARE
        cycles = (
            tiles * (steps + rates.GEMM_TILE_CYCLES * runs)
            + (rows + columns) * product.depth * copy
            + rows * columns * store
            + costs.traffic(reread, scratch_bytes, self.device)
        )
        blocks = ceil_div(product.rows, rows) * ceil_div(product.columns, columns)
        return Estimate(prod(product.batch) * blocks, cycles, scratch_bytes)

    def plan(self, label: str, product: Product, settings: GemmSettings) -> Plan:
        """`product` is this planner's, but for its offsets."""
        tile, device, depth, (rows, columns) = self.tile, self.device, self.depth, settings
        pitch = Multiply(
            a=odd_lines(depth, tile.itemsize),
            b=odd_lines(depth * tile.panel, tile.itemsize),
            c=odd_lines(columns, tile.itemsize),
        )
        strip = min(rows, round_up(device.cache_bytes // 4 // (pitch.a * tile.itemsize), tile.rows))
        arena = Arena()
        arena.take(strip * pitch.a)
        right = arena.take(columns // tile.panel * pitch.b)
        sums = arena.take(rows * pitch.c)
        arguments = {
            **product_arguments(product),
            "pitch": pitch,
            "blocking": GemmBlocking(rows, columns, depth, strip),
            "arena": GemmArena(arena.size, right, sums),
        }
        estimate, scratch = (
            self.estimate(settings),
            Operand((arena.size,), sum_type(product.a.dtype)),
        )
        return worker_plan(label, "gemm/vector", tile, arguments, estimate, device, scratch=scratch)
