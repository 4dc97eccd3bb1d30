"""What the registry knows of convolution."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from clconv.core.device import Device
from clconv.core.epilogue import IDENTITY, Epilogue
from clconv.core.family import Arrays, Family, Promise, Request, Solver, Tuning, none_unlisted
from clconv.core.plan import Candidate
from clconv.families.conv.cases import conv_cases
from clconv.families.conv.correlation import correlation
from clconv.families.conv.cutter import cutter
from clconv.families.conv.direct import plain
from clconv.families.conv.direct import solver as direct
from clconv.families.conv.fft import solver as fft
from clconv.families.conv.fold.border import border_for, zero_padded
from clconv.families.conv.im2col import solver as im2col
from clconv.families.conv.job import (
    PASSES,
    ConvJob,
    ConvOptions,
    conv_job,
    conv_options,
    conv_problem,
)
from clconv.families.conv.sampled import sampled_error
from clconv.families.conv.winograd import solver as winograd


def problem_key(job: ConvJob) -> str:
    """All that changes which plan is fastest; a bias, an activation or a flip does not."""
    problem, window = job.unfused().problem, job.problem.window
    axes = ("size", "taps", "stride", "dilation", "low", "out")
    return " ".join(
        [
            job.kind + (" prepared" if job.keeps_filters else "") + " frugal" * job.is_frugal,
            "direct" if job.algorithm == "exact" else job.algorithm,
            f"{problem.dtype.name} {problem.layout.name} {problem.padding_mode}",
            *(
                f"{name}={getattr(problem, name)}"
                for name in ("batch", "channels", "filters", "groups")
            ),
            *(f"{name}={'x'.join(map(str, getattr(window, name)))}" for name in axes),
        ]
    )


def _solver(
    name: str, module: Any, promise: Promise = "exact",
    more: Callable[[ConvJob, Device, str], Candidate | None] = none_unlisted,
) -> Solver[ConvJob]:  # fmt: skip
    def candidates(job: ConvJob, device: Device) -> Iterable[Candidate]:
        if border := border_for(job, device):
            return [border.after(zeros) for zeros in candidates(zero_padded(job), device)]
        if not correlation(job).is_empty:
            return list(module.candidates(job, device))
        # With nothing to sum there is one plan, which the job's first solver offers.
        is_first = name == _allowed(job)[0].name
        return [Candidate(plain.LABEL, 0.0, partial(plain.plan, job, device))] * is_first

    def unlisted(job: ConvJob, device: Device, label: str) -> Candidate | None:
        if border := border_for(job, device):
            return (zeros := unlisted(zero_padded(job), device, label)) and border.after(zeros)
        return None if correlation(job).is_empty else more(job, device, label)

    return Solver(name, candidates, module.why_not, promise, unlisted)


_SOLVERS = {
    "direct": _solver("direct", direct),
    "im2col": _solver("im2col", im2col),
    "winograd": _solver("winograd", winograd, "local", winograd.unlisted),
    "fft": _solver("fft", fft, "global"),
}
# Columns are not among these: the direct loop multiplies the same numbers without writing them.
_AUTOMATIC = ("direct", "winograd")


def _allowed(job: ConvJob) -> list[Solver[ConvJob]]:
    if job.algorithm in _SOLVERS:
        return [_SOLVERS[job.algorithm]]
    solvers = [_SOLVERS[name] for name in _AUTOMATIC]
    return [one for one in solvers if job.algorithm == "auto" or one.promise == "exact"]


def _error(job: ConvJob, inputs: Arrays, outputs: Arrays) -> float:
    (result,) = outputs.values()
    return sampled_error(job, inputs, result, 48)


def _requested(kind: str, request: Request) -> ConvJob:
    given = request.options
    options = conv_options(**{name: given[name] for name in ConvOptions._fields})
    problem = conv_problem(request.input_shape, request.weight_shape, options, request.dtype)
    epilogue = Epilogue.of(given["bias"], given["activation"]) if kind == "forward" else IDENTITY
    return conv_job(problem, kind, options.algorithm, epilogue)


CONV = Family(
    ConvJob,
    list(_SOLVERS.values()),
    conv_cases,
    _allowed,
    cutter,
    Tuning(problem_key, _error, lambda job: job.keeps_filters, ConvJob.unfused, multiplies=True),
    {kind: partial(_requested, kind) for kind in PASSES},
)
