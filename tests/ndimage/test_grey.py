"""Extremes, ranks and grey morphology equal SciPy's."""

from dataclasses import replace

import numpy as np
import pytest
from filter_checks import MODES, agree, ball, equal, image_of, images, modes, origins
from helpers import assert_equal, quick, transfers
from hypothesis import given, settings
from hypothesis import strategies as st

import clconv
from clconv import ndimage
from clconv.families.filter import reference

MORPHOLOGY = [
    "grey_erosion", "grey_dilation", "grey_opening", "grey_closing", "white_tophat", "black_tophat",
    "morphological_gradient", "morphological_laplace",
]  # fmt: skip
EXTREMES = ["minimum_filter", "maximum_filter", *MORPHOLOGY]


def window(data, axes):
    taps = [data.draw(st.integers(1, 5)) for _ in axes]
    footprint = np.random.default_rng(data.draw(st.integers(0, 99))).random(taps) < 0.6
    footprint.flat[-1] = True
    return {"footprint": footprint, "origin": origins(data, taps), "axes": sorted(axes)}


@settings(max_examples=80)
@given(images(), st.sampled_from(EXTREMES), st.data())
def test_boxes(case, name, data):
    image, axes = case
    size, mode = zip(*(data.draw(st.tuples(st.integers(1, 20), modes)) for _ in axes))
    equal(name, image, size, mode=mode, cval=7, origin=origins(data, size), axes=axes)


@settings(max_examples=80)
@given(images(), st.sampled_from(EXTREMES), modes, st.data())
def test_footprints(case, name, mode, data):
    equal(name, case[0], mode=mode, cval=7.5, **window(data, case[1]))


@pytest.mark.parametrize("dtype", quick(["f4", "u1", "f8", "i2", "i8"], "f4", "u1"))
@pytest.mark.parametrize("name", MORPHOLOGY)
def test_structures(ctx, name, dtype):
    """Bytes wrap around as SciPy's do."""
    structure = np.array([[3, -40, 0.5], [7, 0, 90]])
    options = {"structure": structure, "mode": "constant", "cval": 9, "context": ctx}
    check = agree if dtype[0] == "f" else equal
    check(name, image_of((9, 40), dtype), **options)
    check(name, image_of((9, 40), dtype), footprint=structure > 0.4, origin=(0, 1), **options)


@settings(max_examples=80)
@given(images(), modes, st.data())
def test_ranks(case, mode, data):
    image, axes = case
    # SciPy ignores the gaps in a footprint of one axis.
    image, options = image.reshape(*image.shape, 1), {"mode": mode, "cval": 7, **window(data, axes)}
    count = int(options["footprint"].sum())
    equal("rank_filter", image, data.draw(st.integers(-count, count - 1)), **options)
    equal("percentile_filter", image, data.draw(st.floats(-100, 100)), **options)
    equal("median_filter", image, **options)


@pytest.mark.parametrize("size", [(11, 11), (8, 16), (19, 21)])
def test_wide_ranks_of_bytes(ctx, size):
    """From 128 taps on, a byte cannot count them."""
    for rank in (1, 70, -2):
        equal("rank_filter", image_of((23, 70), "u1"), rank, size, context=ctx)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "bfloat16", "u4", "f4", "i8", "u8", "f8"])
def test_every_type_is_exact_over_its_whole_range(rng, dtype):
    nbytes = np.dtype(dtype).itemsize
    image = rng.integers(0, 2 if dtype == "?" else 256, (9, 40 * nbytes), "u1").view(dtype)
    with np.errstate(invalid="ignore"):
        image[image != image] = np.inf if "f" in dtype else 0
    wide = image.astype("f4") if dtype == "bfloat16" else image
    ranked = reference.folded(np.sort, wide, ball(1, 2)).astype(dtype)
    for name, rank in (("minimum_filter", 0), ("median_filter", 2), ("maximum_filter", 4)):
        assert_equal(getattr(ndimage, name)(image, footprint=ball(1, 2)), ranked[..., rank])


def test_a_nan_wins_an_extreme_and_ranks_last(ctx, rng):
    image = image_of((15, 40))
    image[rng.random(image.shape) < 0.1], image[7, 7] = np.nan, -np.nan
    for footprint in (np.ones((3, 3)), np.ones((13, 1)), ball(2, 2)):
        options = {"footprint": footprint, "context": ctx}
        for name, fold in (("minimum_filter", np.min), ("maximum_filter", np.max)):
            want = reference.folded(fold, image, footprint)
            assert_equal(getattr(ndimage, name)(image, **options), want)
        eroded = ndimage.grey_erosion(image, structure=np.ones(footprint.shape), **options)
        assert_equal(eroded, reference.folded(np.min, image, footprint) - 1)
        ranked = reference.folded(np.sort, image, footprint)
        for rank in (0, 4, -1):
            assert_equal(ndimage.rank_filter(image, rank, **options), ranked[..., rank])


@pytest.mark.parametrize("cval", [-1, 300, 2.5, -np.inf])
def test_a_cval_that_the_image_cannot_hold(cval):
    image, options = image_of((7, 9), "u1"), {"mode": "constant", "cval": cval}
    equal("maximum_filter", image, 3, **options)
    equal("minimum_filter", image, 3, output="f4", **options)


