"""SciPy's own functions under `patch_scipy`."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import scipy.ndimage
from filter_checks import image_of
from helpers import assert_close
from scipy.ndimage import gaussian_filter, median_filter

import clconv
from clconv.ndimage import patch_scipy

IMAGE = image_of((400, 401))


def runs_of(call, *arguments, **options):
    with clconv.profile() as runs:
        return call(*arguments, **options), len(runs)


def test_a_function_that_was_imported_before_runs_on_clconv_and_then_no_longer():
    want, signature = gaussian_filter(IMAGE, 2), inspect.signature(gaussian_filter)
    with patch_scipy():
        got, runs = runs_of(gaussian_filter, input=np.asfortranarray(IMAGE), sigma=2)
        assert inspect.signature(gaussian_filter) == signature
    assert (type(got), got.flags.c_contiguous, runs) == (np.ndarray, True, 1)
    assert_close(got, want)
    assert runs_of(gaussian_filter, IMAGE, 2)[1] == 0


def test_blocks_nest_and_end_on_an_error(gpu_like):
    code = median_filter.__code__
    with suppress(KeyError), patch_scipy():
        with patch_scipy(context=gpu_like), clconv.profile() as runs:
            gaussian_filter(IMAGE, 1)
            with patch_scipy():
                pass
            gaussian_filter(IMAGE, 1)
        assert len(runs) == 2
        assert "filter/vector" not in [name for run in runs for name, _ in run.kernels]
        assert runs_of(gaussian_filter, IMAGE, 1)[1] == 1
        raise KeyError
    assert median_filter.__code__ is code


def test_other_threads_gain_too():
    with patch_scipy(), ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda sigma: runs_of(gaussian_filter, IMAGE, sigma)[1], [1, 2, 3])
        assert list(found) == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "image", "options"),
    [
        ("gaussian_filter", IMAGE[:50], {"sigma": 1}),
        ("gaussian_filter", IMAGE.tolist(), {"sigma": 1}),
        ("gaussian_filter", np.ma.masked_less(IMAGE, 0), {"sigma": 1}),
        ("median_filter", IMAGE.ravel(), {"size": 301}),
        ("binary_dilation", IMAGE > 3, {"iterations": 40}),
        ("binary_fill_holes", IMAGE > 0, {}),
    ],
)
def test_what_stays_with_scipy(name, image, options):
    want = getattr(scipy.ndimage, name)(image, **options)
    with patch_scipy():
        got, runs = runs_of(getattr(scipy.ndimage, name), image, **options)
    np.testing.assert_array_equal(got, want)
    assert runs == 0


def test_scipy_serves_what_the_device_cannot():
    wide, large = IMAGE.astype("float64"), image_of(IMAGE.shape, "i4")
    with patch_scipy(context=clconv.init(like="apple-m2")):
        got = gaussian_filter(wide, 1, output="f4"), gaussian_filter(large, 1)
    np.testing.assert_array_equal(got[0], gaussian_filter(wide, 1, output="f4"))
    np.testing.assert_array_equal(got[1], gaussian_filter(large, 1))


def test_errors_are_scipys():
    with patch_scipy():
        with pytest.raises(RuntimeError) as caught:
            gaussian_filter(IMAGE, 1, mode="edge")
        assert type(caught.value) is RuntimeError
        with pytest.raises(TypeError, match="context"):
            gaussian_filter(IMAGE, 1, context=None)
