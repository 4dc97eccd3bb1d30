"""Pointwise layers on so few cells that packing the filters would cost more than the products.

See conv/direct/vector/few_cells.mako.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import element, sum_type
from clconv.core.job import Operand
from clconv.core.layout import Tensor
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Argument, Candidate, Plan, Pointer
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed, epilogue_arguments, filters_of
from clconv.schedules.vector import costs, rates
from clconv.schedules.vector.costs import Estimate, VectorCandidate
from clconv.schedules.vector.staging import outer_sum, reads_no_padding
from clconv.schedules.vector.workers import (
    Vectors,
    lanes_of,
    odd_lines,
    record_table,
    worker_plan,
)

LABEL = "direct/vector few cells"
_MOST_CELLS = 64
#: Smaller filters are packed in less time than a call takes, and do not repay a build.
_LEAST_WEIGHTS = 2**14
#: The channels that are summed at once: if they are the lanes, and if each is a row of w.
_CHUNK_LANES, _CHUNK_ROWS = 1024, 32
_TASKS_PER_CORE = 2


@dataclass(frozen=True)
class FewCells(Vectors):
    """A register tile of `rows` cells by `columns` filters, or vectors of filters."""

    lanes_are_channels: bool

    rows: ClassVar[int] = 3
    columns: ClassVar[int] = 4

    @property
    def panel(self) -> int:
        return self.columns * (1 if self.lanes_are_channels else self.lanes)


class CellPlace(NamedTuple):
    in_source: int
    in_target: int


class FewCellsBlocking(NamedTuple):
    #: The cells of all images, and their pitch once staged.
    cells: int
    pitch: int
    #: A task's filters, how many such ranges there are, and the channels summed at once.
    range: int
    ranges: int
    chunk: int
    #: Where a worker's sums start, and the size of its scratch.
    sums: int
    scratch: int


def candidates(job: ConvJob, gather: Correlation, device: Device) -> Iterator[Candidate]:
    weights = gather.depth * gather.width
    cells = gather.target.batch * prod(gather.grid)
    is_pointwise = job.problem.window.tap_count == 1 and reads_no_padding(gather)
    if not (is_pointwise and cells <= _MOST_CELLS and weights >= _LEAST_WEIGHTS):
        return
    types = element(gather.dtype), element(gather.target_dtype), lanes_of(gather.dtype, device)
    tile = FewCells(*types, lanes_are_channels=gather.depth_pitch == 1)
    if gather.width >= tile.panel and 1 in (gather.depth_pitch, gather.width_pitch):
        planner = _Planner(job, gather, tile, _blocking(gather, tile, cells, device), device)
        yield VectorCandidate(LABEL, planner.seconds(), planner.plan, planner.seconds)


def _blocking(gather: Correlation, tile: FewCells, cells: int, device: Device) -> FewCellsBlocking:
    wanted = ceil_div(_TASKS_PER_CORE * device.compute_units, gather.groups)
    filters = round_up(ceil_div(gather.width, wanted), tile.panel)
    pitch = odd_lines(gather.depth, tile.itemsize)
    return FewCellsBlocking(
        cells=cells,
        pitch=pitch,
        range=filters,
        ranges=ceil_div(gather.width, filters),
        chunk=_CHUNK_LANES if tile.lanes_are_channels else _CHUNK_ROWS,
        sums=cells * pitch,
        scratch=round_up(cells * (pitch + filters), 16),
    )


@dataclass(frozen=True)
class _Planner:
    job: ConvJob
    gather: Correlation
    tile: FewCells
    blocking: FewCellsBlocking
    device: Device

    def estimate(self) -> Estimate:
        tile, blocking, depth = self.tile, self.blocking, self.gather.depth
        tall, single = divmod(blocking.cells, tile.rows)
        step = tall * costs.step(tile.rows, tile.columns) + single * costs.step(1, tile.columns)
        steps = blocking.range * depth / (tile.columns * tile.lanes)
        tiles = (tall + single) * blocking.range / tile.panel * ceil_div(depth, blocking.chunk)
        cycles = (
            steps * step * rates.FEW_CELLS_SLOWDOWN
            + tiles * rates.FEW_CELLS_TILE_CYCLES
            + blocking.cells * (depth + 2 * blocking.range) * rates.SCALAR_CELL_CYCLES
            + costs.first_touch(blocking.range * depth * tile.itemsize, costs.PAGE_BYTES)
        )
        tasks = self.gather.groups * blocking.ranges
        return Estimate(tasks, cycles, blocking.scratch * tile.itemsize)

    def seconds(self) -> float:
        return self.estimate().seconds(self.device)

    def plan(self) -> Plan:
        gather, (phase,) = self.gather, self.gather.phases

        def offsets(tensor: Tensor, firsts: list[int], steps: Shape) -> np.ndarray:
            axes = zip(firsts, gather.grid, steps, tensor.pitch)
            cells = ((first + np.arange(n) * step) * pitch for first, n, step, pitch in axes)
            return outer_sum([np.arange(tensor.batch) * tensor.batch_pitch, *cells])

        places = record_table(
            CellPlace,
            in_source=offsets(gather.source, [one.shifts[0] for one in phase], gather.source_step),
            in_target=offsets(gather.target, [one.first for one in phase], gather.target_step),
        )
        arguments: dict[str, Argument] = {
            "source": Pointer(gather.source_name, gather.dtype),
            "w": Pointer("w", gather.dtype),
            "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
            "from": gather.source,
            "to": gather.target,
            "filters": filters_of(gather),
            "blocking": self.blocking,
            **epilogue_arguments(gather),
        }
        products = worker_plan(
            LABEL,
            "conv/direct/vector/few_cells",
            self.tile,
            arguments,
            self.estimate(),
            self.device,
            scratch=Operand((self.blocking.scratch,), sum_type(gather.dtype)),
            tables={"places": places},
        )
        return completed(self.job, gather, products, self.device)
