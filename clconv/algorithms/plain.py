"""One work-item per result, summed as written: for tiny problems, and devices that fit no tile."""

from collections.abc import Iterator
from math import prod

from clconv.algorithms import steps
from clconv.algorithms.steps import Finish, Types, per_item
from clconv.geometry.conv import ConvJob
from clconv.geometry.correlation import Correlation, Phase, correlation
from clconv.geometry.device import Device
from clconv.geometry.gemm import Product
from clconv.geometry.plan import Argument, Candidate, Launch, Plan, Pointer

LABEL = "direct/plain"
_LAUNCH_SECONDS = 4e-6


def seconds(results: int, terms: int, device: Device) -> float:
    """For `results` sums of `terms` products each."""
    if device.schedule == "vector":
        return results * (terms + 16) * 2e-9 / min(device.compute_units, results)
    return (terms + 16) * 1e-7 * max(1.0, results / (1024 * device.compute_units))


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    (result,) = job.outputs.values()
    terms = job.problem.flops // 2 // result.size
    further_launches = prod(map(len, correlation(job).axis_phases)) - 1
    estimate = seconds(result.size, terms, device) + further_launches * _LAUNCH_SECONDS
    yield Candidate(LABEL, estimate, lambda: plan(job, device))


def plan(job: ConvJob, device: Device) -> Plan:
    """Also serves the problems that have nothing to sum."""
    gather = correlation(job)
    if job.kind == "grad_weight":
        return Plan(LABEL, (_grad_weight(job, gather, device),))
    phases = [] if gather.is_empty else gather.phases
    launches = tuple(_phase(gather, phase, device) for phase in phases)
    return steps.completed(job, gather, Plan(LABEL, launches), device)


def _phase(gather: Correlation, phase: Phase, device: Device) -> Launch:
    arguments: dict[str, Argument] = {
        "source": Pointer(gather.source_name, gather.dtype),
        "w": Pointer("w", gather.dtype),
        "bias": steps.bias_pointer(gather),
        "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
        "from": gather.source,
        "to": gather.target,
        "filters": steps.filters_of(gather),
        "map": steps.phase_map(gather, phase),
        "finish": Finish(gather.bias, gather.relu),
    }
    count = gather.target.batch * gather.target.channels * prod(axis.cells for axis in phase)
    types = Types.of(gather.dtype, gather.target_dtype)
    return per_item("conv/plain", types, arguments, count, device, steps.is_wide(gather))


def _grad_weight(job: ConvJob, gather: Correlation, device: Device) -> Launch:
    w, count = Pointer("w", gather.dtype, writes=True), job.outputs["w"].size
    if gather.is_empty:
        return steps.empty_sum(w, count, float(job.accumulate), device)
    arguments: dict[str, Argument] = {
        "x": Pointer("x", gather.dtype),
        "y": Pointer("y", gather.dtype),
        "w": w,
        "from": gather.source,
        "to": gather.target,
        "filters": steps.filters_of(gather),
        "map": steps.phase_map(gather, gather.phases[0]),
        **steps.weight_blend(job),
    }
    types, wide = Types.of(gather.dtype), steps.is_wide(gather)
    return per_item("conv/plain_grad_weight", types, arguments, count, device, wide)


def product_candidates(product: Product, device: Device) -> Iterator[Candidate]:
    count = prod(product.batch) * product.rows * product.columns

    def product_plan() -> Plan:
        types = Types.of(product.a.dtype, product.c.dtype)
        arguments, wide = steps.product_arguments(product), steps.product_is_wide(product)
        launch = per_item("linalg/plain_gemm", types, arguments, count, device, wide)
        return Plan("gemm/plain", (launch,))

    yield Candidate("gemm/plain", seconds(count, product.depth, device), product_plan)
