"""The direct sum: as a tiled matrix product, or by the kernels for thin layers."""

from collections.abc import Iterator, Sequence
from functools import partial

from clconv.algorithms import steps
from clconv.algorithms.tiled import costs, passes, product, thin
from clconv.algorithms.tiled.packing import Packed, packing_plan
from clconv.algorithms.tiled.tiles import TILES
from clconv.geometry.conv import ConvJob
from clconv.geometry.correlation import Correlation, correlation
from clconv.geometry.device import Device
from clconv.geometry.plan import Candidate, Plan


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    gather = correlation(job)
    yield from thin.candidates(job, gather, device)
    if not all(passes.source_bounds(gather, phase).fits for phase in gather.phases):
        return
    if job.kind == "grad_weight":
        yield from product.candidates(passes.weight_gradient(job, gather), device, "direct")
        return
    packs, works = zip(*passes.gathers(gather))
    packing = sum(pack.seconds(device) for pack in packs if not job.keeps_filters)
    for tile in TILES:
        schedules = [product.Schedule(work, tile, device) for work in works]
        if all(schedule.fits for schedule in schedules):
            seconds = packing + sum(schedule.seconds for schedule in schedules)
            seconds += 0 if tile.generic else costs.build_penalty(job.problem.flops)
            label = f"direct/tiled {tile.name}"
            yield Candidate(label, seconds, partial(_plan, label, job, gather, packs, schedules))


def _plan(
    label: str, job: ConvJob, gather: Correlation, packs: Sequence[Packed],
    schedules: Sequence[product.Schedule],
) -> Plan:  # fmt: skip
    device = schedules[0].device
    plan = packing_plan(label, packs, device)
    for schedule in schedules:
        plan = plan.then(schedule.plan(label))
    return steps.completed(job, gather, plan, device)
