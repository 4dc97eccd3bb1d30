"""Tunes the GPU benchmark's rows in their order, and its U-Net's layers among them.

A problem that has a valid winner is passed over, so each run goes on where the last one stopped.
The exit status is 1 if a problem fails.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import chain, zip_longest
from typing import NamedTuple

from gpu_network import network_jobs
from gpu_ours import context_in, is_tuned
from gpu_rows import Mode, add_row_flags, chosen_modes, chosen_rows, new_row, title
from gpu_unet import Size
from gpu_workers import Failure, Worker, building_ahead

from clconv.core.job import Job
from clconv.errors import GpuArrayException
from clconv.families.registry import family_of, tuning_of
from clconv.tuning.measure import best_few, is_hopeless, tune_job
from clconv.tuning.store import tuning_path, winner_key

#: One of the network's problems follows so many rows.
ROWS_IN_TURN = 3
#: A problem's builds stop after the first, and it is taken to have hung after the second.
PROBLEM_SECONDS, HUNG_SECONDS = 30, 180
#: The last problem may run this long past the deadline.
GRACE = 12


class Problem(NamedTuple):
    title: str
    job: Job
    mode: Mode


def problems(args: argparse.Namespace) -> tuple[list[Problem], int]:
    """Those without a winner, and how many there are in all."""
    size = Size.of(args.batch_factor)
    rows = [Problem(title(new_row(case)), case.job, case.mode) for case in chosen_rows(args)]
    layers = [
        Problem(f"{_step_name(size, job):47} {mode.name:8}", tuning_of(job).timed(job), mode)
        for job, mode in network_jobs(size, chosen_modes(args))
        if family_of(job).tuning
    ]
    turns = zip_longest(*[iter(rows)] * ROWS_IN_TURN, layers)
    by_key: dict[str, Problem] = {}
    for one in filter(None, chain.from_iterable(turns)):
        by_key.setdefault(winner_key(one.job, context_in(one.mode.tf32).device), one)
    wanted = by_key.values()
    untuned = [one for one in wanted if not is_tuned(one.job, context_in(one.mode.tf32).device)]
    return untuned, len(wanted)


def _step_name(size: Size, job: Job) -> str:
    shape = next(iter(job.outputs.values())).shape
    return f"{size.name}, to {'x'.join(map(str, shape))}"


def build(problem: Problem) -> None:
    context = context_in(problem.mode.tf32)
    candidates = best_few(problem.job, context)
    for candidate in (one for one in candidates if not is_hopeless(one, candidates[0])):
        with suppress(GpuArrayException, MemoryError):
            context.build(problem.job, lambda *_, one=candidate: [one.plan()])


def tune(problem: Problem, seconds: float) -> str:
    context = context_in(problem.mode.tf32)
    result = tune_job(problem.job, context, time.monotonic() + seconds)
    context.memory.release_idle()
    return str(result)


def where() -> str:
    has_identity = context_in(False).device.identity
    return f"stored in {tuning_path()}" if has_identity else "not stored under CLCONV_LIKE"


def run(args: argparse.Namespace, worker: Worker) -> int:
    deadline = time.monotonic() + args.seconds
    try:
        place = worker.call(args.seconds + GRACE, where)
        wanted, total = worker.call(deadline - time.monotonic() + GRACE, problems, args)
    except Failure as failure:
        print(f"the problems cannot be planned: {failure}")
        return 1
    with building_ahead(build, wanted, (deadline - time.monotonic()) / 4):
        print(f"{total - len(wanted)} of {total} problems have a winner already", flush=True)
    tuned = failed = 0
    for problem in wanted:
        if (left := deadline - time.monotonic()) <= 0:
            break
        limit, seconds = min(left + GRACE, HUNG_SECONDS), min(left, PROBLEM_SECONDS)
        try:
            print(problem.title, worker.call(limit, tune, problem, seconds), flush=True)
            tuned += 1
        except Failure as failure:
            if time.monotonic() >= deadline + GRACE:
                print(problem.title, "was cut short", flush=True)
                break
            print(problem.title, f"FAILED: {failure}", flush=True)
            failed += 1
    print(f"{tuned} of the other {len(wanted)} problems tuned, {place}; {failed} failed")
    return 1 if failed else 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_row_flags(parser)
    parser.add_argument("--seconds", type=float, default=3600, help="begin no problem after this")
    with closing(Worker()) as worker:
        return run(parser.parse_args(argv), worker)


if __name__ == "__main__":
    sys.exit(main())
