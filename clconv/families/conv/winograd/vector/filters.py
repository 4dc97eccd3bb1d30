"""Transforming filters once for all of a gather's tasks; see conv/winograd/vector/filters.mako.

Nothing here depends on the image, so that kept filters serve every size.
"""

from collections.abc import Hashable
from dataclasses import replace
from math import prod
from typing import NamedTuple

from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Plan, Pointer
from clconv.families.conv.steps import filters_of
from clconv.families.conv.winograd.matrices import Tile, points_of
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.conv.winograd.vector.tiling import Weights, WinogradPass
from clconv.families.conv.winograd.vector.transforms import WinogradParams
from clconv.schedules.vector import costs, rates
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.workers import odd_lines, worker_plan

_TASK_CHANNELS = 32


class FilterBlocking(NamedTuple):
    #: The filters of a block and the channels of a run, and how many of each a group has.
    block: int
    blocks: int
    run: int
    runs: int
    #: A task's channels, and how many such pieces a run has.
    piece: int
    pieces: int
    #: Between runs of transformed filters.
    run_pitch: int


class FilterArena(NamedTuple):
    """A worker's scratch, which starts with a transform's temporary tile."""

    size: int
    taps: int


def transformed_bytes(layer: WinogradLayer, tile: Tile) -> int:
    """With the gaps that short phases leave, which are never touched."""
    filters = layer.gather.groups * round_up(layer.phases.width, layer.params.panel)
    return prod(points_of(tile)) * layer.phases.depth * filters * layer.params.itemsize


class WinogradFilters:
    """Transformed filters lie as [group][block][run][point][panel][channel][filter]."""

    def __init__(self, kernel: WinogradPass) -> None:
        self._kernel, params, phases = kernel, kernel.params, kernel.phases
        self.nbytes = transformed_bytes(kernel.layer, kernel.tile)
        memory = params.itemsize / rates.WINOGRAD_READ_BYTES_PER_CYCLE
        read = rates.WINOGRAD_READ_CYCLES if kernel.layer.is_whole else rates.WINOGRAD_PICK_CYCLES
        reads = phases.tap_count / phases.count * (read + memory)
        #: For one channel of one filter.
        self.cycles = kernel.work.cycles["filter"] + reads

    def blocking(self, block: int, run: int) -> FilterBlocking:
        kernel, phases, piece = self._kernel, self._kernel.phases, min(run, _TASK_CHANNELS)
        return FilterBlocking(
            block=block,
            blocks=ceil_div(phases.width, block),
            run=run,
            runs=ceil_div(phases.depth, run),
            piece=piece,
            pieces=ceil_div(run, piece),
            run_pitch=kernel.tiling.points * point_pitch(kernel, block, run),
        )

    def estimate(self, block: int, run: int) -> Estimate:
        kernel, phases, piece = self._kernel, self._kernel.phases, min(run, _TASK_CHANNELS)
        pieces = ceil_div(phases.depth, run) * ceil_div(run, piece)
        tasks = kernel.gather.groups * ceil_div(phases.width, block) * pieces
        nbytes = self.nbytes * kernel.work.share
        # A line is read before it is written.
        waits = 2 * nbytes / tasks * costs.wait(nbytes / kernel.device.compute_units, kernel.device)
        return Estimate(tasks, block * piece * self.cycles + waits, 0)

    def operand(self, block: int, run: int) -> Operand:
        blocking, gather = self.blocking(block, run), self._kernel.gather
        shape = (gather.groups, blocking.blocks, blocking.runs, blocking.run_pitch)
        return Operand(shape, sum_type(gather.dtype))

    def plan(self, block: int, run: int) -> Plan:
        """Fills "transformed", which is `operand`, from "w". Images of all sizes share it."""
        kernel, gather = self._kernel, self._kernel.gather
        layer = (kernel.phases, kernel.layer.is_whole, filters_of(gather), kernel.device)
        if not (known := _known_plans(kernel.tile, kernel.params, *layer, block, run)):
            known.append(self._plan(block, run))
        return known[0]

    def _plan(self, block: int, run: int) -> Plan:
        kernel, gather = self._kernel, self._kernel.gather
        real = sum_type(gather.dtype)
        split, table = kernel.phases.table(points_of(kernel.tile))
        # The kernel is spared the other matrices, which would only lengthen its build.
        params = replace(kernel.params, target_dtype=kernel.params.real, roles=("filter",))
        weights = block_weights(kernel, block, run, params)
        arena, taps = kernel.transform_arena(weights)
        arguments: dict[str, Argument] = {
            "w": Pointer("w", gather.dtype),
            "transformed": Pointer("transformed", real, writes=True),
            "filters": filters_of(gather),
            "split": split,
            "weights": weights,
            "blocking": self.blocking(block, run),
            "arena": FilterArena(arena.size, taps),
        }
        return worker_plan(
            kernel.label,
            "conv/winograd/vector/filters",
            params,
            arguments,
            self.estimate(block, run),
            kernel.device,
            scratch=Operand((arena.size,), real),
            tables={"phase_table": table},
        )


@costs.rated_cache
def _known_plans(*key: Hashable) -> list[Plan]:
    return []


def point_pitch(kernel: WinogradPass, block: int, channels: int) -> int:
    """Between the points of `channels` channels of a block of filters."""
    return odd_lines(channels * block, kernel.params.itemsize)


def block_weights(
    kernel: WinogradPass, block: int, channels: int, params: WinogradParams
) -> Weights:
    """How a kernel's ``transform_filters`` makes those points."""
    panel_pitch = channels * kernel.params.panel
    return kernel.weights(params, "filter", point_pitch(kernel, block, channels), panel_pitch)
