"""Running a job on host arrays in pieces, when it is too large for the device."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from clconv.arrays.context import GpuContext
from clconv.core.cutter import Cutter
from clconv.core.device import Device
from clconv.core.job import Job, operand_bytes
from clconv.core.pieces import Block, Partition, partition, take
from clconv.driver.session import Planner
from clconv.errors import DeviceMemoryError
from clconv.families.registry import cutter_of
from clconv.ops.host import host_copy
from clconv.ops.pipeline import IN_FLIGHT, Download, Pipeline, Upload

#: Runs a piece's job on its inputs and run-time values, into an array if one is given.
Runner = Callable[[Any, dict[str, Any], Any, Mapping[str, Any]], list[Any]]
#: Larger pieces are no faster, and their converted copies would crowd the host.
_AMPLE = 2**30
_PATIENCE_SECONDS = 1.0
T = TypeVar("T")
_title: ContextVar[str | None] = ContextVar("progress_title", default=None)


class Budget(NamedTuple):
    """The memory that each piece may take, and whether that leaves room to overlap them."""

    nbytes: int
    overlaps: bool

    @property
    def in_all(self) -> int:
        return self.nbytes * (IN_FLIGHT if self.overlaps else 1)


class Cut(NamedTuple):
    blocks: Partition
    budget: Budget


@contextmanager
def progress_bar(title: str = "clconv") -> Iterator[None]:
    """Within the block, each call that is cut into pieces, or iterates, draws a bar on stderr.

    Args:
        title: The text before the bar.
    """
    token = _title.set(str(title))
    try:
        yield
    finally:
        _title.reset(token)


@contextmanager
def no_progress_bar() -> Iterator[None]:
    """For the pieces of a piece, which the call's own bar already counts."""
    token = _title.set(None)
    try:
        yield
    finally:
        _title.reset(token)


def tracked(blocks: Partition, start: int = 0) -> Iterator[Block]:
    title, numbers = _title.get(), range(start, blocks.total)
    return map(blocks.block, numbers if title is None else tqdm(numbers, title, unit="piece"))


def counted(items: Collection[T], unit: str, wait: Callable[[], None]) -> Iterator[T]:
    """With a bar under `progress_bar`, which `wait` keeps in step with the device."""
    title = _title.get()
    for item in items if title is None else tqdm(items, title, unit=unit):
        yield item
        if title is not None:
            wait()


def shown(items: Collection[T], title: str, unit: str) -> Iterable[T]:
    """With a bar under `progress_bar`, and on a terminal if they take a while."""
    if asked := _title.get():
        return tqdm(items, f"{asked}: {title}", unit=unit)
    return tqdm(items, title, unit=unit, disable=None, delay=_PATIENCE_SECONDS, leave=False)


def memory_limit(context: GpuContext) -> int:
    return min(context.device.memory, context.max_memory or context.device.memory)


