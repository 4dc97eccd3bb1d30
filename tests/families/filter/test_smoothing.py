"""Smoothing keeps flat regions exactly, and is SciPy's elsewhere, in both schedules."""

import numpy as np
import pytest
import scipy.ndimage
from filter_checks import MODES
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import REAL_DATA, realistic

import clconv
from clconv import ndimage

DISC = np.hypot(*np.ogrid[-2:3, -2:3]) <= 2
#: Each reaches at most seven cells.
FILTERS = [
    ("gaussian_filter", 1.7),
    ("uniform_filter", 6),
    ("uniform_filter", 7),
    ("uniform_filter", 15),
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


@pytest.mark.parametrize(
    ("name", "size"), [("gaussian_filter", 2), ("gaussian_filter", 9), ("uniform_filter", 70)]
)
def test_every_level_is_kept_and_its_neighbours_are_not(ctx, rng, name, size):
    levels = rng.integers(0, 0x7F800000, 3000).astype("uint32").view("float32")
    image = np.broadcast_to(levels[:, None], (3000, 30)).copy()
    run = getattr(ndimage, name)
    np.testing.assert_array_equal(run(image, size, axes=1, context=ctx), image)
    wide = np.broadcast_to(rng.integers(0, 0x7FF << 52, (3000, 1)).view("float64"), image.shape)
    np.testing.assert_array_equal(run(wide, size, axes=1, context=ctx), wide)
    np.testing.assert_array_equal(run(image.T.copy(), size, axes=0, context=ctx), image.T)
    rippled = (1e6 + rng.integers(-8, 9, 2000) / 16).astype("float32")
    assert (run(rippled, size, context=ctx) - 1e6).std() < 0.7 * (rippled - 1e6).std()


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_every_small_integer_is_kept(ctx, dtype):
    levels = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    image = np.broadcast_to(levels[:, None, None], (len(levels), 2, 3))
    for name, size in (("gaussian_filter", 2), ("uniform_filter", 7), ("uniform_filter", 51)):
        got = getattr(ndimage, name)(image, size, axes=(1, 2), context=ctx)
        np.testing.assert_array_equal(got, image)


@pytest.mark.parametrize("axis", range(3))
def test_a_flat_run_no_longer_than_the_window_keeps_its_centre(ctx, rng, axis):
    """Runs of nine start on each of a register tile's lines in turn."""
    shape = [20, 20, 60]
    shape[axis] = 8
    levels = rng.standard_normal(shape, "float32")
    got = ndimage.gaussian_filter1d(levels.repeat(9, axis), 1, axis, context=ctx)
    np.testing.assert_array_equal(got.take(range(4, 72, 9), axis), levels)


def test_what_is_nearly_flat_is_still_smoothed(ctx, rng):
    stamps = 17 * 10**14 + rng.integers(0, 7, 3000)
    got, want = (
        ndimage.gaussian_filter(stamps, 2, context=ctx),
        scipy.ndimage.gaussian_filter(stamps, 2),
    )
    assert abs(got - want).max() <= 1
    line = np.array([0, 0, np.finfo("float32").max, np.inf], "float32")
    assert np.isinf(ndimage.uniform_filter1d(line, 3, context=ctx)[2:]).all()


def test_weights_at_the_ends_of_the_range(ctx):
    assert not ndimage.correlate1d(np.zeros(9, "float32"), [1e20, -1e20, 1], context=ctx).any()
    line = np.array([1, np.inf, 1, 1], "float32")
    assert np.isinf(ndimage.correlate1d(line, [1e-50, 1, 1e-50], context=ctx)[:3]).all()


def test_a_long_box_keeps_a_nan_and_a_huge_cell_to_their_windows(ctx):
    image = np.ones((90, 500), "float32")
    image[20, 30], image[70, 450] = np.nan, 1e30
    for size in ((21, 1), (1, 400), (17, 33)):
        got, reached = ndimage.uniform_filter(image, size, context=ctx), image != 1
        np.testing.assert_array_equal(got != 1, scipy.ndimage.maximum_filter(reached, size))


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


@pytest.mark.parametrize(("sigma", "launches"), [(0.5, {2}), (9, {3, 4})])
def test_many_tiles_and_launches(rng, sigma, launches):
    """The last launch makes 64-bit integers of the means."""
    image = rng.integers(0, 2**60, (90, 101, 150))
    with clconv.profile() as runs:
        got = ndimage.gaussian_filter(image, sigma, context=clconv.init(like="avx2"))
    assert len(runs[0].kernels) in launches
    np.testing.assert_allclose(got, scipy.ndimage.gaussian_filter(image, sigma), 1e-13)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_wide_means_are_cast_once_however_the_weights_round(rng, dtype):
    """The weights of some of these sum to just over one."""
    image, context = rng.integers(0, 1000, (9, 10, 11), dtype), clconv.init(like="avx2")
    for sigma in np.arange(0.5, 2, 0.1):
        means = scipy.ndimage.gaussian_filter(image, sigma, output=float)
        got = ndimage.gaussian_filter(image, sigma, context=context)
        np.testing.assert_array_equal(got, means.astype(dtype), strict=True)
