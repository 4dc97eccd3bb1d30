"""Running a job on host arrays in pieces, when it is too large for the device."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.geometry.cutters import Cutter, as_term, cutter
from clconv.geometry.device import Device
from clconv.geometry.job import Job
from clconv.geometry.pieces import Block, Tiling, take, tiling
from clconv.ops.host import host_empty
from clconv.progress import track
from clconv.runtime.context import GpuContext, Planner

#: Runs a piece's job on its inputs and run-time values, into an array if one is given.
Runner = Callable[[Any, dict[str, Any], Any, Mapping[str, Any]], list[Any]]
#: Larger pieces are no faster, and their converted copies would crowd the host.
_AMPLE = 2**30
_title: ContextVar[str | None] = ContextVar("progress_title", default=None)


@contextmanager
def progress_bar(title: str = "clconv") -> Iterator[None]:
    """Within the block, each call that is cut into pieces draws a bar on standard error.

    Args:
        title: The text before the bar.
    """
    token = _title.set(str(title))
    try:
        yield
    finally:
        _title.reset(token)


def tracked(blocks: Tiling) -> Iterator[Block]:
    title = _title.get()
    return map(blocks.block, track(range(blocks.total), title or "", title is not None))


def memory_limit(context: GpuContext) -> int:
    return min(context.device.memory, context.max_memory or context.device.memory)


def piece_budgets(limit: int) -> tuple[int, ...]:
    """The memory that pieces should keep within, and then what they must."""
    return (_AMPLE, limit) if limit > _AMPLE else (limit,)


@lru_cache(maxsize=256)
def _sizes(job: Job) -> tuple[int, ...]:
    return tuple(operand.nbytes for operand in (*job.inputs.values(), *job.outputs.values()))


def cut_to_fit(job: Job, planner: Planner[Any], context: GpuContext) -> Tiling | None:
    """The job's blocks, or None if it fits whole."""
    limit = memory_limit(context)
    # No plan's workspace is so many times its operands, and small calls must stay cheap.
    if 64 * sum(_sizes(job)) < min(limit, context.device.max_buffer):
        return None
    return _cut_to_fit(job, planner, context.device, limit)


@lru_cache(maxsize=256)
def _cut_to_fit(job: Job, planner: Planner[Any], device: Device, limit: int) -> Tiling | None:
    @cache
    def fits(part: Job, budget: int, plans: int | None) -> bool:
        """Whether the operands fit beside the workspace of one of the first `plans`."""

        def within(sizes: list[int]) -> bool:
            return max(sizes) <= device.max_buffer and sum(sizes) <= budget

        operands = list(_sizes(part))
        return within(operands) and any(
            within(operands + [operand.nbytes for operand in plan.scratch.values()])
            for plan in islice(planner(part, device), plans)
        )

    def piece_fits(cut: Cutter, budget: int, plans: int | None, blocks: Tiling, at: Block) -> bool:
        part = cut.piece(at).job
        return fits(as_term(part, first=False) if blocks.terms > 1 else part, budget, plans)

    if not next(iter(job.outputs.values())).size:
        return None
    cut = cutter(job) if min(_sizes(job)) else None
    # Cut for the best plan if that can be done, and else for any.
    for plans in (1, None):
        if fits(job, limit, plans):
            return None
        for budget in piece_budgets(limit):
            if cut and (blocks := tiling(cut.axes, partial(piece_fits, cut, budget, plans))):
                return blocks
    operands = {**job.inputs, **job.outputs}
    sizes = ", ".join(f"{name} {one.nbytes:,}" for name, one in operands.items())
    raise MemoryError(
        f"the operands (in bytes: {sizes}) do not fit {device.name}, where this context may use "
        f"{limit:,} bytes and {device.max_buffer:,} in one buffer, and "
        + ("neither does their smallest piece" if cut else "this operation cannot be cut")
    )


def stream(
    job: Job,
    blocks: Tiling,
    arrays: Mapping[str, NDArray[Any]],
    values: Mapping[str, Any],
    run: Runner,
) -> None:
    """Fills the outputs among `arrays`, which all have their operands' shapes."""
    cut = cutter(job)
    assert cut is not None
    total = np.empty(0)
    for number, block in enumerate(tracked(blocks)):
        piece = cut.piece(block)
        inputs = {name: take(arrays[name], piece.regions[name]) for name in job.inputs}
        target, *others = (take(arrays[name], piece.regions[name]) for name in job.outputs)
        if blocks.terms > 1:
            first, last = number % blocks.terms == 0, (number + 1) % blocks.terms == 0
            term = as_term(piece.job, first)
            if first:
                total = host_empty(*term.outputs.values())
                if job.reads_output:
                    total[...] = target
            run(term, inputs, total, values if first else {**values, "beta": 1})
            if last:
                target[...] = total
        elif piece.keep is None:
            for other, result in zip(others, run(piece.job, inputs, target, values)[1:]):
                other[...] = piece.renumber(result)
        else:
            target[...] = run(piece.job, inputs, None, values)[0][piece.keep]
