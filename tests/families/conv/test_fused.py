"""What only networks ask of a convolution, under each candidate: a residual, a formula, statistics,
and images that are some channels of wider ones."""

from dataclasses import replace

import numpy as np
import pytest
from candidates import make_job
from helpers import assert_close

from clconv.core.expression import Expression
from clconv.core.formula import Formula, Term
from clconv.core.layout import LAYOUTS, Embedding
from clconv.families.conv.reference import conv_pass
from clconv.families.norm.job import Grouping
from clconv.families.registry import ranked

LEAKY = Expression(Formula((Term("leaky_relu", ("source0", "constant0")),)), (0.25,))
LAST, FIRST = LAYOUTS["channels_last"], LAYOUTS["channels_first"]


def stored(values, gap):
    """With `gap` more channels of NaN, or with channels first if it is None."""
    if gap is None:
        return np.moveaxis(values, -1, 1).copy()
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, gap)], constant_values=np.nan)


def check_candidates(ctx, plain, gaps, labels=""):
    rng, (source, target) = np.random.default_rng(0), "xy"[:: 1 if plain.kind == "forward" else -1]
    arrays = {n: rng.standard_normal(shape).astype(t) for n, (shape, t) in plain.inputs.items()}
    # Zeros and a spike make Winograd's guard write results too.
    arrays[source][0, :3] = 0
    arrays[source][-1, -1, ..., 0] *= 1e4 if plain.problem.dtype != "e" else 1
    sums = conv_pass(plain, arrays)
    residual = rng.standard_normal(sums.shape).astype(plain.problem.dtype)
    want, gap = LEAKY.reference(sums + residual), dict(zip((source, target), gaps))
    lie = [
        Embedding(
            FIRST if gap[name] is None else LAST, plain.problem.shape(name)[-1] + (gap[name] or 0)
        )
        for name in "xy"
    ]
    job = replace(
        plain,
        problem=replace(plain.problem, layout=FIRST, embeddings=tuple(lie)),
        epilogue=replace(plain.epilogue, residual=True, expression=LEAKY),
        grouping=None if gap[target] is None else Grouping(want.shape[-1], 1e-5),
    )
    arrays |= {
        source: stored(arrays[source], gap[source]),
        "residual": stored(residual, gap[target]),
        "w": stored(arrays["w"], None),
    }
    chosen = {one.label.rstrip("0123456789x"): one for one in ranked(job, ctx.device)[::-1]}
    chosen = [one for label, one in chosen.items() if labels in label]
    assert chosen
    for candidate in chosen:
        given = {name: ctx.array(values) for name, values in arrays.items()}
        given[target] = ctx.array(np.full_like(arrays["residual"], np.nan))
        given["statistics"] = ctx.empty(
            (3, len(want), want.shape[-1]), np.promote_types("f", residual.dtype)
        )
        with ctx.lock:
            executable = ctx.build(job, lambda *_, one=candidate: [one.plan()])
            executable.run({name: (one.base_data, 0) for name, one in given.items()}, {})
        got = given[target].get()
        np.testing.assert_array_equal(np.isnan(got), np.isnan(arrays["residual"]), candidate.label)
        got = np.moveaxis(got, 1, -1) if gap[target] is None else got[..., : want.shape[-1]]
        for image, wanted in zip(got, want):
            assert_close(image, wanted)
        if job.grouping:
            cells = got.astype("d").reshape(len(got), -1, got.shape[-1])
            mean, rest, scale = given["statistics"].get().astype("d")
            assert (abs(mean + rest - cells.mean(1)) * scale < 1e-4).all(), candidate.label
            np.testing.assert_allclose(scale, (cells.var(1) + 1e-5) ** -0.5, rtol=1e-4)


def job_of(kind, *sizes, **options):
    return make_job(kind, 2, *sizes, layout="channels_last", algorithm="auto", bias=True, **options)


@pytest.mark.oclgrind
@pytest.mark.parametrize("labels", ["winograd", "direct/vector filters"])
def test_tiny(native, labels):
    check_candidates(native, job_of("forward", 3, 21, [6, 5], [3, 3], padding=1), (2, 3), labels)


def test_each_phase_of_a_lone_channel_notes_its_moments(native):
    job = job_of("grad_input", 1, 8, [320], [32], stride=16, padding=8)
    check_candidates(native, replace(job, algorithm="winograd"), (0, 0))


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [(0, 0), (4, 8), (3, 5), (None, 0), (1, None)])
@pytest.mark.parametrize(
    "job",
    [
        job_of("forward", 20, 37, [9, 11, 14], [3, 3, 3], padding=1),
        job_of("forward", 36, 16, [33, 50], [3, 3], padding=1, padding_mode="reflect", dtype="e"),
        job_of("forward", 24, 7, [19, 20, 23], [3, 3, 3], padding=1),
        job_of("forward", 1, 8, [21, 40], [5, 5], stride=2, padding=2),
        job_of("forward", 20, 37, [13, 22], [3, 3], stride=2, padding=1),
        job_of("forward", 200, 90, [2, 3], [1, 1]),
        job_of("forward", 12, 1, [19, 37], [1, 1]),
        job_of("forward", 12, 18, [45], [3], groups=3, dilation=2, dtype="d"),
        job_of("forward", 40, 40, [13, 22], [3, 3], groups=40, padding=1),
        job_of("forward", 700, 8, [4, 3], [3, 3], padding=1),
        job_of("grad_input", 16, 24, [10, 13, 18], [2, 2, 2], stride=2),
        job_of("grad_input", 4, 8, [17, 35], [3, 3], stride=2, padding=1),
        job_of("grad_input", 32, 20, [9, 10, 13], [3, 3, 3], stride=2, padding=1),
        job_of("grad_input", 6, 8, [17, 35], [1, 1], stride=2),
    ],
    ids=lambda job: f"{job.kind}-{job.problem.channels}-{job.problem.filters}",
)
def test_each_kernel(ctx, job, gaps):
    if job.kind == "grad_input" and gaps[1] is None:
        pytest.skip("a transposed convolution writes channels last")
    check_candidates(ctx, job, gaps)
