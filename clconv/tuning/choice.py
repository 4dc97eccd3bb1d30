"""Which plan a convolution gets."""

from collections.abc import Iterator

from clconv.algorithms import direct, im2col, plain, winograd
from clconv.geometry.conv import ConvJob
from clconv.geometry.correlation import correlation
from clconv.geometry.device import Device
from clconv.geometry.plan import Candidate, Plan

_ALGORITHMS = {"direct": direct, "im2col": im2col, "winograd": winograd}
# Columns are never faster than the direct loop, which multiplies the same numbers without them.
_FAMILIES = {"auto": ("direct", "winograd"), "exact": ("direct",)}


def ranked(job: ConvJob, device: Device) -> list[Candidate]:
    """The job's candidates, the fastest by the cost model first."""
    named = job.algorithm in _ALGORITHMS
    found: list[Candidate] = []
    for name in (job.algorithm,) if named else _FAMILIES[job.algorithm]:
        reason = _ALGORITHMS[name].why_not(job, device)
        if reason and named:
            raise ValueError(f"algorithm {name!r} cannot serve this problem: {reason}")
        if correlation(job).is_empty:
            return [Candidate(plain.LABEL, 0.0, lambda: plain.plan(job, device))]
        if not reason:
            found += _ALGORITHMS[name].candidates(job, device)
    return sorted(found, key=lambda candidate: candidate.seconds)


def conv_plans(job: ConvJob, device: Device) -> Iterator[Plan]:
    for candidate in ranked(job, device):
        yield candidate.plan()
