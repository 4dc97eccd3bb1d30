"""Convolution by the FFT: every pass, every radix, and blocks small enough to need many rounds."""

from dataclasses import replace
from math import prod

import numpy as np
import pytest
from candidates import check_candidate, make_job
from helpers import assert_close, quick

import clconv
from clconv import reference
from clconv.core.device import KNOWN_DEVICES
from clconv.core.window import PADDING_MODES
from clconv.families.conv.fft import blocks, solver
from clconv.families.conv.fft.stages import RADICES, radices

KINDS = ("forward", "grad_input", "grad_weight")


def planned(job, device):
    return blocks.best_blocks(solver._problem(job), device)


def check(ctx, kind, *sizes, **options):
    extras = {"accumulate": True} if kind == "grad_weight" else {"bias": True, "relu": True}
    for epilogue in ({}, extras):
        job = make_job(kind, *sizes, algorithm="fft", **epilogue, **options)
        check_candidate(ctx, job, next(solver.candidates(job, ctx.device)))
    return planned(job, ctx.device)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((1, 1, 1, (9, 20, 37), (4, 5, 6)), {"padding": [(3, 1), (0, 4), (5, 5)], "flip": True}),
        ((2, 4, 6, (21, 19), (3, 7)), {"groups": 2, "dilation": (3, 2), "layout": "channels_last"}),
        ((3, 2, 3, (700,), (90,)), {"padding": [(120, 7)], "layout": "batch_last"}),
        ((1, 3, 3, (7, 5, 18), (3, 1, 4)), {"groups": 3, "padding": 2}),
        ((1, 2, 1, (12, 30), (5, 1)), {}),
        ((2, 2, 2, (3, 4), (1, 1)), {}),
    ],
)
def test_options(ctx, kind, sizes, options):
    check(ctx, kind, *sizes, **options)


@pytest.mark.parametrize("mode", PADDING_MODES)
def test_padding_modes(ctx, rng, mode):
    x, w = (rng.standard_normal(shape, "f") for shape in ((1, 2, 13, 40), (3, 2, 9, 12)))
    options = {"padding": [(8, 2), (11, 11)], "padding_mode": mode}
    dy = reference.conv(x, w, **options).astype("f")
    for name, arguments in (
        ("conv", (x, w)),
        ("conv_grad_input", (dy, w, x.shape)),
        ("conv_grad_weight", (x, dy, w.shape)),
    ):
        got = getattr(clconv, name)(*arguments, **options, algorithm="fft", context=ctx)
        assert_close(got, getattr(reference, name)(*arguments, **options))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "taps"), [((30, 50, 150), (2, 3, 2)), ((90_000,), (20,))])
def test_many_rounds_of_blocks(ctx, monkeypatch, kind, size, taps):
    monkeypatch.setitem(blocks.ROUND_BYTES, ctx.device.schedule, 2**17)
    chosen = check(ctx, kind, 2, 1, 1, size, taps, padding=1)
    assert 2 * prod(chosen.counts) > 2 * chosen.per_round


