"""The pooling functions: their rules, their errors, and arrays as people have them."""

import dataclasses
import sys

import numpy as np
import pytest
from helpers import assert_close, quick, small_integers
from hypothesis import assume, given
from hypothesis import strategies as st
from pool_checks import OPERATIONS, check

import clconv
from clconv import reference
from clconv.bench.bandwidth import bandwidth_rows
from clconv.core.device import KNOWN_DEVICES
from clconv.core.layout import LAYOUTS
from clconv.families.pool.cases import pool_cases
from clconv.families.pool.job import pool_job, pool_options
from clconv.tuning.choice import best_plans

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("operation", OPERATIONS)
@given(data=st.data())
def test_any_geometry(native, operation, data):
    rank = data.draw(st.integers(1, 3))

    def axes(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * rank))

    window, layout = axes(1, 4), data.draw(st.sampled_from(list(LAYOUTS)))
    options = {
        "stride": axes(1, 5),
        "padding": [(a % k, b % k) for a, b, k in zip(axes(0, 3), axes(0, 3), window)],
        "ceil_mode": data.draw(st.booleans()),
        "layout": layout,
    }
    shape = LAYOUTS[layout].join(2, 3, axes(2, 8))
    if not operation.startswith("avg"):
        options["dilation"] = axes(1, 2)
    try:
        reference.max_pool(np.zeros(shape), window, **options)
    except ValueError:
        assume(False)
    if operation.startswith("avg"):
        options["count_include_pad"] = data.draw(st.booleans())
        options["divisor"] = data.draw(st.sampled_from([None, None, 1, 5]))
    check(native, operation, shape, window, **options)


def test_nan_and_minus_infinity(ctx):
    x = np.array([[[NAN, 9, 9, 1, NAN, 9, NAN, 1, NAN, -INF, -INF, -INF, 2, 5, 5]]], "float32")
    y, indices = clconv.max_pool(x, 3, return_indices=True, context=ctx)
    np.testing.assert_array_equal(y.ravel(), [NAN, NAN, NAN, -INF, 5])
    assert indices.dtype == np.int64 and indices.ravel().tolist() == [0, 4, 8, 9, 13]
    every = clconv.max_pool_grad(x, np.ones_like(y), 3, ties="all", context=ctx)
    assert every.ravel().tolist() == [1, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1, 0, 1, 1]
    x = np.full((1, 1, 4), -INF, "float32")
    _, indices = clconv.max_pool(x, 2, dilation=2, padding=1, return_indices=True, context=ctx)
    assert indices.ravel().tolist() == [1, 1]


def test_ceil_mode_gives_at_least_one_window(native):
    x = np.array([[[1, 3]]], "float32")
    assert clconv.avg_pool(x, 7, stride=2, ceil_mode=True, context=native).tolist() == [[[2]]]


def test_float16_sums_in_float32(native):
    x = np.full((1, 1, 2), 60000, "float16")
    y = clconv.avg_pool(x, 2, context=native)
    assert y.dtype == np.float16 and y.item() == 60000


@pytest.mark.slow
def test_types(native):
    x = np.array([[[2**62 + 1, 2**62, -(2**63), -(2**63)]]])
    assert clconv.max_pool(x, 2, context=native).ravel().tolist() == [2**62 + 1, -(2**63)]
    assert clconv.avg_pool([[[1, 2]]], 2, context=native).dtype == np.float32
    assert clconv.max_pool_grad(np.ones((1, 1, 2)), [[[1]]], 2, context=native).dtype == np.float64


def test_array_forms(native, rng):
    x = small_integers(rng, (2, 3, 6, 8))
    want = reference.max_pool(x, 2)
    strided = np.repeat(x, 2, -1)[..., ::2]
    for form in (np.asfortranarray(x), strided, x.astype(">f4"), native.array(x.T).T):
        np.testing.assert_array_equal(np.asarray(clconv.max_pool(form, 2, context=native)), want)
    y, indices = clconv.max_pool(native.array(x)[1], (2, 2), return_indices=True)
    assert isinstance(y, clconv.GpuArray) and isinstance(indices, clconv.GpuArray)
    np.testing.assert_array_equal(np.asarray(y), want[1])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("counts", [(0, 3), (3, 0)])
def test_no_images(native, layout, counts):
    x, options = np.zeros(LAYOUTS[layout].join(*counts, (4, 4))), {"layout": layout}
    y = clconv.avg_pool(x, 2, context=native, **options)
    assert y.shape == LAYOUTS[layout].join(*counts, (2, 2))
    assert clconv.max_pool_grad(x, y, 2, context=native, **options).shape == x.shape


