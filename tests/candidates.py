"""Running one chosen plan, where the public functions would let the cost model choose."""

import numpy as np
from helpers import assert_close

from clconv.core.epilogue import Epilogue
from clconv.core.layout import LAYOUTS
from clconv.families.conv.job import SCALED, ConvJob, conv_options, conv_problem
from clconv.families.conv.reference import conv_pass
from clconv.ops.execute import execute

DEFAULTS = {
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "groups": 1,
    "flip": False,
    "padding_mode": "zeros",
    "layout": "channels_first",
}


def make_job(
    kind, batch, channels, filters, size, taps, *, dtype="float32", algorithm="direct",
    bias=False, relu=False, accumulate=False, **options,
):  # fmt: skip
    options = {**DEFAULTS, **options}
    layout = LAYOUTS[options["layout"]]
    problem = conv_problem(
        layout.join(batch, channels, tuple(size)),
        layout.join(filters, channels // options["groups"], tuple(taps)),
        conv_options(**options, algorithm=algorithm),
        np.dtype(dtype),
    )
    finish = SCALED if kind == "grad_weight" else Epilogue(bias, "relu" if relu else None)
    return ConvJob(problem, kind, finish.adding(accumulate), algorithm)


def noise(job, rng):
    return {
        name: rng.standard_normal(one.shape).astype(one.dtype) for name, one in job.inputs.items()
    }


def run(ctx, job, candidate, **arrays):
    return execute(
        job, arrays, None, ctx, values={"scale": 1}, planner=lambda *_: [candidate.plan()]
    )[0]


def check_candidate(ctx, job, candidate):
    """The candidate's result on random data agrees with the reference."""
    rng, problem = np.random.default_rng(0), job.problem
    arrays = {
        name: rng.standard_normal(shape).astype(dtype)
        for name, (shape, dtype) in job.inputs.items()
    }
    (result,) = job.outputs.values()
    old = rng.standard_normal(result.shape) if job.reads_output else np.full(result.shape, np.nan)
    out = old.astype(result.dtype)
    want = conv_pass(job, arrays)
    if job.kind == "grad_weight":
        want = 0.5 * want + (out if job.reads_output else 0)
    execute(job, arrays, out, ctx, values={"scale": 0.5}, planner=lambda *_: [candidate.plan()])
    try:
        assert_close(out, want, problem.dtype)
    except AssertionError as error:
        raise AssertionError(f"{candidate.label} on {job}: {error}") from None