def test_every_radix_on_every_axis(ctx):
    seen = [set(), set(), set()]
    for size in (
        (30, 12, 32),
        (96, 20, 48),
        (40, 8, 80),
        (16, 16, 128),
        (64, 32, 64),
        (60, 60, 60),
    ):
        # The window spans the image, with few taps for the reference to sum.
        dilation = [n // 2 - 1 for n in size]
        chosen = check(ctx, "forward", 1, 1, 1, size, (3, 3, 3), dilation=dilation)
        for own, points in zip(seen, chosen.points):
            own.update(radices(points))
    assert all(own >= {3, 5} for own in seen)
    assert set.union(*seen) == set(RADICES)


@pytest.mark.parametrize("dtype", quick(["float16", "bfloat16", "float64"], "float64"))
@pytest.mark.parametrize("kind", KINDS)
def test_types(ctx, kind, dtype):
    check(ctx, kind, 2, 2, 3, (11, 14, 35), (5, 4, 7), padding=2, dtype=dtype)
    check(ctx, kind, 1, 1, 1, (3000,), (200,), dtype=dtype)


def test_float32_errs_by_under_two_millionths(ctx, rng):
    x, w = (rng.standard_normal((1, 1, *shape), "f") for shape in ((150, 171), (31, 33)))
    got, want = clconv.conv(x, w, algorithm="fft", context=ctx), reference.conv(x, w)
    assert abs(got - want).max() < 2e-6 * abs(want).max()


def test_a_long_sum_of_blocks_errs_little(ctx):
    x, dy = (np.full((20_000, 1, n), 0.7, "f") for n in (16, 12))
    dw = clconv.conv_grad_weight(x, dy, (1, 1, 5), algorithm="fft", context=ctx)
    np.testing.assert_allclose(dw, dy.size * float(x.flat[0]) ** 2, 3e-6)


@pytest.mark.parametrize("is_asked", [True, False])
def test_spectra_far_larger_than_the_operands_keep_to_the_memory(rng, is_asked):
    context = clconv.init(max_memory=2**23 if is_asked else None)
    if not is_asked:
        context.device = replace(context.device, memory=2**23, max_buffer=2**23)
    x, w = (rng.standard_normal(shape, "f") for shape in ((1, 8, 16, 16), (8, 8, 3, 3)))
    options = {"dilation": 100, "padding": 100}
    with clconv.profile() as runs:
        y = clconv.conv(x, w, **options, algorithm="fft", context=context)
    assert len(runs) > 1
    assert_close(y, reference.conv(x, w, **options))


def test_a_memory_map_streams(rng, tmp_path):
    x = np.memmap(tmp_path / "x", "f", "w+", shape=(1, 1, 90, 70, 110))
    x[...], w = rng.standard_normal(x.shape), rng.standard_normal((1, 1, 5, 6, 7), "f")
    with clconv.profile() as runs:
        y = clconv.conv(x, w, padding=3, algorithm="fft", context=clconv.init(max_memory=2**21))
    assert len(runs) > 2
    assert_close(y, clconv.conv(x, w, padding=3, algorithm="direct"))


def test_a_layer_transforms_its_filters_once(ctx, rng):
    x, w = (rng.standard_normal((1, 1, n, n), "f") for n in (50, 9))
    layer = clconv.Convolution(w, algorithm="fft", context=ctx)
    counts = []
    for _ in range(2):
        with clconv.profile() as runs:
            assert_close(layer(x), reference.conv(x, w))
        counts.append(sum(len(run.kernels) for run in runs))
    assert counts[0] == counts[1] + 2


@pytest.mark.parametrize("device", ["avx2", "h100"])
@pytest.mark.parametrize("kind", KINDS)
def test_scratch_does_not_grow_with_the_volume(kind, device):
    def scratch(depth):
        job = make_job(kind, 1, 1, 1, (depth, 500, 500), (31, 15, 15), algorithm="fft")
        return sum(next(solver.candidates(job, KNOWN_DEVICES[device])).plan().workspace)

    assert scratch(5000) <= 1.5 * scratch(500) < 500**3 * 4 * 1.5


def test_auto_never_takes_it(native):
    with clconv.profile() as runs:
        clconv.conv(np.ones((1, 1, 90, 90), "f"), np.ones((1, 1, 41, 41), "f"))
    assert not any("fft" in run.plan for run in runs)


def test_a_stride_is_refused():
    with pytest.raises(ValueError, match=r"stride is \(2,\), and must be one"):
        clconv.conv(np.ones((1, 1, 9), "f"), np.ones((1, 1, 3), "f"), stride=2, algorithm="fft")


@pytest.mark.oclgrind
@pytest.mark.parametrize(("size", "taps"), [((3, 5, 6), (2, 2, 3)), ((40,), (7,))])
def test_the_templates(ctx, size, taps):
    check(ctx, "forward", 1, 1, 1, size, taps, padding=1)
    check(ctx, "grad_weight", 1, 1, 1, size, taps)
