"""The matrix product, on either schedule."""

from collections.abc import Iterator, Sequence
from functools import partial

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.plan import Candidate, Plan, Pointer
from clconv.families.gemm import tensor
from clconv.families.gemm import tiled as tiled_gemm
from clconv.families.gemm import vector as vector_gemm
from clconv.families.gemm.job import GemmJob, Product
from clconv.families.gemm.plain import product_candidates
from clconv.schedules.parts import empty_sum


def candidates(product: Product, device: Device) -> list[Candidate]:
    """The best first."""
    schedule = vector_gemm if device.schedule == "vector" else tiled_gemm
    found = [*schedule.candidates(product, device), *product_candidates(product, device)]
    found += tensor.candidates(product, device)
    return sorted(found, key=lambda candidate: candidate.seconds)


def job_candidates(job: GemmJob, device: Device) -> Iterator[Candidate]:
    if job.a_shape[-1] == 0:
        c, count = Pointer("c", job.dtype, writes=True), job.outputs["c"].size
        step = empty_sum(c, count, "beta" if job.reads_output else 0.0, device)
        yield Candidate("gemm/plain", 0.0, partial(Plan, "gemm/plain", (step,)))
        return
    # The products differ only in their offsets, so they rank their candidates alike.
    for same in zip(*(candidates(product, device) for product in job.products())):
        seconds = sum(candidate.seconds for candidate in same)
        yield Candidate(same[0].label, seconds, partial(_in_turn, same, device))


def _in_turn(products: Sequence[Candidate], device: Device) -> Plan:
    builder = PlanBuilder(products[0].label, device)
    for product in products:
        builder.call(product.plan())
    return builder.build()
