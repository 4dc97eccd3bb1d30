"""Choosing the pieces of a job that is too large for the device."""

from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from clconv.arrays.context import GpuContext
from clconv.core.cutter import Cutter
from clconv.core.device import Device
from clconv.core.job import Job, operand_bytes
from clconv.core.pieces import Block, Partition, partition
from clconv.driver.session import Planner
from clconv.families.conv.job import ConvJob
from clconv.families.registry import cutter_of
from clconv.ops.pipeline import IN_FLIGHT

#: Larger pieces are no faster, and their converted copies would crowd the host.
_AMPLE = 2**30


class Budget(NamedTuple):
    """The memory that each piece may take, and whether that leaves room to overlap them."""

    nbytes: int
    overlaps: bool


class Cut(NamedTuple):
    blocks: Partition
    budget: Budget


def memory_limit(context: GpuContext) -> int:
    return min(context.device.memory, context.max_memory or context.device.memory)


def piece_budgets(limit: int, on_card: bool) -> list[Budget]:
    """The memory that pieces should keep within, and then what they must."""
    usual = min(_AMPLE, limit // IN_FLIGHT if on_card else limit)
    return list(dict.fromkeys([Budget(usual, on_card), Budget(limit, False)]))


def cut_to_fit(job: Job, planner: Planner[Any], context: GpuContext) -> Cut | None:
    """The job's blocks, or None if it fits whole."""
    limit = memory_limit(context)
    # Small calls must stay cheap. Only an FFT's workspace can be so many times its operands.
    is_small = 64 * sum(operand_bytes(job)) < min(limit, context.device.max_buffer)
    by_fft = isinstance(job, ConvJob) and job.algorithm == "fft"
    if is_small and not (by_fft or context.max_memory):
        return None
    return _cut_to_fit(job, planner, context.device, limit, context.memory.is_separate)


def cut_smaller(job: Job, planner: Planner[Any], context: GpuContext) -> Cut | None:
    """For a job that found no room after all: pieces that need at most half as much, if any do."""
    best = next(iter(planner(job, context.device)))
    limit = sum(operand_bytes(job)) + sum(best.workspace)
    cut = None
    with suppress(MemoryError):
        # It is not cut if a worse plan would fit, but the best one would still be run.
        while cut is None:
            limit //= 2
            cut = _cut_to_fit(job, planner, context.device, limit, context.memory.is_separate)
    return cut


@lru_cache(maxsize=256)
def _cut_to_fit(
    job: Job, planner: Planner[Any], device: Device, limit: int, on_card: bool
) -> Cut | None:
    @cache
    def fits(part: Job, budget: int, plans: int | None) -> bool:
        """Whether the operands fit beside the workspace of one of the first `plans`."""

        def within(sizes: list[int]) -> bool:
            return max(sizes) <= device.max_buffer and sum(sizes) <= budget

        operands = list(operand_bytes(part))
        return within(operands) and any(
            within(operands + plan.workspace) for plan in islice(planner(part, device), plans)
        )

    def piece_fits(
        cut: Cutter, budget: int, plans: int | None, blocks: Partition, at: Block
    ) -> bool:
        part = cut.piece(at).job
        return fits(as_term(cut, part, True) if blocks.terms > 1 else part, budget, plans)

    if not next(iter(job.outputs.values())).size:
        return None
    cut = cutter_of(job) if min(operand_bytes(job)) else None
    # Cut for the best plan if that can be done, and else for any.
    for plans in (1, None):
        if fits(job, limit, plans):
            return None
        for budget in piece_budgets(limit, on_card):
            if cut and (
                blocks := partition(cut.axes, partial(piece_fits, cut, budget.nbytes, plans))
            ):
                return Cut(blocks, budget)
    operands = {**job.inputs, **job.outputs}
    sizes = ", ".join(f"{name} {one.nbytes:,}" for name, one in operands.items())
    raise MemoryError(
        f"the operands (in bytes: {sizes}) do not fit {device.name}, where this context may use "
        f"{limit:,} bytes and {device.max_buffer:,} in one buffer, and "
        + ("neither does their smallest piece" if cut else "this operation cannot be cut")
    )


def as_term(cut: Cutter, part: Job, adds: bool) -> Any:
    assert cut.as_term is not None
    return cut.as_term(part, adds)


def piece_jobs(job: Job, blocks: Partition) -> list[Job]:
    """Each once. Of a sum's terms, only the form that adds to its result."""
    cut = cutter_of(job)
    assert cut is not None
    parts = dict.fromkeys(cut.piece(blocks.block(number)).job for number in range(blocks.total))
    return [as_term(cut, part, True) if blocks.terms > 1 else part for part in parts]
