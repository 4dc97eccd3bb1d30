"""Tuning each problem at its first call, on a context that was made with ``autotune=True``."""

import logging
import warnings
from collections.abc import Sequence
from math import inf

from clconv.arrays.context import GpuContext
from clconv.core.device import Device
from clconv.core.job import Job, operand_bytes
from clconv.core.plan import Candidate
from clconv.errors import BuildError, GpuArrayException, UnsupportedException, driver_errors
from clconv.families.registry import family_of, ranked, tuning_of
from clconv.schedules.vector import rates
from clconv.tuning.measure import Patience, best_few, is_hopeless, timed_plans
from clconv.tuning.store import not_stored, store, stored_plan, winner_key

#: A plan that the cost model puts below this is quicker than the Python call around it.
_BRIEF_SECONDS = 20e-6
#: A GPU's description has its own.
_CPU_BANDWIDTH = rates.STREAM_BYTES_PER_CYCLE * rates.CYCLES_PER_SECOND
_PATIENCE = Patience(calls=10_000, least_seconds=5.0, most_seconds=15.0)
#: Where the memory is the host's, it also holds the caller's arrays and the judge's copies.
_HOST_SHARE = 4
_log = logging.getLogger("clconv")


def autotune(job: Job, context: GpuContext, budget: float = inf) -> None:
    """Finds the job's winner, if the context asks for that and it is not known yet.

    Call it before the job's own arrays take room: the timing has arrays of its own, which with any
    plan's workspace keep within `budget` bytes. If it fails, the cost model's choice stands.
    """
    if context.autotune and family_of(job).tuning:
        # Held throughout, so that other threads neither disturb the timing nor repeat it.
        with context.lock:
            context._findings.jobs.get(job, lambda: _settled(job, context, budget))


def _settled(job: Job, context: GpuContext, budget: float) -> Job:
    winners, timed = context._findings.winners, tuning_of(job).timed(job)
    if winner_key(job, context.device) not in winners and _has_a_race(timed, context):
        try:
            label = _winner(timed, context, min(budget, _room(context)))
        except (BuildError, UnsupportedException):
            # The call itself will meet this, and say so.
            label = None
        except (GpuArrayException, MemoryError) as error:
            label, problem = None, winner_key(job, context.device)
            cause = "room" if isinstance(error, MemoryError) else "failure"
            _warn_once(context, cause, f"{problem} runs untuned, as may others: {error}")
        winners[winner_key(job, context.device)] = label
        context.memory.release_idle()
    return job


def _has_a_race(job: Job, context: GpuContext) -> bool:
    """Whether it has no valid winner, and a choice of plans that is worth a build."""
    if not all(operand.size for operand in job.outputs.values()):
        return False
    candidates = ranked(job, context.device)
    if not _has_a_rival(candidates) or _is_brief(job, candidates[0], context.device):
        return False
    return not stored_plan(job, context.device, candidates, warns=False)


def _is_brief(job: Job, best: Candidate, device: Device) -> bool:
    """Pools have no estimates, and take as long as their traffic."""
    bandwidth = _CPU_BANDWIDTH if device.schedule == "vector" else device.bandwidth
    return (best.seconds or sum(operand_bytes(job)) / bandwidth) < _BRIEF_SECONDS


def _has_a_rival(candidates: Sequence[Candidate]) -> bool:
    return len(candidates) > 1 and not is_hopeless(candidates[1], candidates[0])


def _room(context: GpuContext) -> int:
    memory, device = context.memory, context.device
    free = (device.memory - memory.active_bytes) // (1 if memory.is_separate else _HOST_SHARE)
    return min(free, context.max_memory or free)


def _winner(job: Job, context: GpuContext, room: float) -> str | None:
    with driver_errors(context.device.name):
        candidates = _within(room, job, best_few(job, context))
        if not _has_a_rival(candidates):
            return None
        result, winner = timed_plans(job, context, inf, candidates, _PATIENCE)
    _log.info("tuned %s: %s", result.problem, result)
    if context.device.identity:
        try:
            store(job, context.device, winner, result.seconds[result.plan])
        except (OSError, ValueError) as error:
            _warn_once(context, "file", not_stored(error))
    return result.plan


def _within(room: float, job: Job, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that fit. The cost model's choice must, or a slower plan would be stored for good."""
    needs = [sum(operand_bytes(job)) + sum(one.plan().workspace) for one in candidates]
    if needs[0] > room:
        raise MemoryError(f"its timing needs {needs[0]:,} bytes, but may take {room:,}")
    return [one for one, need in zip(candidates, needs) if need <= room]


def _warn_once(context: GpuContext, cause: str, message: str) -> None:
    if cause not in context._findings.warned:
        context._findings.warned.add(cause)
        warnings.warn(f"autotune: {message}", RuntimeWarning, stacklevel=2)
