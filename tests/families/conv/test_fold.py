"""The input gradient under padding that repeats cells: the whole fold, the border, and wrapping."""

from dataclasses import replace

import numpy as np
import pytest
from candidates import check_candidate, make_job
from helpers import assert_close, quick_rows

from clconv.core.device import described
from clconv.core.epilogue import Epilogue
from clconv.core.layout import LAYOUTS, Embedding
from clconv.families.conv.correlation import needs_fold
from clconv.families.conv.direct import plain
from clconv.families.conv.fold.border import borders, zero_padded
from clconv.families.conv.reference import conv_pass
from clconv.families.registry import ranked
from clconv.ops.execute import execute

MODES = ("reflect", "replicate", "circular", "symmetric")


def check_fold(ctx, job):
    check_candidate(ctx, job, *plain.candidates(job, ctx.device))


def check_border(ctx, job):
    (zeros,) = plain.candidates(zero_padded(job), ctx.device)
    for border in borders(job, ctx.device):
        check_candidate(ctx, job, border.after(zeros))


def random_job(rng, dtype="float32", algorithm="direct"):
    rank = rng.integers(1, 4)
    size = rng.integers(1, (0, 70, 24, 9)[rank], rank).tolist()
    taps, dilation = (rng.integers(1, most, rank) for most in (5, 3))
    pads = rng.integers(0, rng.choice([3, 12]), (rank, 2))
    pads[:, 1] += np.maximum((taps - 1) * dilation + 1 - pads.sum(1) - size, 0)
    stride = rng.integers(1, 4, rank) if rng.random() < 0.4 else np.ones(rank, int)
    groups, width, depth = [(1, 3, 2), (2, 1, 3), (3, 1, 1), (19, 1, 1), (1, 18, 5)][
        rng.integers(5)
    ]
    layout = str(rng.choice(list(LAYOUTS)))
    batch = int(rng.choice([1, 2, 17 if layout == "batch_last" and groups < 4 else 3]))
    return make_job(
        "grad_input", batch, groups * width, groups * depth, size, taps.tolist(), dtype=dtype,
        stride=stride.tolist(), dilation=dilation.tolist(), padding=pads.tolist(), groups=groups,
        flip=rng.random() < 0.5, padding_mode=str(rng.choice(MODES)), layout=layout,
        algorithm=algorithm,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("dtype", "count"),
    quick_rows(
        [("float32", 30), *((name, 200) for name in ("float16", "bfloat16", "float32", "float64"))],
        ("float32", 30),
    ),
)
def test_random_windows(ctx, rng, dtype, count):
    for _ in range(count):
        job = random_job(rng, dtype)
        check_fold(ctx, job)
        if ctx.device.schedule == "vector" and job.problem.dtype.itemsize > 2:
            check_border(ctx, job)


@pytest.mark.oclgrind
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_tiny(ctx, layout):
    options = {"groups": 17, "padding": 1, "padding_mode": "reflect", "layout": layout}
    job = make_job("grad_input", 1, 17, 17, (2, 3), (2, 2), **options)
    check_fold(ctx, job)
    if ctx.device.schedule == "vector":
        check_border(ctx, job)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_items_that_end_inside_a_row(native, layout):
    options = {"padding": 2, "padding_mode": "symmetric", "layout": layout}
    for size in ((16385,), (61, 67)):
        check_fold(native, make_job("grad_input", 2, 3, 1, size, (3,) * len(size), **options))


@pytest.mark.parametrize("algorithm", ["direct", "im2col", "winograd"])
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.slow
def test_every_candidate(ctx, algorithm, layout):
    for mode, groups in (("circular", 1), ("circular", 33), ("reflect", 1), ("replicate", 33)):
        options = {"padding": ((1, 1), (0, 2)), "padding_mode": mode, "groups": groups}
        job = make_job(
            "grad_input", 2, 33, 33, (21, 38), (3, 3), **options, layout=layout, algorithm=algorithm
        )
        for candidate in ranked(job, ctx.device):
            check_candidate(ctx, job, candidate)


def test_a_periodic_pass_needs_no_fold(ctx):
    options = {"padding": ((3, 1), (0, 1)), "dilation": (2, 1), "padding_mode": "circular"}
    job = make_job("grad_input", 2, 3, 2, (3, 6), (3, 2), **options)
    assert not needs_fold(job)
    check_fold(ctx, job)


def test_the_epilogue_follows_the_fold_into_some_channels_of_an_array(ctx, rng):
    options = {"padding": 2, "padding_mode": "reflect", "layout": "channels_last"}
    dense = make_job("grad_input", 2, 3, 2, (5, 6), (3, 3), **options)
    arrays = {name: rng.standard_normal(one.shape, "f") for name, one in dense.inputs.items()}
    sums, bias = conv_pass(dense, arrays), rng.standard_normal(3, "f")
    layout, epilogue = dense.problem.layout, Epilogue(True, "relu", beta=1.0)
    problem = replace(dense.problem, embeddings=(Embedding(layout, 4), Embedding(layout, 2)))
    job = replace(dense, problem=problem, epilogue=epilogue)
    whole = ctx.array(np.ones((2, 5, 6, 4), "f"))
    start = whole.reshape(-1)[: sums.size].reshape(sums.shape)
    plan = plain.plan(job, ctx.device)
    execute(job, {**arrays, "bias": bias}, start, ctx, planner=lambda *_: [plan])
    assert_close(np.asarray(whole)[..., :3], epilogue.reference(sums, bias, 1.0))
    assert (np.asarray(whole)[..., 3] == 1).all()


@pytest.mark.parametrize(
    ("change", "last"),
    [({}, "border"), ({"dtype": "float16"}, "rows"), ({"relu": True}, "cells")],
)
def test_only_an_unrounded_and_unfinished_result_is_added_to(change, last):
    options = {"groups": 64, "padding": 1, "padding_mode": "reflect", **change}
    job = make_job("grad_input", 4, 64, 64, (50, 50), (3, 3), **options)
    assert ranked(job, described("avx512"))[0].plan().steps[-1].template == f"conv/fold/{last}"


def test_pads_that_no_window_reads_cost_nothing():
    options = {"stride": 2, "padding": [(0, 1), (0, 1)], "padding_mode": "reflect"}
    job = make_job("grad_input", 2, 8, 8, (57, 57), (3, 3), **options)
    assert not any("fold" in one.template for one in ranked(job, described("avx2"))[0].plan().steps)
