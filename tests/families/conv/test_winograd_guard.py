"""Each of Winograd's results depends on its own window only, whatever the data."""

from dataclasses import replace

import numpy as np
import pytest
from candidates import make_job
from helpers import LEAK, assert_local, quick
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import REAL_DATA, problems, realistic

import clconv
from clconv import reference
from clconv.core.device import described
from clconv.families.conv.job import PASSES
from clconv.families.conv.reference import conv_pass
from clconv.families.registry import ranked
from clconv.ops.execute import execute

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")


def spike():
    x = np.zeros((1, 16, 16, 16, 16), np.float32)
    x[0, 3, 7, 8, 9] = 1000
    return x, np.full((16, 16, 3, 3, 3), 0.1, np.float32)


@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_a_window_of_zeros_gives_exactly_the_bias(ctx, name):
    bias = np.linspace(-1, 1, 16, dtype=np.float32)
    options = {"padding": 1, "algorithm": "winograd", "context": ctx}
    y = getattr(clconv, name)(*spike(), bias, **options) - bias[:, None, None, None]
    assert np.count_nonzero(y) == 16 * 27
    np.testing.assert_allclose(y[0, :, 6:9, 7:10, 8:11], 100, rtol=1e-5)


def test_a_causal_layer_does_not_see_its_future(ctx, rng):
    x, w = (rng.standard_normal(shape, np.float32) for shape in ((1, 16, 200), (16, 16, 3)))
    x[..., 103:] = np.nan
    y = clconv.conv(x, w, padding=[(2, 0)], algorithm="winograd", context=ctx)
    assert np.isfinite(y[..., :103]).all() and np.isnan(y[..., 103:]).all()


@pytest.mark.parametrize("ctx", quick(["native", "gpu_like"], "native"), indirect=True)
@settings(max_examples=30)
@given(problems(stride=1, taps=(3,)), st.sampled_from(REAL_DATA), st.integers(0, 99))
def test_any_problem_on_real_data(ctx, p, kind, seed):
    options = {**p.options, "algorithm": "winograd", "context": ctx}
    for name, image, *rest in (("conv", p.x), ("conv_grad_input", p.dy, p.x.shape)):
        image, exact = realistic(image, kind, seed), getattr(reference, name)
        scale = abs(p.w).max() * exact(abs(image), np.ones_like(p.w), *rest, **p.options)
        got = getattr(clconv, name)(image, p.w, *rest, **options)
        assert_local(got, exact(image, p.w, *rest, **p.options), scale)


def check_every_tile(ctx, job, data, most=None):
    source, rng = PASSES[job.kind][0], np.random.default_rng(1)
    arrays = {
        name: rng.standard_normal(one.shape).astype(one.dtype) for name, one in job.inputs.items()
    }
    for kind in data:
        given = {**arrays, source: realistic(arrays[source], kind, 0)}
        ones = {source: abs(given[source]), "w": np.ones_like(arrays["w"])}
        want, scale = conv_pass(job, given), abs(arrays["w"]).max() * conv_pass(job, ones)
        for candidate in ranked(job, ctx.device)[:most]:
            (got,) = execute(job, given, None, ctx, planner=lambda *_, c=candidate: [c.plan()])
            assert_local(got, want, scale)


def test_many_blocks_of_filters_and_chunks_of_channels(native):
    job = make_job("forward", 1, 150, 70, (9, 10, 23), (3, 3, 3), padding=1, algorithm="winograd")
    check_every_tile(native, job, ["sparse NaN", "decay"])


def test_a_device_that_fits_no_product():
    job = make_job("forward", 2, 6, 4, (9, 11), (3, 3), groups=2, algorithm="winograd")
    context = clconv.init(like=replace(described("h100"), max_items=1))
    check_every_tile(context, job, ["masked fill", "sparse NaN"], most=1)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", LEAK)
@pytest.mark.parametrize("kind", ["forward", "grad_input"])
@pytest.mark.parametrize(
    ("size", "taps", "dilation"),
    [
        ((19, 20, 21), (3, 3, 3), 1),
        ((70, 75), (5, 5), 2),
        ((2500,), (7,), 1),
        ((70, 75), (2, 4), 1),
    ],
)
def test_every_tile_and_type(ctx, dtype, kind, size, taps, dilation):
    options = {"dtype": dtype, "dilation": dilation, "padding": 2, "algorithm": "winograd"}
    check_every_tile(ctx, make_job(kind, 2, 20, 36, size, taps, **options), REAL_DATA)


@pytest.mark.oclgrind
def test_a_tiny_guarded_layer(ctx):
    job = make_job("forward", 1, 3, 2, (6, 11), (3, 3), padding=1, algorithm="winograd")
    check_every_tile(ctx, job, ["masked fill"], most=1)
