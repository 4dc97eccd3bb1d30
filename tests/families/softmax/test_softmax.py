from itertools import product

import numpy as np
import pytest
from helpers import TOLERANCE
from hypothesis import given
from hypothesis import strategies as st
from strided_jobs import LAYOUTS, Placed, run, with_wide_indices

import clconv
from clconv.core.elements import float_limits
from clconv.families.softmax.job import SoftmaxJob
from clconv.families.softmax.reference import softmax

IMAGES = [("last", "slice"), ("slice", "planar"), ("planar", "planar")]


def check(ctx, x, layouts=("planar", "planar"), logarithm=False, axis=1, start=3):
    source, target = Placed.of(x, layouts[0]), Placed(x.shape, x.dtype, layouts[1], start)
    job = SoftmaxJob(x.shape, axis, source.pitches, target.pitches, x.dtype, logarithm)
    got = run(ctx, job, target, source=source)
    tolerance = TOLERANCE[x.dtype.name]
    least = tolerance if logarithm else float(float_limits(x.dtype).tiny)
    np.testing.assert_allclose(got, softmax(x, axis, logarithm), rtol=tolerance, atol=least)
    return got


def test_the_reference():
    x = np.log([[1.0, 3.0], [2.0, 2.0]]) + 1000
    np.testing.assert_allclose(softmax(x, 1), [[0.25, 0.75], [0.5, 0.5]])
    np.testing.assert_allclose(softmax(x, 0, True), np.log([[1 / 3, 0.6], [2 / 3, 0.4]]))


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("shape", "layout"),
    [((3, 37), "planar"), ((1, 3, 19), "last"), ((1, 5, 19), "last"), ((1, 2, 19), "planar")],
)
def test_tiny_lines(ctx, rng, shape, layout):
    check(ctx, rng.standard_normal(shape, "float32"), (layout, layout))


@pytest.mark.parametrize("channels", [1, 3, 15, 16, 17, 120])
@pytest.mark.parametrize("layouts", IMAGES)
def test_channels(ctx, rng, channels, layouts):
    check(ctx, 5 * rng.standard_normal((2, channels, 3, 7, 19), "float32"), layouts)


@pytest.mark.parametrize("length", [64, 197, 2047, 2048, 2049, 4096, 8192, 8193])
def test_rows(ctx, rng, length):
    check(ctx, 5 * rng.standard_normal((11, length), "float32"))


@pytest.mark.parametrize("logarithm", [False, True])
@pytest.mark.parametrize("shape", [(18, 41), (1, 5, 18)])
def test_large_and_infinite_cells(ctx, rng, shape, logarithm):
    x = rng.standard_normal(shape, "float32")
    lines = np.moveaxis(x, 1, -1).reshape(18, -1)
    assert np.shares_memory(x, lines)
    lines[0] += 1e4
    lines[1] -= 1e30
    lines[2] *= 1e30
    lines[3, 1:] = lines[4, :-1] = lines[5] = -np.inf
    lines[6, 0], lines[7, -1], lines[8, 2] = np.nan, np.nan, np.inf
    got = check(ctx, x, logarithm=logarithm)
    assert np.isnan(got).sum() == 4 * shape[1]


def test_a_long_sum_does_not_drift_and_repeats_to_the_bit(ctx):
    x = np.full((1, 2**22 + 1), -1, "float32")
    x[0, 7] = 0
    assert check(ctx, x).tobytes() == check(ctx, x).tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("logarithm", [False, True])
@pytest.mark.parametrize("channels", [3, 21, 600])
@pytest.mark.parametrize("layouts", IMAGES)
def test_other_types(ctx, rng, dtype, logarithm, channels, layouts):
    check(ctx, rng.standard_normal((2, channels, 3, 19)).astype(dtype), layouts, logarithm)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("like", "dtype"), [("avx2", "float32"), ("neon", "float32"), ("neon", "float64")]
)
def test_narrower_vectors(rng, like, dtype):
    ctx = clconv.init(like=like)
    for channels, layouts in product((2, 3, 7, 9), IMAGES[:2]):
        check(ctx, rng.standard_normal((2, channels, 3, 7), dtype), layouts)


@pytest.mark.slow
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("layouts", IMAGES)
def test_a_target_that_is_too_large_for_the_cache(native, rng, layouts, start):
    check(native, rng.standard_normal((1, 16, 2**18), "float32"), layouts, start=start)


@pytest.mark.slow
@given(st.lists(st.sampled_from([1, 2, 5, 16, 19]), min_size=1, max_size=4), st.data())
def test_any_axis_in_any_layout(ctx, shape, data):
    layouts = [data.draw(st.sampled_from(LAYOUTS)) for _ in range(2)]
    x = np.random.default_rng(0).standard_normal(shape, "float32")
    check(ctx, x, layouts, axis=data.draw(st.integers(0, len(shape) - 1)))


@pytest.mark.slow
def test_many_axes_and_64_bit_indices(ctx, rng):
    x = rng.standard_normal((1, 3, 2, 3, 2, 3, 17), "float32")
    source = Placed.of(x.T, "planar")
    source.view = source.view.T
    target = Placed(x.shape, x.dtype, "planar")
    job = SoftmaxJob(x.shape, 3, source.pitches, target.pitches, x.dtype)
    got = run(ctx, job, target, with_wide_indices, source=source)
    np.testing.assert_allclose(got, softmax(x, 3), rtol=2e-5)


def test_a_source_that_repeats_its_cells(ctx, rng):
    source = Placed.of(rng.standard_normal((1, 40), "float32"), "planar")
    target = Placed((5, 40), "float32", "planar")
    job = SoftmaxJob((5, 40), 1, (0, 1), target.pitches, source.view.dtype)
    want = np.repeat(softmax(source.view, 1), 5, 0)
    np.testing.assert_allclose(run(ctx, job, target, source=source), want, rtol=2e-5)
