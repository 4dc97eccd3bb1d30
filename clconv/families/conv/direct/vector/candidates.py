"""The direct sum on CPUs: one candidate for each way of filling a vector's lanes."""

from collections.abc import Iterator

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.plan import Candidate
from clconv.families.conv.correlation import correlation, needs_fold
from clconv.families.conv.direct.vector import depthwise, depthwise_sliding, few_cells
from clconv.families.conv.direct.vector.gather import GatherPlanner
from clconv.families.conv.direct.vector.grad_weight import WeightPlanner
from clconv.families.conv.job import ConvJob
from clconv.schedules.vector.staging import across_groups, with_long_rows
from clconv.schedules.vector.workers import RegisterTile, matrix_tile


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    # The fold needs the padded target's own axes.
    gather = correlation(job) if needs_fold(job) else with_long_rows(correlation(job))
    planner = WeightPlanner if job.kind == "grad_weight" else GatherPlanner
    if job.kind != "grad_weight":
        yield from depthwise.candidates(job, gather, device)
        yield from few_cells.candidates(job, gather, device)
    yield from depthwise_sliding.candidates(job, gather, device)
    for tile in direct_tiles(gather, device):
        yield planner(
            job, across_groups(gather) if tile.depthwise else gather, tile, device
        ).candidate()


def direct_tiles(gather: Correlation, device: Device) -> list[RegisterTile]:
    """One tile for each way of filling the lanes. None depends on the image, to keep builds few."""
    wide, width = matrix_tile(gather.dtype, gather.target_dtype, device), gather.width
    types = (wide.dtype, wide.target_dtype, wide.lanes)
    shapes = [(8, 1), (6, 2), (4, 3), (3, 4)]
    if device.vector_registers >= 32:
        shapes = [(8, 1), (8, 2), (8, 3), (6, 4)]
    tiles = [
        wide if width > wide.lanes else RegisterTile(*types, 8, 1),
        RegisterTile(*types, *shapes[min(width, 4) - 1], "neighbours in the image"),
    ]
    if gather.depth == width == 1 < gather.groups:
        tiles[0] = RegisterTile(*types, 8, 1, "groups")
    return tiles
