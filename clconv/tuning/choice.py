"""Which plan a convolution gets."""

from collections.abc import Iterator

from clconv.algorithms import direct, im2col, plain, winograd
from clconv.geometry.conv import ConvJob
from clconv.geometry.correlation import correlation
from clconv.geometry.device import Device
from clconv.geometry.plan import Candidate, Plan
from clconv.tuning.store import stored_plan

_ALGORITHMS = {"direct": direct, "im2col": im2col, "winograd": winograd}
# Columns are not among these: the direct loop multiplies the same numbers without writing them.
_FAMILIES = {"auto": ("direct", "winograd"), "exact": ("direct",)}


def refusal(job: ConvJob, device: Device) -> str | None:
    """Why the algorithm that the job names cannot serve it, if it cannot."""
    named = _ALGORITHMS.get(job.algorithm)
    return named.why_not(job, device) if named else None


def check_algorithm(job: ConvJob, device: Device) -> None:
    if reason := refusal(job, device):
        raise ValueError(f"algorithm {job.algorithm!r} cannot serve this problem: {reason}")


def ranked(job: ConvJob, device: Device) -> list[Candidate]:
    """The job's candidates, the fastest by the cost model first."""
    check_algorithm(job, device)
    if correlation(job).is_empty:
        return [Candidate(plain.LABEL, 0.0, lambda: plain.plan(job, device))]
    algorithms = [_ALGORITHMS[name] for name in _FAMILIES.get(job.algorithm, [job.algorithm])]
    found = [
        candidate
        for algorithm in algorithms
        if not algorithm.why_not(job, device)
        for candidate in algorithm.candidates(job, device)
    ]
    return sorted(found, key=lambda candidate: candidate.seconds)


def conv_plans(job: ConvJob, device: Device) -> Iterator[Plan]:
    """The plan that won a timing, if there was one; then the others by the cost model."""
    winner = stored_plan(job, device)
    for candidate in sorted(ranked(job, device), key=lambda one: one.label != winner):
        yield candidate.plan()
