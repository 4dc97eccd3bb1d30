"""Every family, and the candidates that a job has. A new folder needs no entry here."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from clconv.core.cutter import Cutter
from clconv.core.device import Device
from clconv.core.family import Family, Request, Solver, Tuning
from clconv.core.job import Job
from clconv.core.plan import Candidate, Plan


@cache
def families() -> dict[type, Family[Any]]:
    """By the class of their jobs."""
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/family.py"))
    modules = [import_module(f"clconv.families.{folder}.family") for folder in folders]
    values = (value for module in modules for value in vars(module).values())
    return {value.job: value for value in values if isinstance(value, Family)}


def family_of(job: Job) -> Family[Any]:
    return families()[type(job)]


def tuning_of(job: Job) -> Tuning:
    if not (tuning := family_of(job).tuning):
        raise TypeError(f"a {type(job).__name__} has nothing to tune")
    return tuning


def named_passes() -> dict[str, Callable[[Request], Job]]:
    return {name: job for family in families().values() for name, job in family.passes.items()}


def cutter_of(job: Job) -> Cutter | None:
    """None for a job that cannot be cut."""
    cutter = family_of(job).cutter
    return cutter(job) if cutter else None


def refusal(job: Job, device: Device) -> str | None:
    """Why none of the solvers that the job allows can serve it, if none can."""
    reasons = {solver.name: solver.why_not(job, device) for solver in _allowed(job)}
    if not all(reasons.values()):
        return None
    return "; ".join(
        f"algorithm {name!r} cannot serve this problem: {reason}"
        for name, reason in reasons.items()
    )


def check_algorithm(job: Job, device: Device) -> None:
    if reason := refusal(job, device):
        raise ValueError(reason)


def ranked(job: Job, device: Device) -> list[Candidate]:
    """The job's candidates, the fastest by the cost model first."""
    check_algorithm(job, device)
    found = [one for solver in _serving(job, device) for one in solver.candidates(job, device)]
    return sorted(found, key=lambda candidate: candidate.seconds)


def unlisted(job: Job, device: Device, label: str) -> Candidate | None:
    """The candidate with that label, of those that `ranked` leaves out."""
    found = (solver.unlisted(job, device, label) for solver in _serving(job, device))
    return next(filter(None, found), None)


def modelled_plans(job: Job, device: Device) -> Iterator[Plan]:
    """The job's plans, the fastest by the cost model first."""
    return (candidate.plan() for candidate in ranked(job, device))


def _serving(job: Job, device: Device) -> list[Solver[Any]]:
    return [solver for solver in _allowed(job) if not solver.why_not(job, device)]


def _allowed(job: Job) -> list[Solver[Any]]:
    family = family_of(job)
    return list(family.allowed(job) if family.allowed else family.solvers)
