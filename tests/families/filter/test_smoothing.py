"""Smoothing keeps flat regions exactly, and is SciPy's elsewhere, in both schedules."""

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import REAL_DATA, realistic

import clconv
from clconv import ndimage

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
DISC = np.hypot(*np.ogrid[-2:3, -2:3]) <= 2
#: Each reaches at most seven cells.
FILTERS = [
    ("gaussian_filter", 1.7),
    ("uniform_filter", 6),
    ("uniform_filter", 7),
    ("correlate", DISC / DISC.sum()),
    ("convolve", np.ones((7, 9)) / 63),
    ("correlate1d", np.array([-3, 12, 17, 12, -3]) / 35),
]
LEVELS = {
    "float32": [1, 255, 0.1, -3e38, np.inf, 1e-30],
    "int64": [1, -7, 2**53 + 1, 2**63 - 1, -(2**63)],
    "uint8": [1, 7, 255],
    "float64": [1, 0.1, 1e308],
    "float16": [0.1, 65504],
    "bfloat16": [0.1, 3e38, -1e-30],
    "uint64": [3, 2**64 - 1],
    "int32": [1, 2**31 - 1, -(2**30) - 1],
    "uint32": [2**32 - 1],
    "int16": [-1000, -(2**15)],
    "uint16": [65535],
    "int8": [-128],
    "bool": [True],
}


@pytest.mark.parametrize(
    "dtype", [pytest.param(one, marks=[pytest.mark.slow] * (i > 2)) for i, one in enumerate(LEVELS)]
)
def test_a_flat_region_keeps_its_value(ctx, rng, dtype):
    for level in LEVELS[dtype]:
        image = rng.integers(0, 2, (40, 45)).astype(dtype)
        image[:25, 9:] = level
        for name, argument in FILTERS:
            got = getattr(ndimage, name)(image, argument, context=ctx)
            np.testing.assert_array_equal(got[:18, 16:], image[:18, 16:], f"{name} of {level}")


def test_a_flat_image_keeps_its_value_in_another_type_and_beside_cval(ctx):
    image = np.full((9, 30), 255, np.float32)
    assert (ndimage.gaussian_filter(image, 2, output="uint8", context=ctx) == 255).all()
    assert (
        ndimage.uniform_filter(image, 3001, mode="constant", cval=255, context=ctx) == 255
    ).all()


def test_whole_means_of_integers_are_not_truncated_away(ctx):
    ramp = np.arange(3000)
    np.testing.assert_array_equal(ndimage.uniform_filter(ramp, 7, context=ctx)[3:-3], ramp[3:-3])


@pytest.mark.parametrize("start", [17 * 10**14, -17 * 10**14])
def test_means_of_timestamps_are_not_biased(ctx, start):
    ramp = start + 1000 * np.arange(3000)
    for got in (
        ndimage.uniform_filter(ramp, 7, context=ctx),
        ndimage.correlate1d(ramp, [0.25, 0.5, 0.25], context=ctx),
        2 * ndimage.correlate1d(ramp, [0.125, 0.25, 0.125], context=ctx),
    ):
        assert abs(got - ramp)[3:-3].max() <= 1


@settings(max_examples=60)
@given(st.data(), st.sampled_from(REAL_DATA))
def test_real_data_in_any_shape(ctx, data, kind):
    shape = data.draw(st.lists(st.sampled_from([1, 3, 17, 70]), min_size=1, max_size=3))
    image = realistic(np.random.default_rng(0).standard_normal(shape, "f"), kind, 0)
    sigma = [data.draw(st.sampled_from([0, 0.7, 3])) for _ in shape]
    options = {"mode": [data.draw(st.sampled_from(MODES)) for _ in shape], "cval": 2.5}
    want = scipy.ndimage.gaussian_filter(image.astype(float), sigma, **options)
    scale = scipy.ndimage.gaussian_filter(abs(image).astype(float), sigma, **options)
    got, is_finite = (
        ndimage.gaussian_filter(image, sigma, **options, context=ctx),
        np.isfinite(want),
    )
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite])
    assert (abs(got[is_finite] - want[is_finite]) <= 2e-6 * scale[is_finite]).all()


@pytest.mark.parametrize(("sigma", "launches"), [(0.5, {1}), (9, {2, 3})])
def test_many_boxes_and_launches(rng, sigma, launches):
    image = rng.integers(0, 2**60, (90, 101, 150))
    with clconv.profile() as runs:
        got = ndimage.gaussian_filter(image, sigma, context=clconv.init(like="avx2"))
    assert len(runs[0].kernels) in launches
    np.testing.assert_allclose(got, scipy.ndimage.gaussian_filter(image, sigma), 1e-13)


@pytest.mark.oclgrind
def test_a_tiny_image(ctx, rng):
    image = rng.integers(0, 4000, (5, 21, 2)).astype("int16")
    options = {"mode": ["constant", "mirror", "wrap"], "output": "float32"}
    got = ndimage.uniform_filter(image, (2, 3, 1), **options, context=ctx)
    np.testing.assert_allclose(got, scipy.ndimage.uniform_filter(image, (2, 3, 1), **options), 1e-6)
