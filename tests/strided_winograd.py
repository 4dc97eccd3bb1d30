"""What the tests of Winograd's method on strided layers share between the schedules."""

from dataclasses import replace

import numpy as np
from candidates import check_candidate, make_job, noise, run
from helpers import assert_close, assert_local
from strategies import realistic

from clconv.core.epilogue import IDENTITY
from clconv.core.layout import LAYOUTS
from clconv.core.window import PADDING_MODES
from clconv.families.conv.correlation import correlation
from clconv.families.conv.job import PASSES
from clconv.families.conv.reference import conv_pass
from clconv.families.registry import ranked, refusal

#: Taps and options that all split into windows of 2 x 2, and so share their builds.
SHARED = [
    ((3, 3), {"stride": 2, "padding": 1}),
    ((3, 3), {"stride": 2, "flip": True, "groups": 2}),
    ((4, 4), {"stride": 2, "padding": 2}),
    ((2, 5), {"stride": (1, 3), "padding": ((0, 3), (4, 1))}),
    ((3, 3), {"stride": 2, "dilation": 3, "padding": 2, "groups": 3}),
    ((2, 3), {"stride": (2, 4), "dilation": 2, "padding": 1, "flip": True}),
]


def check_local(ctx, job, candidate, arrays):
    source = PASSES[job.kind][0]
    ones = {source: abs(arrays[source]), "w": np.ones_like(arrays["w"])}
    scale = abs(arrays["w"]).max() * conv_pass(job, ones)
    assert_local(run(ctx, job, candidate, **arrays), conv_pass(job, arrays), scale)


def check_unread_cells(ctx, job, candidate, rng):
    """Of the weight gradient, which has no guard."""
    arrays = noise(job, rng)
    adjoint = replace(job, kind="grad_input", epilogue=IDENTITY)
    ones = {name: np.ones(one.shape) for name, one in adjoint.inputs.items()}
    want = conv_pass(job, arrays)
    arrays["x"][conv_pass(adjoint, ones) == 0] = np.nan
    assert_close(run(ctx, job, candidate, **arrays), want)


def random_job(rng, kind, device):
    while True:
        rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 2, 3]))
        taps, stride, dilation = (rng.integers(1, most + 1, rank) for most in (10 - 2 * rank, 4, 3))
        size = (taps - 1) * dilation + rng.integers(1, 36 // rank, rank)
        channels, filters = (groups * int(n) for n in rng.choice([1, 2, 3, 4, 8, 17], 2))
        options = {
            "stride": stride,
            "dilation": dilation,
            "padding": rng.integers(0, 5, (rank, 2)) * rng.integers(0, 2),
            "groups": groups,
            "flip": rng.random() < 0.5,
            "padding_mode": rng.choice(("zeros",) * 2 + PADDING_MODES),
            "layout": rng.choice(list(LAYOUTS)),
            "dtype": rng.choice(["float16", "bfloat16", "float32", "float32", "float64"]),
            "algorithm": "winograd",
        }
        shape = (int(rng.choice([1, 2, 4])), channels, filters, size.tolist(), taps.tolist())
        job = make_job(kind, *shape, **options)
        if max(stride) > 1 and not refusal(job, device) and not correlation(job).is_empty:
            return job


def check_random_job(ctx, device, kind, rng, seed):
    """Any one of its candidates, on noise and on data that tries the guard."""
    job = random_job(rng, kind, device)
    found = ranked(job, device)
    candidate = found[rng.integers(len(found))]
    check_candidate(ctx, job, candidate)
    if job.kind == "grad_weight":
        check_unread_cells(ctx, job, candidate, rng)
        return
    arrays, source = noise(job, rng), PASSES[job.kind][0]
    for data in ("mask", "masked fill", "sparse NaN", "infinity", "decay"):
        given = {**arrays, source: realistic(arrays[source], data, seed)}
        check_local(ctx, job, candidate, given)
