"""The matrix product, on either schedule."""

from collections.abc import Iterator
from dataclasses import replace

from clconv.algorithms import plain
from clconv.algorithms.steps import empty_sum
from clconv.algorithms.tiled import gemm as tiled_gemm
from clconv.algorithms.vector import gemm as vector_gemm
from clconv.geometry.device import Device
from clconv.geometry.gemm import GemmJob, Product
from clconv.geometry.plan import Candidate, Plan, Pointer


def candidates(product: Product, device: Device) -> list[Candidate]:
    """The best first. Their plans use no tables, and scratch names that start with "gemm"."""
    schedule = vector_gemm if device.schedule == "vector" else tiled_gemm
    found = [*schedule.candidates(product, device), *plain.product_candidates(product, device)]
    return sorted(found, key=lambda candidate: candidate.seconds)


def gemm_plans(job: GemmJob, device: Device) -> Iterator[Plan]:
    if job.a_shape[-1] == 0:
        c, count = Pointer("c", job.dtype, writes=True), job.outputs["c"].size
        yield Plan("gemm/plain", (empty_sum(c, count, "beta", device),))
        return
    # The products differ only in their offsets, so they rank their candidates alike.
    for same in zip(*(candidates(product, device) for product in job.products())):
        plans = [candidate.plan() for candidate in same]
        yield replace(plans[0], steps=tuple(step for plan in plans for step in plan.steps))