@pytest.mark.parametrize(
    ("shape", "window", "options", "message"),
    [
        ((1, 1, 4, 4), (2, 0), {}, r"at least 1 on every axis, got \(2, 0\)"),
        ((1, 1, 4, 4), 2, {"stride": -1}, "stride must be at least 1 on every axis, got -1"),
        ((1, 1, 4, 4), 2, {"padding": (0, 2)}, r"spans \(2, 2\); got \(0, 2\)"),
        ((1, 1, 4, 4), 5, {}, r"spans \(5, 5\), which is larger than the input \(4, 4\)"),
        ((1, 1, 2), 2, {"dilation": 3, "padding": 1}, "would hold no cell"),
        ((1, 1, 0), 2, {"padding": 1}, "would hold no cell"),
        ((1, 1, 4), 2**29, {"dilation": 7 * 2**28}, "past the limit"),
        ((4, 4), 2, {}, "3, 4 or 5 axes"),
        ((1, 1, 4), (1, 1, 1, 1), {}, "1 to 3 entries"),
        ((1, 1, 4), 2, {"layout": "nchw"}, "layout must be one of"),
    ],
)
def test_bad_geometry(shape, window, options, message):
    with pytest.raises(ValueError, match=f"^max_pool: .*{message}"):
        clconv.max_pool(np.zeros(shape), window, **options)


def test_other_errors():
    x = np.zeros((1, 1, 4))
    with pytest.raises(ValueError, match=r"dy must have .* \(1, 1, 2\), got \(1, 1, 4\)"):
        clconv.max_pool_grad(x, x, 2)
    with pytest.raises(ValueError, match=r"dx must have .* \(1, 1, 4\), got \(1, 4\)"):
        clconv.max_pool_rop(x, x[0], 2)
    with pytest.raises(ValueError, match="ties must be one of"):
        clconv.max_pool_rop(x, x, 2, ties="last")
    with pytest.raises(ValueError, match="divisor must be finite and not zero"):
        clconv.avg_pool(x, 2, divisor=0)
    with pytest.raises(TypeError, match="window must be an integer"):
        clconv.avg_pool(x, 2.0)
    with pytest.raises(MemoryError, match="bytes"):
        clconv.avg_pool(np.zeros((1, 1, 1, 1)), 2**25, stride=1, padding=2**25 - 1)


@pytest.mark.parametrize("operation", quick(OPERATIONS, "grad first"))
@pytest.mark.parametrize("shape", [(65537, 1, 2, 2), (1, 65537, 2, 2)])
def test_large_counts(gpu_like, operation, shape):
    check(gpu_like, operation, shape, 2)


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["grad first", "avg", "avg_grad"])
def test_large_windows(ctx, operation):
    check(ctx, operation, (1, 1, 133, 140), 129, stride=2)
    check(ctx, operation, (1, 2, 13, 14, 15), 11, stride=1, padding=2)
    check(ctx, operation, (1, 1, 4200), 4097, stride=1)


def test_a_huge_window_visits_only_real_cells(ctx):
    x = np.array([[[1, 5, 3]]], "float32")
    y = clconv.max_pool(x, 2**30, stride=2**29, padding=2**29, context=ctx)
    assert y.ravel().tolist() == [5]


@pytest.mark.slow
@pytest.mark.parametrize("items", [1, 64])
def test_poor_devices(items):
    poor = dataclasses.replace(KNOWN_DEVICES["h100"], max_items=items, has_double=False)
    ctx = clconv.init(like=poor)
    for operation in OPERATIONS:
        check(ctx, operation, (2, 3, 9, 11), 3, stride=2, padding=1)
    with pytest.raises(clconv.UnsupportedException, match="float64"):
        clconv.avg_pool(np.zeros((1, 1, 4)), 2, context=ctx)


@pytest.mark.slow
def test_past_two_billion_elements(ctx):
    shape = (1, 1, 32769, 65536)
    if ctx.device.max_buffer < np.prod(shape):
        pytest.skip("the device's largest buffer is too small")
    x = ctx.empty(shape, "uint8")
    for row, column, marker in ((0, 0, 1), (0, 32768, 2), (32768, 0, 3), (32768, 32768, 4)):
        x[0, 0, row, column] = marker
    y, indices = clconv.max_pool(x, 1, stride=32768, return_indices=True)
    assert np.asarray(y).ravel().tolist() == [1, 2, 3, 4]
    assert np.asarray(indices).ravel().tolist() == [0, 2**15, 2**31, 2**31 + 2**15]
    for patches in (
        clconv.im2col(x, 1, stride=32768),
        clconv.images2neibs(x, 1, 32768, "ignore_borders"),
    ):
        assert np.asarray(patches).ravel().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("device", ["avx2", "h100"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_global_pool_fills_the_device(device, layout):
    device, size = KNOWN_DEVICES[device], (128, 128, 128)
    shape, options = LAYOUTS[layout].join(1, 4, size), pool_options(size, layout=layout)
    (plan,) = best_plans(pool_job("avg", shape, options, np.dtype("float32")), device)
    assert plan.steps[0].groups[0] >= 4 * device.compute_units


@pytest.mark.slow
def test_the_rows_of_check(native, rng):
    for case in pool_cases(rng):
        got = getattr(clconv, case.function)(*case.arguments, **case.options, context=native)
        assert_close(got, getattr(reference, case.function)(*case.arguments, **case.options))


def test_the_peers_of_bench_give_the_reference(rng, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for row in bandwidth_rows(rng, (1, 2, 4, 6, 8)):
        case = row.case
        assert row.peer_name == "NumPy"
        want = getattr(reference, case.function)(*case.arguments, **case.options)
        assert_close(row.peer(), want, "float32")