def test_cvals_and_structures_that_float32_would_round():
    constant = {"mode": "constant"}
    equal("maximum_filter", np.zeros(5, bool), 3, cval=-np.inf, **constant)
    equal("minimum_filter", np.ones(5, bool), 3, cval=np.inf, **constant)
    equal("maximum_filter", np.zeros(5, "u1"), 3, cval=2**24 + 1, output="i4", **constant)
    equal("maximum_filter", np.zeros(5, "i2"), 3, cval=199.9999999, **constant)
    equal("maximum_filter", np.zeros(5, "u8"), footprint=[1, 0, 1], cval=2.0**63, **constant)
    equal("grey_dilation", np.full(3, 60000, "u2"), structure=[0.999, 0, 0.999])
    equal("rank_filter", image_of((7, 5), "i2"), 0, (3, 2), axes=(1, 0), output="u1")


def test_small_integers_without_float64():
    image, options = (
        np.arange(-60, 60).reshape(8, 15) ** 3 % 101,
        {"context": clconv.init(like="arc-a770")},
    )
    equal("white_tophat", image, structure=np.eye(3), **options)
    equal("maximum_filter", image, 3, mode="constant", cval=0.5, **options)
    equal("black_tophat", image, 3, output=np.float32, **options)


def test_the_one_axis_forms_and_other_outputs():
    image = image_of((8, 9), "i2")
    equal("minimum_filter1d", image, 4, 0, None, "wrap", origin=1)
    equal("maximum_filter1d", image, 20, output="f4")
    equal("maximum_filter", image, 3, output="u1")
    equal("morphological_gradient", image, 3, output="f4")
    equal("white_tophat", image > 0, 3)
    with pytest.warns(UserWarning, match="ignoring size") as caught:
        ndimage.median_filter(image, 5, ball(1, 2))
    assert caught[0].filename == __file__


def test_a_chain_stays_on_the_device(ctx, monkeypatch):
    image = ctx.array(image_of((9, 30, 40)))
    moved = transfers(monkeypatch, ctx)
    result = ndimage.white_tophat(ndimage.median_filter(image, 2), 5)
    assert isinstance(result, clconv.GpuArray)
    assert moved == {"write": [], "read": []}


@pytest.mark.parametrize(
    ("first", "output"),
    [(np.cos(np.pi / 2), None), (3 - 4e-16, None), (0.1, "f8"), (2**24 + 1, "i4")],
)
def test_the_first_tap_of_a_structure_is_added_in_float64(first, output):
    image, options = image_of((30,), "u1") // 2 + 9, {"output": output, "mode": "nearest"}
    equal("grey_erosion", image, structure=[first, 0, 0], **options)
    equal("grey_dilation", image, structure=[0, 0, first], **options)


@pytest.mark.parametrize("cval", [0.1, 100.3, 101 - 1e-9])
def test_a_fractional_cval_needs_no_float64(native, monkeypatch, cval):
    monkeypatch.setattr(native, "device", replace(native.device, has_double=False))
    for dtype in ("u1", "f4"):
        image = image_of((9, 20), "u1").astype(dtype)
        equal("minimum_filter", image, 3, output="u1", mode="constant", cval=cval)


def test_an_infinite_cval_is_an_integer_types_end():
    got = ndimage.minimum_filter(np.full(4, 200, "i4"), 3, mode="constant", cval=-np.inf)
    assert got.tolist() == [-(2**31), 200, 200, -(2**31)]


@pytest.mark.parametrize("mode", MODES)
def test_in_blocks(native, monkeypatch, mode):
    monkeypatch.setattr(native, "device", replace(native.device, max_buffer=9000))
    image, options = image_of((25, 20, 12)), {"mode": mode, "cval": 3}
    equal("white_tophat", image, (4, 3, 2), origin=(1, -1, 0), **options)
    equal("morphological_laplace", image.T, footprint=ball(1), **options)
    equal("median_filter", image, (2, 3, 3), **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ndimage.minimum_filter(x), RuntimeError, "give a size or a footprint"),
        (lambda x: ndimage.grey_erosion(x), ValueError, "give a size or a footprint"),
        (lambda x: ndimage.maximum_filter(x, footprint=[[0]]), ValueError, "no true cell"),
        (lambda x: ndimage.median_filter(x, 2**20), ValueError, "the limit is"),
        (lambda x: ndimage.median_filter(x + 1j, 3), TypeError, "must hold real numbers"),
        (lambda x: ndimage.median_filter(x, 3, mode=MODES[:2]), RuntimeError, "mode must be one"),
        (lambda x: ndimage.rank_filter(x, 9, 3), RuntimeError, "not within the footprint's 9"),
        (lambda x: ndimage.rank_filter(x, 0.5, 3), TypeError, "rank must be an integer"),
        (lambda x: ndimage.percentile_filter(x, np.nan, 3), ValueError, "-100 to 100"),
        (lambda x: ndimage.grey_dilation(x, None, [[1]], [[1, 2]]), ValueError, "differ in shape"),
        (lambda x: ndimage.morphological_gradient(x > 0, 3), TypeError, "cannot be subtracted"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(image_of((4, 4)))
