"""Which plan a job gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from clconv.arrays.context import Findings, GpuContext
from clconv.core.device import Device
from clconv.core.job import Job
from clconv.core.plan import Candidate, Plan
from clconv.driver.session import Planner
from clconv.families.registry import family_of, ranked
from clconv.tuning.store import stored_plan, winner_key


def best_plans(job: Job, device: Device) -> Iterator[Plan]:
    """The plan that won a timing, if there was one; then the others by the cost model."""
    candidates = ranked(job, device)
    yield from _led_by(stored_plan(job, device, candidates), candidates)


def planner_of(context: GpuContext) -> Planner[Any]:
    return _Autotuned(context._findings) if context.autotune else best_plans


@dataclass(frozen=True)
class _Autotuned:
    """As `best_plans`, but a context's own winners come before the file's. It does not warn of a
    stale or damaged file, which the next timing mends."""

    findings: Findings

    def __call__(self, job: Job, device: Device) -> Iterator[Plan]:
        candidates = ranked(job, device)
        label = family_of(job).tuning and self.findings.winners.get(winner_key(job, device))
        own = next((one.plan() for one in candidates if one.label == label), None)
        yield from _led_by(own or stored_plan(job, device, candidates, warns=False), candidates)


def _led_by(winner: Plan | None, candidates: Sequence[Candidate]) -> Iterator[Plan]:
    if winner:
        yield winner
    for candidate in candidates:
        if not (winner and candidate.label == winner.label):
            yield candidate.plan()
