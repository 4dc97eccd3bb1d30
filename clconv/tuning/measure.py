"""Timing a problem's candidates on the device."""

import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, isfinite, sqrt
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from tqdm import tqdm

from clconv.arrays import views
from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.core.device import Device
from clconv.core.elements import DType, element, sum_type
from clconv.core.family import Arrays
from clconv.core.job import Job
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape
from clconv.core.plan import Candidate, Plan
from clconv.driver.executable import Executable
from clconv.driver.profile import unrecorded
from clconv.errors import BuildError, GpuArrayException, UnsupportedException, driver_errors
from clconv.families.registry import ranked, tuning_of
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
#: The range from which a `RandomArray` draws its longest pitches.
_PITCHES = (8192, 16384)
#: The cells that are downloaded and compared at once.
_PIECE = 2**20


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


class RandomArray(NamedTuple):
    """Normal values that cost the host little at any size: the slices of a large array are windows
    on one short pool, each at its own offset. Only the device holds the dense array."""

    pool: NDArray[Any]
    shape: Shape
    #: In cells of the pool.
    pitches: Shape

    @classmethod
    def draw(cls, shape: Shape, dtype: DType, rng: np.random.Generator) -> "RandomArray":
        # Random pitches, because operands that overlapped alike would repeat their products.
        pitches = tuple(min(one, int(rng.integers(*_PITCHES))) for one in dense_pitches(shape))
        last = sum((length - 1) * pitch for length, pitch in zip(shape, pitches))
        return cls(_normal((last + 1 if all(shape) else 0,), dtype, rng), shape, pitches)

    @property
    def _strides(self) -> Shape:
        return tuple(pitch * self.pool.itemsize for pitch in self.pitches)

    def on_host(self) -> NDArray[Any]:
        return as_strided(self.pool, self.shape, self._strides, writeable=False)

    def on_device(self, context: GpuContext) -> GpuArray:
        # Under a limit, the device may have no room for the pool beside the array.
        if self.pitches == dense_pitches(self.shape) or context.max_memory:
            return context.array(self.on_host())
        pool = context.array(self.pool)
        return context.array(views.view(pool, self.shape, self._strides, pool.dtype))


def _normal(shape: Shape, dtype: DType, rng: np.random.Generator) -> NDArray[Any]:
    """Scaled down in a narrow type, so that no sum overflows it. Integers are small instead."""
    if not element(dtype).is_float:
        return rng.integers(2 if element(dtype).is_truth else 128, size=shape).astype(dtype)
    scale = 1.0 if element(dtype).fills_lane else 0.25
    return (scale * rng.standard_normal(shape, sum_type(dtype))).astype(dtype, copy=False)


def random_inputs(job: Job) -> dict[str, NDArray[Any]]:
    """Dense host arrays of normal values."""
    rng = np.random.default_rng(0)
    return {name: _normal(*operand, rng) for name, operand in job.inputs.items()}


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


class _Judge:
    """Checks samples of a result against the reference, and every cell against the first result
    that passed."""

    def __init__(self, job: Job, inputs: Arrays, context: GpuContext) -> None:
        self._job, self._context = job, context
        self._sampled = partial(tuning_of(job).error, job, inputs)
        self._first: Arrays | None = None
        self._first_error = 0.0

    @property
    def limit(self) -> float:
        dtypes = [operand.dtype for operand in self._job.outputs.values()]
        if tuning_of(self._job).multiplies:
            return max(map(self._context.device.tolerance, dtypes))
        return max(element(dtype).tolerance for dtype in dtypes)

    def error(self, results: Mapping[str, GpuArray]) -> float:
        if self._first is None:
            hosts = _downloaded(results)
            is_finite = all(np.isfinite(host).all() for host in hosts.values())
            error = self._sampled(hosts) if is_finite else float("inf")
            if error <= self.limit:
                self._first, self._first_error = hosts, error
            return error
        apart = max(_distance(results[name], want) for name, want in self._first.items())
        # So near the first result, it is near the reference too, whose sums are slow to make.
        if self._first_error + apart <= self.limit:
            return self._first_error + apart
        return max(self._sampled(_downloaded(results)), apart / 2)


def _downloaded(arrays: Mapping[str, GpuArray]) -> Arrays:
    return {name: array.get() for name, array in arrays.items()}


def _distance(got: GpuArray, want: NDArray[Any]) -> float:
    """The relative error in the 2-norm, a piece at a time, so that the work stays in the cache."""
    got, want, dtype = got.ravel(), want.ravel(), sum_type(want.dtype)
    wrong = whole = 0.0
    for start in range(0, want.size, _PIECE):
        wanted = want[start : start + _PIECE].astype(dtype, copy=False)
        difference = got[start : start + _PIECE].get().astype(dtype, copy=False) - wanted
        # Not by BLAS, whose threads would go on spinning while the next kernel is timed.
        wrong += float(np.einsum("i,i", difference, difference))
        whole += float(np.einsum("i,i", wanted, wanted))
    return sqrt(wrong / (whole or 1.0)) if isfinite(wrong) else float("inf")


def _spoil(results: Mapping[str, GpuArray], is_added_to: bool) -> None:
    """So that a plan which leaves cells out cannot pass on the work of the one before."""
    for result in results.values():
        result.fill(0 if is_added_to or not element(result.dtype).is_float else np.nan)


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
    judge = _Judge(job, {key: one.on_host() for key, one in inputs.items()}, context)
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
        _spoil(results, job.reads_output)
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
