"""The few tiles that are worth costing in full."""

from collections.abc import Sequence
from functools import cache
from math import prod

from clconv.core.device import Device
from clconv.core.elements import DType
from clconv.core.options import Shape, ceil_div, round_up
from clconv.families.conv.job import ConvJob
from clconv.families.conv.winograd.accuracy import longest_sum, tiles
from clconv.families.conv.winograd.guard import worth_offering
from clconv.families.conv.winograd.matrices import Tile, axis_tiles
from clconv.families.conv.winograd.split import AxisSplit, split_taps
from clconv.families.conv.winograd.tiled.grid import tile_count
from clconv.families.conv.winograd.tiled.slots import slot_count
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.split import LONGEST_RUN

_LENGTH = 4
#: The rows of the product's smallest group tile.
_SHORTEST_TILE = 32


def longest_run(tile: Tile, dtype: DType) -> int:
    return min(longest_sum(tile, dtype), LONGEST_RUN)


@cache
def _accurate(taps: Shape, dtype: DType) -> tuple[tuple[Tile, int], ...]:
    return tuple((tile, longest_run(tile, dtype)) for tile in tiles(taps, dtype))


def shortlist(job: ConvJob, splits: Sequence[AxisSplit], device: Device) -> list[Tile]:
    """The tiles with the least arithmetic and traffic among those that are accurate enough."""
    problem, window = job.problem, job.problem.window.as_3d()
    channels, filters = problem.group_channels, problem.group_filters
    taps = split_taps(window.taps, window.stride, window.dilation)
    # The flops in whose time memory moves a point.
    moving = rates.WINOGRAD_POINT_BYTES * (
        device.compute_units * device.unit_flops / device.bandwidth
    )
    # Each count is a product over the axes.
    counts = [
        {
            axis.outputs: (tile_count([split], (axis,)), axis.points, slot_count([split], (axis,)))
            for axis in axis_tiles(length)
        }
        for split, length in zip(splits, taps)
    ]

    def rough_cost(option: tuple[Tile, int]) -> float:
        (tile, run), rows, points, slots = option, problem.batch, 1, 1
        for axis, known in zip(tile, counts):
            own_tiles, own_points, own_slots = known[axis.outputs]
            rows, points, slots = rows * own_tiles, points * own_points, slots * own_slots
        pairs = slots * channels * filters
        of_x, of_y = rows * slots * channels, rows * points * filters
        flops = costs.FLOPS_PER_INSTRUCTION * round_up(rows, _SHORTEST_TILE) * pairs
        if job.kind == "forward":
            terms, results = channels * slots // points, of_y
        else:
            terms, results = (filters, of_x) if job.kind == "grad_input" else (rows, pairs)
        # A sum that is too long for its tile is split, at the price of writing each part.
        return flops + moving * (of_x + of_y + pairs + results * (ceil_div(terms, run) - 1))

    summed = prod(len(split.phases) for split in splits) if job.kind == "forward" else 1
    options = worth_offering(_accurate(taps, problem.dtype), job, summed)
    found = [tile for tile, _ in sorted(options, key=rough_cost)[:_LENGTH]]
    if options and costs.is_small(problem.flops):
        # One choice for every size, so that small problems share their builds.
        first, _ = min(options, key=lambda one: sum(abs(axis.outputs - 2) for axis in one[0]))
        return [first, *(tile for tile in found if tile != first)][:_LENGTH]
    return found
