"""The direct sum: as a tiled matrix product, or by the kernels for thin layers."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.plan import Candidate, Plan
from clconv.families.conv.correlation import correlation
from clconv.families.conv.direct.tiled import passes, tensor, thin, thin_grad_weight
from clconv.families.conv.direct.tiled.packing import Packed, with_packing
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed
from clconv.schedules.tiled import costs, product
from clconv.schedules.tiled.atoms import atoms

#: Past this many target channels in a group, the matrix product always wins.
_WIDEST_THIN = 16


def listed(job: ConvJob, device: Device) -> tuple[Candidate, ...]:
    """Costed anew, since the rates change while they are fitted."""
    last_listed.cache_clear()
    return last_listed(job, device)


@lru_cache(maxsize=1)
def last_listed(job: ConvJob, device: Device) -> tuple[Candidate, ...]:
    """For the next solver, which weighs its own candidates against them."""
    return tuple(candidates(job, device))


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    gather = correlation(job)
    if gather.width <= _WIDEST_THIN:
        yield from _thin(job, gather, device)
    if not all(passes.source_bounds(gather, phase).fits for phase in gather.phases):
        return
    yield from tensor.candidates(job, gather, device)
    if job.kind == "grad_weight":
        yield from product.candidates(passes.weight_gradient(job, gather), device, "direct")
    else:
        yield from _gathers(job, gather, device)


def _thin(job: ConvJob, gather: Correlation, device: Device) -> Iterator[Candidate]:
    """One for each axis to slide along."""
    make = thin_grad_weight.candidate if job.kind == "grad_weight" else thin.candidate
    for axis in [axis for axis in range(3) if gather.grid[axis] > 1] or [2]:
        if found := make(f"direct/thin along {'DHW'[axis]}", job, gather, axis, device):
            yield found


def _gathers(job: ConvJob, gather: Correlation, device: Device) -> Iterator[Candidate]:
    """One for each atom that fits the products of all phases."""
    lone = passes.unpacked(gather)
    packs, contractions = ((), (lone,)) if lone else zip(*passes.gathers(gather))
    packing = sum(pack.seconds(device) for pack in packs if not job.keeps_filters)
    for atom in atoms(sum_type(gather.dtype)):
        products = [product.TiledProduct(one, atom, device) for one in contractions]
        if all(one.fits for one in products):
            seconds = packing + sum(one.seconds for one in products)
            seconds += 0 if atom.tile.generic else costs.build_penalty(job.problem.flops)
            label = f"direct/{atom.name}"
            plan = partial(_plan, label, job, gather, packs, products, device)
            yield Candidate(label, seconds, plan)


def _plan(
    label: str, job: ConvJob, gather: Correlation, packs: Sequence[Packed],
    products: Sequence[product.TiledProduct], device: Device,
) -> Plan:  # fmt: skip
    builder = with_packing(label, packs, device)
    for one in products:
        builder.call(one.plan(label))
    return completed(job, gather, builder.build(), device)
