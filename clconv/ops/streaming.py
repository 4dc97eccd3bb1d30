"""Running a job on host arrays in pieces, when it is too large for the device."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.geometry.cutters import Cutter, as_term, cutter
from clconv.geometry.device import Device
from clconv.geometry.job import Job, Operand, sum_type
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


def _sizes(job: Job) -> list[int]:
    return [operand.nbytes for operand in (*job.inputs.values(), *job.outputs.values())]


def cut_to_fit(job: Job, planner: Planner[Any], context: GpuContext) -> Tiling | None:
    """The job's blocks, or None if it fits whole."""
    limit = memory_limit(context)
    # No plan's workspace is so many times its operands, and small calls must stay cheap.
    if 64 * sum(_sizes(job)) < min(limit, context.device.max_buffer):
        return None
    return _cut_to_fit(job, planner, context.device, limit)


@lru_cache(maxsize=256)
def _cut_to_fit(job: Job, planner: Planner[Any], device: Device, limit: int) -> Tiling | None:
    def fits(part: Job, budget: int, workspace: bool) -> bool:
        sizes = _sizes(part)
        if max(sizes) > device.max_buffer or sum(sizes) > budget:
            return False
        best = next(iter(planner(part, device)), None) if workspace else None
        sizes += [operand.nbytes for operand in best.scratch.values()] if best else []
        return max(sizes) <= device.max_buffer and sum(sizes) <= budget

    def blocks_fit(cut: Cutter, budget: int, workspace: bool, blocks: Tiling) -> bool:
        part = cut.piece(blocks.middle()).job
        return fits(as_term(part, first=False) if blocks.terms > 1 else part, budget, workspace)

    if not next(iter(job.outputs.values())).size:
        return None
    cut = cutter(job) if min(_sizes(job)) else None
    # Without room for the best plan's workspace, a later plan may need none.
    for workspace in (True, False):
        if fits(job, limit, workspace):
            return None
        for budget in piece_budgets(limit):
            if cut and (blocks := tiling(cut.axes, partial(blocks_fit, cut, budget, workspace))):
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
            if first:
                total = host_empty(Operand(target.shape, sum_type(_result_type(job))))
                if job.reads_output:
                    total[...] = target
            run(as_term(piece.job, first), inputs, total, values if first else {**values, "beta": 1})
            if last:
                target[...] = total
        elif piece.keep is None:
            for other, result in zip(others, run(piece.job, inputs, target, values)[1:]):
                other[...] = result
        else:
            target[...] = run(piece.job, inputs, None, values)[0][piece.keep]


def _result_type(job: Job) -> np.dtype[Any]:
    return next(iter(job.outputs.values())).dtype
