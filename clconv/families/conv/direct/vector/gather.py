"""The direct forward pass and input gradient; see conv/direct/vector/gather.mako."""

from dataclasses import replace
from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.builder import PlanBuilder
from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.layout import Tensor
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Argument, Candidate, Plan, Pointer
from clconv.families.conv.direct.vector.pack import pack_estimate, pack_plan, tap_ranges
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed, filters_of, moments_argument, unused_moments
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.staging import (
    StagedBox,
    Stager,
    Staging,
    outer_sum,
    reads_no_padding,
    run_bytes,
    unit_axis,
)
from clconv.schedules.vector.workers import Arena, Boxes, RegisterTile, worker_plan

#: The search starts from a chunk of about so many steps, and a box that stages so many values but
#: whose cells stay within these bounds.
_START_STEPS, _START_VALUES = 400, 16384
_START_LEAST_CELLS, _START_MOST_CELLS = 128, 4096
#: Small groups share a task until it has so many products, if that leaves each core so many tasks.
_TASK_PRODUCTS, _TASKS_PER_CORE = 2**18, 4
#: Up to so many steps a tile is bound by memory, so a strip of only a few tiles, whose cells stay
#: in the cache, goes through all the panels.
_SHORT_STEPS, _SHORT_STRIP = 160, 12
#: With more taps than this, the products hide the wait for a source that is read in place.
_MOST_FETCHING_TAPS = 8


class GatherSettings(NamedTuple):
    box: Shape
    #: A task's panels of filters, and the channels that it stages at once. They are whole cache
    #: lines, so they may exceed the group's.
    panels: int
    chunk: int


class GatherBlocking(NamedTuple):
    #: A task's groups, its panels and how many such ranges there are, and all the panels.
    groups: int
    range_panels: int
    ranges: int
    panels: int
    #: Channels staged at once, and tiles that go through every panel before the next ones.
    chunk: int
    strip: int
    phases: int
    taps: int
    #: Whether the source is read where it lies, and not staged.
    in_place: int


class GatherArena(NamedTuple):
    """A worker's scratch, which starts with the staged box, and its lists."""

    size: int
    #: Where the sums wait between chunks.
    partial: int
    #: The leading elements that must start as zeros.
    cleared: int
    #: The length of all the worker's lists, and of one list of offsets.
    lists: int
    list_length: int


class Outputs(NamedTuple):
    #: Between the neighbours in a box, in the target.
    pitch: Shape
    activation: int
    notes_moments: int


class PhaseRecord(NamedTuple):
    """A row of the table of phases."""

    first_tap: int
    taps: int
    #: Of the phase's first cell.
    target_offset: int
    #: The phase's cells on each axis.
    planes: int
    rows: int
    cells: int


class Listing(NamedTuple):
    """For each phase, a worker keeps the extent whose tiles it listed last, and their count."""

    images: int
    planes: int
    rows: int
    cells: int
    tiles: int


