"""The direct sum on CPUs: one candidate for each way of filling a vector's lanes."""

from collections.abc import Iterator

from clconv.algorithms.vector import depthwise
from clconv.algorithms.vector.gather import GatherPlanner
from clconv.algorithms.vector.grad_weight import WeightPlanner
from clconv.algorithms.vector.staging import across_groups, with_long_rows
from clconv.algorithms.vector.workers import direct_tiles
from clconv.geometry.conv import ConvJob
from clconv.geometry.correlation import correlation, needs_fold
from clconv.geometry.device import Device
from clconv.geometry.plan import Candidate


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    # The fold needs the padded target's own axes.
    gather = correlation(job) if needs_fold(job) else with_long_rows(correlation(job))
    planner = WeightPlanner if job.kind == "grad_weight" else GatherPlanner
    if job.kind != "grad_weight":
        yield from depthwise.candidates(job, gather, device)
    for tile in direct_tiles(gather, device):
        yield planner(
            job, across_groups(gather) if tile.depthwise else gather, tile, device
        ).candidate()
