"""Each patch kernel on shapes below, at and above the edges of its vectors and shares."""

import numpy as np
import pytest
from helpers import assert_close, quick, small_integers
from pool_checks import guarded_call, specialised

import clconv
from clconv import reference
from clconv.core.elements import is_float

vectors = pytest.fixture(specialised, name="vectors")


def check(ctx, function, *arguments, **options):
    want = getattr(reference, function)(*arguments, **options)
    dtype = arguments[0].dtype
    got = guarded_call(ctx, function, arguments, options, want.shape, dtype)
    (assert_close if function == "neibs2images" else np.testing.assert_array_equal)(got, want)
    return want


def check_columns(ctx, shape, window, dtype="float32", **options):
    rng = np.random.default_rng(2)
    columns = check(ctx, "im2col", small_integers(rng, shape, dtype), window, **options)
    if is_float(columns.dtype):
        check(ctx, "col2im", small_integers(rng, columns.shape, dtype), shape, window, **options)


def check_neibs(ctx, shape, patch, step, mode, dtype="float32"):
    rng = np.random.default_rng(3)
    neibs = check(ctx, "images2neibs", small_integers(rng, shape, dtype), patch, step, mode)
    if is_float(neibs.dtype):
        neibs = small_integers(rng, neibs.shape, dtype)
        check(ctx, "images2neibs_grad", neibs, shape, patch, step, mode)
        check(ctx, "neibs2images", neibs, patch, shape, mode, neib_step=step)


def test_column_rows(vectors):
    for width in (3, 7, 16, 17, 31, 56):
        check_columns(vectors, (2, 2, 4, 5, width), 3, stride=2, padding=1)
    check_columns(vectors, (1, 3, 170, 158), 3, stride=2, padding=4)
    check_columns(vectors, (1, 2, 80001), 3, stride=2, padding=1)


def test_neib_rows(vectors):
    for width in (3, 7, 17, 57):
        check_neibs(vectors, (2, 2, 3, 5, width), 3, 2, "half")
    check_neibs(vectors, (1, 2, 40001), 3, 2, "full")
    x = np.arange(2 * 7 * 12, dtype="float32").reshape(1, 2, 7, 12)
    check(vectors, "images2neibs", x, 3, 2, "wrap_centered")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "uint8", "int64"])
@pytest.mark.parametrize(
    ("window", "options"),
    [
        (2, {"stride": 2}),
        ((2, 3), {"padding": [(1, 0), (5, 1)]}),
        ((3, 2), {"stride": 3}),
        ((2, 11), {"stride": (1, 10), "padding": (0, 10)}),
        ((2, 10), {"padding": "same"}),
        ((2, 3), {"stride": 2, "dilation": (2, 3), "padding": 1}),
    ],
)
def test_columns_of_other_windows(vectors, window, options, dtype):
    for width in (12, 37):
        check_columns(vectors, (2, 2, 7, width), window, dtype, **options)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "uint8"])
@pytest.mark.parametrize(
    ("patch", "step", "mode"),
    [
        (2, None, "valid"),
        ((3, 5), (4, 7), "ignore_borders"),
        ((2, 11), 1, "full"),
        ((5, 9), (2, 5), "wrap_centered"),
        (4, 3, "half"),
    ],
)
def test_neibs_of_other_patches(vectors, patch, step, mode, dtype):
    for width in (12, 42):
        check_neibs(vectors, (2, 2, 6, width), patch, step, mode, dtype)


@pytest.mark.parametrize(
    "dtype", quick(["float32", "float16", "bfloat16", "float64", "bool", "int8"], "float32")
)
def test_eye(ctx, dtype):
    for n, m, k in (
        (1, None, 0),
        (5, None, 0),
        (3, 5000, 4095),
        (300, 7, -295),
        (4, 5, 5),
        (0, 3, 0),
    ):
        got = clconv.eye(n, m, k, dtype, context=ctx)
        assert isinstance(got, clconv.GpuArray) and got.dtype == dtype
        np.testing.assert_array_equal(np.asarray(got), np.eye(n, m, k, dtype))
    assert not np.asarray(clconv.eye(3, k=-(10**30), dtype=dtype, context=ctx)).any()


@pytest.mark.oclgrind
def test_every_template(vectors, gpu_like):
    for ctx in (vectors, gpu_like):
        check_columns(ctx, (1, 4, 3, 9), 3, stride=2, padding=1)
        check_neibs(ctx, (1, 2, 3, 9), 3, 2, "half")
    np.testing.assert_array_equal(np.asarray(clconv.eye(3, context=vectors)), np.eye(3))