class GatherPlanner:
    def __init__(
        self, job: ConvJob, gather: Correlation, tile: RegisterTile, device: Device
    ) -> None:
        self.job, self.gather, self.tile, self.device = job, gather, tile, device
        self.label = f"direct/vector {tile.name}"
        self.grid, self.taps = (gather.target.batch, *gather.grid), gather.tap_count
        self.panels = ceil_div(gather.width, tile.panel)
        self.phase_count = prod(map(len, gather.axis_phases))
        self.window_rows = prod(
            max(len(one.taps) for one in axis) for axis in gather.axis_phases[:2]
        )
        self.cell_lanes = 1 if tile.filter_vectors else tile.lanes
        interleaved = tile.filter_vectors and unit_axis(gather.source) == "channels"
        self.stager = Stager(gather, not (interleaved or tile.depthwise), tile)
        self.in_place, self.tile_stores = self._is_in_place(), self._tile_stores()
        self.pack_seconds = 0 if job.keeps_filters else pack_estimate(gather, tile).seconds(device)

    def candidate(self) -> Candidate:
        gather, tile, cores = self.gather, self.tile, self.device.compute_units
        line = costs.LINE_BYTES // tile.itemsize
        panel_unit = max(line // tile.panel, 1) if tile.depthwise else 1
        chunk_unit = line if unit_axis(gather.source) == "channels" else 1
        chunk = min(gather.depth, _START_STEPS / self.taps)
        cells = min(max(_START_VALUES / max(chunk, 1), _START_LEAST_CELLS), _START_MOST_CELLS)
        shared_out = gather.groups * prod(self.grid) / (_TASKS_PER_CORE * cores)
        box = search.start_box(self.grid, min(cells, max(shared_out, _START_LEAST_CELLS)))
        panel_ranges = max(_TASKS_PER_CORE * cores * prod(box) / gather.groups / prod(self.grid), 1)
        space = search.Space(
            GatherSettings,
            box=search.box_ladders(self.grid, (1, 1, 1, self.cell_lanes), box),
            panels=Ladder.cutting(self.panels, panel_unit, start=self.panels / panel_ranges),
            chunk=Ladder.cutting(gather.depth, chunk_unit, start=chunk),
        )
        return search.searching(self.label, space, self.seconds, self.plan, self.fresh_seconds)

    def seconds(self, settings: GatherSettings) -> float:
        return self.estimate(settings).seconds(self.device) + self.pack_seconds

    def fresh_seconds(self, settings: GatherSettings) -> float:
        return GatherPlanner(self.job, self.gather, self.tile, self.device).seconds(settings)

    def _is_in_place(self) -> bool:
        """Whether the source can be read where it is, and is read too few times to repay a copy."""
        gather, tile = self.gather, self.tile
        if tile.dtype != tile.real or not reads_no_padding(gather):
            return False
        unit = unit_axis(gather.source, gather.source_step[2])
        if tile.filter_vectors:
            return unit == "channels" and not (tile.depthwise and gather.width % tile.lanes)
        # A box's last vector must not pass the end of its row.
        whole_vectors = all(axis.cells % tile.lanes == 0 for axis in gather.axis_phases[2])
        return unit == "cells" and whole_vectors and self.panels == 1

    def fetches(self) -> bool:
        """In a network always, so that its layers share a build."""
        nbytes = max(self.gather.source.elements, self.gather.target.elements) * self.tile.itemsize
        streams = self.in_place and self.taps <= _MOST_FETCHING_TAPS
        pays = streams and nbytes > 2 * self.device.cache_bytes
        return not self.tile.image_vectors and (pays or self.job.is_frugal)

    def _tile_stores(self) -> int:
        gather, tile = self.gather, self.tile
        unit = unit_axis(gather.target, gather.target_step[2])
        if tile.filter_vectors:
            is_whole, real_lanes = unit == "channels" and gather.width >= tile.panel, gather.width
            if unit == "channels" and tile.target_dtype == tile.real:
                # Neighbours are scattered in fours.
                real_lanes = sum(divmod(gather.width, 4))
        else:
            is_whole, real_lanes = unit == "cells" and self.grid[3] >= tile.lanes, self.grid[3]
        return tile.rows * tile.columns * (1 if is_whole else min(tile.lanes, real_lanes))

    def staged_channels(self, settings: GatherSettings) -> int:
        if self.tile.depthwise:
            return settings.panels * self.tile.panel
        return min(settings.chunk, self.gather.depth)

    def tiles(self, box: Shape) -> int:
        return ceil_div(prod(box[:3]) * ceil_div(box[3], self.cell_lanes), self.tile.rows)

    def task_groups(self, box: Shape) -> int:
        """Enough groups for a task to outlast drawing it, while leaving tasks for all cores."""
        gather = self.gather
        products = prod(box) * gather.depth * gather.width * self.taps
        most = gather.groups // (_TASKS_PER_CORE * self.device.compute_units)
        return max(1, min(_TASK_PRODUCTS // products, most))

    def step_cycles(self, box: Shape, chunk: int, panel_bytes: int, staged_bytes: int) -> float:
        """One step of the micro-kernel, with its misses of the first-level cache."""
        tile = self.tile
        step = costs.step(tile.rows, tile.columns, tile.image_vectors)
        if (panel_bytes if tile.filter_vectors else staged_bytes) > costs.L1_BYTES:
            step *= rates.GATHER_SPILL_SLOWDOWN
        if not tile.filter_vectors:
            # Neighbouring tiles share their rows, if these are still in the first-level cache.
            row_bytes = chunk * self.window_rows * (box[3] + tile.lanes) * tile.itemsize
            missed = max(0.0, 1 - rates.GATHER_ROWS_CACHE_SHARE * costs.L1_BYTES / row_bytes)
            step *= 1 + rates.GATHER_ROWS_MISS_COST * missed
        return step

    def estimate(self, settings: GatherSettings) -> Estimate:
        gather, tile, device, phases = self.gather, self.tile, self.device, self.phase_count
        box, panels = settings.box, min(settings.panels, self.panels)
        chunk = min(settings.chunk, gather.depth)
        chunks, tiles = ceil_div(gather.depth, chunk), panels * self.tiles(box)
        staging, staged_bytes = self.stager.cost(box, self.staged_channels(settings))
        if self.in_place:
            shown = rates.GATHER_IN_PLACE_SHARE if chunks == 1 else 1
            cells = tuple(map(mul, box[1:], gather.source_step))
            run = run_bytes(gather.source, cells, gather.depth, tile.itemsize)
            staging = costs.first_touch(staged_bytes, run) * shown

        result_bytes = phases * tiles * tile.elements * tile.itemsize
        partial_bytes = result_bytes if chunks > 1 else 0
        panel_bytes = chunk * self.taps * tile.panel * tile.itemsize
        footprint = staged_bytes + partial_bytes + panel_bytes
        weight_bytes = panels * panel_bytes * chunks
        reread = chunks * (panels * staged_bytes + partial_bytes) * rates.GATHER_REREAD_SHARE
        written = run_bytes(gather.target, box[1:], panels * tile.panel, tile.itemsize)

        steps = gather.depth * self.taps * self.step_cycles(box, chunk, panel_bytes, staged_bytes)
        tile_ends = chunks * rates.GATHER_TILE_CYCLES + rates.GATHER_STORE_CYCLES * self.tile_stores
        panel_starts = rates.GATHER_PANEL_CYCLES * panels * phases
        cycles = (
            tiles * (steps + phases * tile_ends)
            + chunks * (staging + rates.GATHER_CHUNK_CYCLES + panel_starts)
            + reread * costs.wait(footprint, device)
            + weight_bytes * costs.wait(footprint + weight_bytes, device)
            + costs.first_touch(result_bytes, written)
        )
        groups = self.task_groups(box)
        ranges = ceil_div(self.panels, panels) * ceil_div(gather.groups, groups)
        return Estimate(prod(map(ceil_div, self.grid, box)) * ranges, cycles * groups, footprint)

    def plan(self, settings: GatherSettings) -> Plan:
        gather, tile, real = self.gather, self.tile, sum_type(self.gather.dtype)
        builder = PlanBuilder(self.label, self.device)
        filters = gather.groups * self.panels * tile.panel
        builder.scratch("packed", Operand((filters, gather.depth, self.taps), real))
        builder.scratch("starts", Operand((filters,), real))
        builder.prepare(pack_plan(self.label, gather, tile, self.device))
        builder.call(self.products(settings))
        parts = prod(Boxes.of(self.grid, settings.box).counts[1:]) * self.phase_count
        return completed(self.job, gather, builder.build(), self.device, parts)

    def products(self, settings: GatherSettings) -> Plan:
        gather, target, real = self.gather, self.gather.target, sum_type(self.gather.dtype)
        staged = StagedBox(self.stager, settings.box, self.staged_channels(settings))
        blocking, arena = self.blocking(settings), self.arena(settings, staged)
        staging, tap_offsets = self.addresses(staged)
        noted = moments_argument(self.job, gather)
        channels = range(0, blocking.chunk * staging.channel_pitch, staging.channel_pitch)
        arguments: dict[str, Argument] = {
            "source": Pointer(gather.source_name, gather.dtype),
            "packed": Pointer("packed", real),
            "starts": Pointer("starts", real),
            "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
            "from": gather.source,
            "to": target,
            "filters": filters_of(gather),
            "boxes": Boxes.of(self.grid, settings.box),
            "staging": staging,
            "blocking": blocking,
            "arena": arena,
            "outputs": Outputs(
                _stepped(target, gather.target_step), gather.epilogue.finish.activation, bool(noted)
            ),
            **gather.epilogue.compiled_in(gather.dtype),
            **(noted or (unused_moments(self.job, gather) if self.tile.filter_vectors else {})),
        }
        return worker_plan(
            self.label,
            "conv/direct/vector/gather",
            replace(self.tile, fetches=self.fetches()),
            arguments,
            self.estimate(settings),
            self.device,
            scratch=Operand((arena.size,), real),
            lists=arena.lists,
            tables={
                "slots": staged.slots(),
                "steps": np.concatenate([outer_sum([channels, taps]) for taps in tap_offsets]),
                "phases": self.phase_records(),
            },
        )

    def addresses(self, staged: StagedBox) -> tuple[Staging, list[NDArray[np.int64]]]:
        """The pitches of what the micro-kernel reads, and each phase's offsets of taps in it."""
        gather, source = self.gather, self.gather.source
        if not self.in_place:
            return staged.staging, [staged.tap_offsets(phase) for phase in gather.phases]
        staging = staged.staging._replace(
            pitch=_stepped(source, gather.source_step), channel_pitch=source.channel_pitch, mode=0
        )
        return staging, [
            outer_sum([s * pitch for s in axis.shifts] for axis, pitch in zip(phase, source.pitch))
            for phase in gather.phases
        ]

    def blocking(self, settings: GatherSettings) -> GatherBlocking:
        chunk = min(settings.chunk, self.gather.depth)
        is_short = self.in_place or chunk * self.taps <= _SHORT_STEPS * self.phase_count
        in_strips = self.tile.filter_vectors and is_short
        return GatherBlocking(
            groups=self.task_groups(settings.box),
            range_panels=settings.panels,
            ranges=ceil_div(self.panels, settings.panels),
            panels=self.panels,
            chunk=chunk,
            strip=_SHORT_STRIP if in_strips else self.tiles(settings.box),
            phases=self.phase_count,
            taps=self.taps,
            in_place=self.in_place,
        )

    def arena(self, settings: GatherSettings, staged: StagedBox) -> GatherArena:
        gather, tile, tiles = self.gather, self.tile, self.tiles(settings.box)
        arena = Arena()
        arena.take(0 if self.in_place else staged.elements())
        sums = self.phase_count * settings.panels * tiles * tile.elements
        waiting = arena.take(sums if settings.chunk < gather.depth else 1)
        is_ragged = tile.depthwise and gather.width % tile.lanes
        list_length = round_up(tiles * tile.rows, 8)
        return GatherArena(
            size=arena.size,
            partial=waiting,
            cleared=waiting if is_ragged else 0,
            lists=self.phase_count * (len(Listing._fields) + 2 * list_length),
            list_length=list_length,
        )

    def phase_records(self) -> list[PhaseRecord]:
        gather, records = self.gather, []
        for phase, taps in zip(gather.phases, tap_ranges(gather)):
            offset = sum(axis.first * pitch for axis, pitch in zip(phase, gather.target.pitch))
            cells = (axis.cells for axis in phase)
            records.append(PhaseRecord(taps.first, taps.length, offset, *cells))
        return records


def _stepped(tensor: Tensor, step: Shape) -> Shape:
    """The pitches of a box whose neighbours are `step` cells apart in `tensor`."""
    return (tensor.batch_pitch, *(pitch * cells for pitch, cells in zip(tensor.pitch, step)))
