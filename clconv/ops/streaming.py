"""Running a job on host arrays in pieces, when it is too large for the device."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.arrays.context import GpuContext
from clconv.core.job import Job
from clconv.core.pieces import Partition, take
from clconv.errors import DeviceMemoryError
from clconv.families.registry import cutter_of
from clconv.ops.cutting import Cut, as_term
from clconv.ops.host import host_copy
from clconv.ops.pipeline import Download, Pipeline, Upload
from clconv.ops.progress import tracked

#: Runs a piece's job on its inputs and run-time values, into an array if one is given.
Runner = Callable[[Any, dict[str, Any], Any, Mapping[str, Any]], list[Any]]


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
        part = as_term(cut, piece.job, job.reads_output or not first) if terms > 1 else piece.job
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
