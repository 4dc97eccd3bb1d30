"""The direct weight gradient; see conv/direct/vector/grad_weight.mako."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Candidate, Plan
from clconv.families.conv.job import ConvJob
from clconv.families.conv.weight_parts import SplitSum, WeightSettings
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.staging import (
    StagedBox,
    Stager,
    outer_sum,
    run_bytes,
    unit_axis,
    weight_offsets,
)
from clconv.schedules.vector.workers import (
    Arena,
    RegisterTile,
    joined_row,
    record_table,
    worker_plan,
)

#: The search starts from a box of so many cells, and a task of so many filters and weights of each.
_START_CELLS, _START_FILTERS, _START_WEIGHTS = 300, 64, 1024
#: Or from fewer cells, if a sweep would hold more than this.
_START_BYTES = 20_000


class WeightArena(NamedTuple):
    """A worker's scratch, which starts with the staged box of x, and its list of cells."""

    size: int
    #: Where the panel of y and the sums start.
    panel: int
    sums: int
    #: The leading elements that must start as zeros.
    cleared: int
    list_length: int


class WeightPlace(NamedTuple):
    """Where one weight of a task's first filter lies."""

    in_sums: int
    in_w: int


class WeightPlanner:
    def __init__(
        self, job: ConvJob, gather: Correlation, tile: RegisterTile, device: Device
    ) -> None:
        self.job, self.gather, self.tile, self.device = job, gather, tile, device
        self.label, self.taps = f"direct/vector {tile.name}", gather.tap_count
        self.split = SplitSum(job, gather, device)
        # Planes suit a tile best, but the transposition pays only if windows overlap.
        overlap = self.taps > prod(gather.source_step)
        as_given = unit_axis(gather.source) == "channels" and not overlap
        self.stager = Stager(gather, not (tile.image_vectors or as_given), tile)
        #: What a sweep holds in the first-level cache for each cell: y, and a line of x.
        self.cell_bytes = tile.panel * tile.itemsize + as_given * costs.LINE_BYTES

    def candidate(self) -> Candidate:
        gather, tile, grid = self.gather, self.tile, self.split.grid
        by_lines = unit_axis(gather.source) == "channels" or tile.image_vectors
        channel_unit = costs.LINE_BYTES // tile.itemsize if by_lines else 1
        channels = min(gather.depth, _START_WEIGHTS / gather.tap_count)
        box = search.start_box(grid, min(_START_CELLS, _START_BYTES / self.cell_bytes))
        space = search.Space(
            WeightSettings,
            box=search.box_ladders(grid, (1, 1, 1, 1), box),
            filters=Ladder.cutting(gather.width, tile.panel, start=_START_FILTERS),
            channels=Ladder.cutting(gather.depth, channel_unit, start=channels),
            parts=self.split.parts_ladder(_START_FILTERS, channels),
        )
        return search.searching(self.label, space, self.seconds, self.plan)

    def seconds(self, settings: WeightSettings) -> float:
        return self.split.seconds(settings, self.estimate(settings))

    def staged_channels(self, settings: WeightSettings) -> int:
        return (
            settings.filters if self.tile.depthwise else min(settings.channels, self.gather.depth)
        )

    def row_count(self, channels: int) -> int:
        """About how many rows `rows` gives."""
        gather, lanes = self.gather, self.tile.lanes
        if self.tile.filter_vectors:
            return channels * self.taps
        shifts = gather.axis_phases[2][0].shifts
        adjacent = len(shifts) if shifts.step == gather.source_step[2] == 1 else 1
        return self.taps // adjacent * ceil_div(adjacent * channels, lanes)

    def estimate(self, settings: WeightSettings) -> Estimate:
        gather, tile, device = self.gather, self.tile, self.device
        box, filters = settings.box, settings.filters
        channels = min(settings.channels, gather.depth)
        cells, panels = prod(box), filters // tile.panel
        parts, boxes = self.split.counts(settings)
        staging, staged_bytes = self.stager.cost(box, self.staged_channels(settings))
        tiles = ceil_div(self.row_count(channels), tile.rows)

        sum_bytes = panels * tiles * tile.elements * tile.itemsize
        panel_bytes = cells * tile.panel * tile.itemsize
        footprint = staged_bytes + panel_bytes + sum_bytes
        reread = sum_bytes + panels * staged_bytes * rates.WEIGHT_REREAD_SHARE
        y_run = run_bytes(gather.target, box[1:], filters, tile.itemsize)

        row, width = joined_row(box, self.split.grid), min(tile.panel, gather.width)
        row_copy = costs.copy(row, width, tile.lanes, unit_axis(gather.target), "channels")
        step = costs.step(tile.rows, tile.columns, tile.image_vectors)
        if cells * self.cell_bytes > rates.WEIGHT_PANEL_CACHE_SHARE * costs.L1_BYTES:
            step *= rates.WEIGHT_SPILL_SLOWDOWN
        box_cycles = (
            panels * (tiles * (cells * step + rates.WEIGHT_TILE_CYCLES) + cells // row * row_copy)
            + staging
            + costs.first_touch(panels * panel_bytes, y_run)
            + costs.traffic(reread, footprint, device)
            + rates.WEIGHT_BOX_CYCLES
        )
        cycles = boxes * box_cycles + rates.WEIGHT_STORE_CYCLES * filters * channels * self.taps
        return Estimate(self.split.tasks(settings, parts), cycles, footprint)

    def rows(self, offsets: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The staged offset of each row of the tiles, and each weight's place among the sums."""
        tile = self.tile
        row_sums = tile.columns * tile.lanes
        if tile.filter_vectors:
            # In the order of memory, so that a tile's rows share cache lines.
            rows = np.sort(offsets)
            return rows, np.searchsorted(rows, offsets) * row_sums
        # Vectors cover the weights' offsets; lanes that belong to no weight are dropped.
        starts: list[int] = []
        for offset in sorted(offsets.tolist()):
            if not starts or offset >= starts[-1] + tile.lanes:
                starts.append(offset)
        rows = np.array(starts)
        row = np.searchsorted(rows, offsets, "right") - 1
        return rows, row * row_sums + offsets - rows[row]

    def arena(self, settings: WeightSettings, staged: StagedBox, tiles: int) -> WeightArena:
        gather, tile, cells = self.gather, self.tile, prod(settings.box)
        arena = Arena()
        arena.take(staged.elements())
        panel = arena.take(cells * tile.panel)
        sums = arena.take(settings.filters // tile.panel * tiles * tile.elements)
        channels = min(settings.channels, gather.depth)
        is_ragged = tile.image_vectors or gather.width % tile.panel or gather.depth % channels
        return WeightArena(arena.size, panel, sums, sums if is_ragged else 0, round_up(cells, 8))

    def plan(self, settings: WeightSettings) -> Plan:
        gather, tile, (phase,) = self.gather, self.tile, self.gather.phases
        staged = StagedBox(self.stager, settings.box, self.staged_channels(settings))
        staging, channels = staged.staging, np.arange(min(settings.channels, gather.depth))
        in_staged = outer_sum([channels * staging.channel_pitch, staged.tap_offsets(phase)])
        rows, in_sums = self.rows(in_staged)
        in_w = outer_sum([channels * gather.depth_pitch, weight_offsets(gather, phase)])
        tiles = ceil_div(len(rows), tile.rows)
        arena = self.arena(settings, staged, tiles)
        own: dict[str, Argument] = {
            "staging": staging,
            "arena": arena,
            "tiles": tiles,
            "taps": self.taps,
        }
        products = worker_plan(
            self.label,
            "conv/direct/vector/grad_weight",
            tile,
            {**self.split.arguments(settings), **own},
            self.estimate(settings),
            self.device,
            scratch=Operand((arena.size,), sum_type(gather.dtype)),
            lists=arena.list_length,
            tables={
                "slots": staged.slots(),
                "rows": np.pad(rows, (0, tiles * tile.rows - len(rows)), "edge"),
                "places": record_table(WeightPlace, in_sums=in_sums, in_w=in_w),
            },
        )
        return self.split.completed(settings, products)