def piece_budgets(limit: int, on_card: bool) -> list[Budget]:
    """The memory that pieces should keep within, and then what they must."""
    usual = min(_AMPLE, limit // IN_FLIGHT if on_card else limit)
    return list(dict.fromkeys([Budget(usual, on_card), Budget(limit, False)]))


@lru_cache(maxsize=256)
def cut_to_fit(job: Job, planner: Planner[Any], context: GpuContext) -> Cut | None:
    """The job's blocks, or None if it fits whole."""
    limit = memory_limit(context)
    # No plan's workspace is so many times its operands, and small calls must stay cheap.
    if 64 * sum(operand_bytes(job)) < min(limit, context.device.max_buffer):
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

        operands = operand_bytes(part)
        return within(operands) and any(
            within(operands + plan.workspace) for plan in islice(planner(part, device), plans)
        )

    def piece_fits(
        cut: Cutter, budget: int, plans: int | None, blocks: Partition, at: Block
    ) -> bool:
        part = cut.piece(at).job
        return fits(_as_term(cut, part, True) if blocks.terms > 1 else part, budget, plans)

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


def _as_term(cut: Cutter, part: Job, adds: bool) -> Any:
    assert cut.as_term is not None
    return cut.as_term(part, adds)


def piece_jobs(job: Job, blocks: Partition) -> list[Job]:
    """Each once. Of a sum's terms, only the form that adds to its result."""
    cut = cutter_of(job)
    assert cut is not None
    parts = dict.fromkeys(cut.piece(blocks.block(number)).job for number in range(blocks.total))
    return [_as_term(cut, part, True) if blocks.terms > 1 else part for part in parts]


def stream(
    job: Job, cut: Cut, arrays: Mapping[str, NDArray[Any]], values: Mapping[str, Any], run: Runner,
    context: GpuContext,
) -> None:  # fmt: skip
    """Fills the outputs among `arrays`, which all have their operands' shapes."""
    terms, done = cut.blocks.terms, 0
    if cut.budget.overlaps:
        # If room runs out, not all is done again: results may have been added to their old values.
        done = _overlapped(_parts(job, cut.blocks, arrays, values), run, context) // terms * terms
    if done < cut.blocks.total:
        _one_by_one(_parts(job, cut.blocks, arrays, values, done), run)


class _Part(NamedTuple):
    """A piece with its arrays. Pieces that add to one result are the terms of a sum."""

    job: Job
    inputs: dict[str, NDArray[Any]]
    values: Mapping[str, Any]
    results: list[Download]
    is_first_term: bool
    is_last_term: bool
    #: Whether the whole job adds to its result.
    adds: bool


def _parts(
    job: Job, blocks: Partition, arrays: Mapping[str, NDArray[Any]], values: Mapping[str, Any],
    start: int = 0,
) -> Iterator[_Part]:  # fmt: skip
    cut, terms = cutter_of(job), blocks.terms
    assert cut is not None
    for number, block in enumerate(tracked(blocks, start), start):
        piece = cut.piece(block)
        inputs = {name: take(arrays[name], piece.regions[name]) for name in job.inputs}
        target, *others = (take(arrays[name], piece.regions[name]) for name in job.outputs)
        results = [Download(target, None if piece.keep is None else itemgetter(piece.keep))]
        results += [Download(other, piece.renumber) for other in others]
        first, last = number % terms == 0, (number + 1) % terms == 0
        part = _as_term(cut, piece.job, job.reads_output or not first) if terms > 1 else piece.job
        given = values if first else {**values, "beta": 1}
        yield _Part(part, inputs, given, results, first, last, job.reads_output)


def _one_by_one(parts: Iterable[_Part], run: Runner) -> None:
    """Each piece is a call on host arrays, which is cut again if it finds no room."""
    into: NDArray[Any] | None = None
    for part in parts:
        (target, finish), operand = part.results[0], next(iter(part.job.outputs.values()))
        if part.is_first_term and part.is_last_term:
            into = None if finish else target
        elif part.is_first_term:
            into = host_copy(target, operand.dtype) if part.job.reads_output else None
        results = run(part.job, part.inputs, into, part.values)
        into = results[0]
        for result, (target, finish) in zip(results, part.results if part.is_last_term else ()):
            if result is not target:
                target[...] = finish(result) if finish else result


def _overlapped(parts: Iterable[_Part], run: Runner, context: GpuContext) -> int:
    """Each piece is a call on device arrays, and a sum stays there until its last term.

    Returns how many pieces were finished: all of them, unless the device ran out of memory.
    """
    pipeline, total = Pipeline(context), None

    def compute(part: _Part, name: str, loaded: dict[str, Any]) -> list[Any]:
        nonlocal total
        inputs = {key: loaded[key] for key in part.inputs}
        results = run(part.job, inputs, loaded.get(name, total), part.values)
        total = None if part.is_last_term else results[0]
        return results

    with suppress(DeviceMemoryError), pipeline:
        for part in parts:
            uploads = {key: Upload(a, part.job.inputs[key].dtype) for key, a in part.inputs.items()}
            name, operand = next(iter(part.job.outputs.items()))
            if part.is_first_term and part.job.reads_output:
                uploads[name] = Upload(part.results[0].target, operand.dtype)
            downloads = part.results if part.is_last_term else []
            if downloads and part.adds:
                # Not in place: a piece that is run again needs all of its old values.
                downloads[0] = downloads[0]._replace(finish=downloads[0].finish or np.asarray)
            pipeline.run(uploads, partial(compute, part, name), downloads)
    return pipeline.finished
