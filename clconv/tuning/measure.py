"""Timing a problem's candidates on the device."""

import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

from clconv.arrays.context import GpuContext
from clconv.core.device import Device
from clconv.core.job import Job
from clconv.core.plan import Candidate, Plan
from clconv.driver.executable import Executable
from clconv.driver.profile import unrecorded
from clconv.errors import BuildError, GpuArrayException, UnsupportedException, driver_errors
from clconv.families.registry import ranked, tuning_of
from clconv.tuning.judge import Judge, spoil
from clconv.tuning.operands import RandomArray
from clconv.tuning.store import not_stored, store, winner_key

T = TypeVar("T")
#: Candidates that are timed: the cost model's best few, unless it puts them this far behind.
_MOST_CANDIDATES, _HOPELESS = 8, 6.0
#: Each is run this often; with limited `Patience`, only until the rounds have taken this long.
_ROUNDS, _AMPLE_SECONDS = 5, 3.0
#: Brief plans are easily disturbed, and get further rounds until each has had this long.
_MOST_ROUNDS, _LEAST_SECONDS = 100, 0.03
#: The model's choice stands unless another is faster by more than the noise.
_MARGIN = 0.97


@dataclass(frozen=True)
class Tuned:
    """The outcome for one problem."""

    problem: str
    #: The winner, and the cost model's choice.
    plan: str
    untuned_plan: str
    #: For each plan that gave the right result.
    seconds: dict[str, float]

    def __str__(self) -> str:
        best, before = self.seconds[self.plan], self.seconds[self.untuned_plan]
        return f"{self.plan}: {1e3 * best:.3f} ms, {before / best:.2f}x untuned"


class Patience(NamedTuple):
    """Once two plans are in the race, no other is built after as long as so many calls of the first
    would take, within these bounds."""

    calls: float
    least_seconds: float
    most_seconds: float

    def seconds(self, call_seconds: float) -> float:
        return min(max(self.calls * call_seconds, self.least_seconds), self.most_seconds)


def in_time(items: Sequence[T], seconds: float | None, progress: bool) -> Iterator[tuple[T, float]]:
    """Each item and the deadline, until `seconds` have passed."""
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    for item in tqdm(items, "tuning", disable=not progress, unit="problem"):
        if time.monotonic() > deadline:
            break
        yield item, deadline


def tune_jobs(
    jobs: Sequence[tuple[Job, GpuContext]], seconds: float | None, progress: bool
) -> list[Tuned]:
    """After `seconds`, no new problem is begun."""
    return [tune_job(*pair, deadline) for pair, deadline in in_time(jobs, seconds, progress)]


def tune_job(job: Job, context: GpuContext, deadline: float) -> Tuned:
    """Finds the winner and stores it. After `deadline`, it builds no further plan than it must."""
    with driver_errors(context.device.name):
        result, winner = timed_plans(job, context, deadline)
    if context.device.identity:
        try:
            store(job, context.device, winner, result.seconds[result.plan])
        except OSError as error:
            warnings.warn(not_stored(error), RuntimeWarning, stacklevel=2)
    if context.device.identity or context.autotune:
        with context.lock:
            context._findings.winners[result.problem] = result.plan
            context.executables.clear()
    return result


def best_few(job: Job, context: GpuContext) -> list[Candidate]:
    """Under the limit on groups that building the first of them reveals, if there is one."""
    rankings: list[list[Candidate]] = []

    def plans(job: Job, device: Device) -> Iterator[Plan]:
        rankings.append(ranked(job, device))
        return (candidate.plan() for candidate in rankings[-1])

    with context.lock:
        context.build(job, plans)
    return _varied(rankings[-1])[:_MOST_CANDIDATES]


def _varied(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Each kernel's best before any kernel's second, since the model errs most between kernels.
    The hopeless come last."""
    seen: Counter[str] = Counter()

    def turn(candidate: Candidate) -> tuple[bool, int]:
        kernel = candidate.label.split()[0]
        seen[kernel] += 1
        return is_hopeless(candidate, candidates[0]), seen[kernel]

    return sorted(candidates, key=turn)


def _undisturbed(times: Sequence[float]) -> float:
    """Other work only ever adds time, so this is near the least."""
    return sorted(times)[len(times) // 8]


def is_hopeless(candidate: Candidate, best: Candidate) -> bool:
    return candidate.seconds > _HOPELESS * best.seconds


@unrecorded()
def timed_plans(
    job: Job, context: GpuContext, deadline: float, candidates: Sequence[Candidate] = (),
    patience: Patience | None = None,
) -> tuple[Tuned, Plan]:  # fmt: skip
    """The timings and the winner, which is not stored. By default the best few are timed."""
    rng = np.random.default_rng(0)
    inputs = {key: RandomArray.draw(*operand, rng) for key, operand in job.inputs.items()}
    judge = Judge(job, {key: one.on_host() for key, one in inputs.items()}, context)
    results = {name: context.empty(*operand) for name, operand in job.outputs.items()}
    arrays = {**{key: one.on_device(context) for key, one in inputs.items()}, **results}
    bindings = {key: (array.base_data, 0) for key, array in arrays.items()}
    is_prepared = tuning_of(job).is_prepared(job)

    def run(executable: Executable) -> float:
        with context.lock:
            operands = {**bindings, **executable.prepare(bindings)} if is_prepared else bindings
            context.sync()
            start = time.perf_counter()
            executable.run(operands, defaultdict(lambda: 1.0)).wait()
        return time.perf_counter() - start

    def pass_over(label: str, reason: str) -> None:
        message = f"{label} {reason} on {winner_key(job, context.device)}; passing it over"
        warnings.warn(message, RuntimeWarning, stacklevel=2)

    candidates = candidates or best_few(job, context)
    right: dict[str, Executable] = {}
    repaid_until = inf
    for candidate in candidates:
        is_late = time.monotonic() > min(deadline, repaid_until if len(right) > 1 else inf)
        if right and (is_late or is_hopeless(candidate, candidates[0])):
            break
        spoil(results, job.reads_output)
        try:
            with driver_errors(context.device.name), context.lock:
                executable = context.build(job, lambda *_, one=candidate: [one.plan()])
                run(executable)
        except (BuildError, UnsupportedException, MemoryError):
            continue
        except GpuArrayException as failure:
            pass_over(candidate.label, f"did not run ({failure})")
            continue
        if (error := judge.error(results)) <= judge.limit:
            if patience and not right:
                repaid_until = time.monotonic() + patience.seconds(run(executable))
            right[candidate.label] = executable
        else:
            pass_over(candidate.label, f"has relative error {error:.1e}")
    problem = winner_key(job, context.device)
    if not right:
        raise GpuArrayException(f"no plan gave the right result for {problem}")

    times: dict[str, list[float]] = {label: [] for label in right}
    for rounds in range(1, _MOST_ROUNDS + 1):
        for label, executable in right.items():
            times[label].append(run(executable))
        spent = sum(map(sum, times.values()))
        is_enough = rounds >= _ROUNDS and spent > _LEAST_SECONDS * len(right)
        if is_enough or (patience and spent > _AMPLE_SECONDS):
            break
    seconds = {label: _undisturbed(values) for label, values in times.items()}
    untuned, best = next(iter(seconds)), min(seconds, key=seconds.__getitem__)
    winner = best if seconds[best] < _MARGIN * seconds[untuned] else untuned
    return Tuned(problem, winner, untuned, seconds), right[winner].plan
