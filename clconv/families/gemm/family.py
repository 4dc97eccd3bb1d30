"""What the registry knows of the matrix product."""

import numpy as np

from clconv.core.case import Case, relative_error
from clconv.core.elements import BFLOAT16
from clconv.core.family import Arrays, Family, Request, Solver, Tuning
from clconv.families.gemm.cutter import cutter
from clconv.families.gemm.job import GemmJob
from clconv.families.gemm.reference import gemm
from clconv.families.gemm.solver import job_candidates


def _cases(rng: np.random.Generator) -> list[Case]:
    a, b = (rng.standard_normal((3, rows, 150), np.float32) for rows in (140, 70))
    c, d = (rng.standard_normal(shape).astype(BFLOAT16) for shape in ((300, 520), (520, 408)))
    return [
        Case("gemm", "batched, transposed", (a, b.swapaxes(1, 2))),
        Case("gemm", "bfloat16", (c, d)),
    ]


def _key(job: GemmJob) -> str:
    a, b = (
        "x".join(map(str, shape)) + ("T" if transposed else "")
        for shape, transposed in ((job.a_shape, job.a_transposed), (job.b_shape, job.b_transposed))
    )
    return f"gemm {job.dtype.name} a={a} b={b}"


def _error(job: GemmJob, inputs: Arrays, outputs: Arrays) -> float:
    """In a few rows, the first and the last among them."""
    a, b = (
        inputs[name].swapaxes(-1, -2) if transposed else inputs[name]
        for name, transposed in (("a", job.a_transposed), ("b", job.b_transposed))
    )
    rows = np.unique(np.linspace(0, job.a_shape[-2] - 1, 16).astype(int))
    return relative_error(outputs["c"][..., rows, :], gemm(a[..., rows, :], b))


def _requested(request: Request) -> GemmJob:
    a_shape, b_shape, dtype, _ = request
    # A layer's placing and layout have gone into the shapes.
    request.allow_only("gemm", ("stride", "padding", "dilation", "groups", "layout"))
    if min(len(a_shape), len(b_shape)) < 2:
        raise ValueError(f"gemm needs two shapes of 2 or more axes, got {a_shape} and {b_shape}")
    return GemmJob(a_shape, b_shape, False, False, dtype, False)


GEMM = Family(
    GemmJob,
    [Solver("gemm", job_candidates)],
    _cases,
    cutter=cutter,
    tuning=Tuning(_key, _error, multiplies=True),
    passes={"gemm": _requested},
)
