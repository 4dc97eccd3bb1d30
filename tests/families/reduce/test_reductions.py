"""A GpuArray's reductions, against NumPy."""

import numpy as np
import pytest
from helpers import quick_rows
from hypothesis import given, settings
from hypothesis import strategies as st

import clconv
from clconv.core.elements import float_limits, is_float

NAMES = ("sum", "mean", "max", "min", "argmax", "argmin")
VIEWS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[..., ::-1],
    "every fifth": lambda a: a[..., 1::5] if a.shape[-1] > 1 else a,
    "offset": lambda a: a[1:] if len(a) > 1 else a,
}


def agrees(on_device, host, name, **options):
    got, like = getattr(on_device, name)(**options), getattr(host, name)(**options)
    assert isinstance(got, clconv.GpuArray)
    assert (got.shape, got.dtype) == (like.shape, like.dtype)
    if is_float(like.dtype) and name in ("sum", "mean"):
        want = getattr(host.astype(np.float64), name)(**options)
        np.testing.assert_allclose(
            got.get().astype(float), want, 4 * float(float_limits(like.dtype).eps)
        )
    else:
        np.testing.assert_array_equal(got.get(), like)


@settings(max_examples=60)
@given(data=st.data())
def test_any_axes_of_any_view(ctx, data):
    lengths = st.sampled_from([1, 2, 3, 15, 16, 17, 37, 130])
    shape = data.draw(st.lists(lengths, min_size=1, max_size=3))
    view = VIEWS[data.draw(st.sampled_from(list(VIEWS)))]
    # Few levels, so that there are ties.
    host = np.random.default_rng(0).integers(1, 9, shape).astype("float32")
    axes = st.integers(-len(shape), len(shape) - 1)
    some = data.draw(st.lists(st.integers(0, len(shape) - 1), unique=True).map(tuple))
    on_device = view(ctx.array(host))
    agrees(on_device, view(host), "sum", axis=some, keepdims=data.draw(st.booleans()))
    agrees(on_device, view(host), "argmax", axis=data.draw(st.none() | axes))


TYPED = [
    ("bool", "sum"), ("uint64", "max"), ("float16", "mean"), ("int8", "min"), ("uint8", "mean"),
    ("float64", "argmin"),
]  # fmt: skip


@pytest.mark.parametrize(("dtype", "name"), quick_rows(TYPED, *TYPED[:3]))
def test_each_type_has_numpys_result(ctx, rng, dtype, name):
    host = (200 * rng.random((33, 70))).astype(int).astype(dtype)
    for axis in (0, 1):
        agrees(ctx.array(host), host, name, axis=axis)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd", "bfloat16"])
def test_every_type_and_fold(ctx, rng, dtype, name):
    host = (20 * rng.random((41, 70))).astype(int).astype(dtype)
    for axis in (None, 0, 1):
        agrees(ctx.array(host), host, name, axis=axis)


def test_a_long_sum_is_accurate_and_repeats_to_the_bit(ctx, rng):
    host = (1000 + rng.standard_normal(3_000_017)).astype("float32")
    on_device = ctx.array(host)
    agrees(on_device, host, "sum")
    assert len({on_device.sum().get().tobytes() for _ in range(5)}) == 1


def test_the_first_extreme_or_nan_wins_across_parts(ctx):
    host = np.zeros(1_000_003, "float32")
    host[[999_999, 300_001, 700_000]] = np.inf
    assert (int(ctx.array(host).argmax().get()), ctx.array(host).sum().get()) == (300_001, np.inf)
    host[[900_000, 500_001]] = np.nan
    assert int(ctx.array(host).argmax().get()) == 500_001
    assert np.isnan(ctx.array(host).sum().get())


def test_no_terms(ctx):
    empty = ctx.zeros((3, 0))
    assert empty.sum(1).get().tolist() == [0, 0, 0]
    assert empty.sum(0).shape == (0,)
    assert (bool(empty.any()), bool(empty.all())) == (False, True)
    with pytest.warns(RuntimeWarning, match="empty"):
        assert np.isnan(empty.mean(1).get()).all()
    with pytest.raises(ValueError, match="zero-size"):
        empty.max(1)


def test_numpys_functions_and_out(ctx):
    host = np.arange(12, dtype="float32").reshape(3, 4)
    on_device, on_host = ctx.zeros((4, 2))[:, 1], np.zeros(3, np.int64)
    assert np.sum(ctx.array(host), axis=0, out=on_device) is on_device
    assert on_device.get().tolist() == [12, 15, 18, 21]
    assert ctx.array(host).argmax(axis=1, out=on_host) is on_host
    assert on_host.tolist() == [3, 3, 3]


def test_numpys_mean_and_argmax_still_give_numpys_values(native):
    array = native.array(np.float32([1, 5, 3]))
    assert f"{np.mean(array):.1f} {'abc'[np.argmax(array)]} {np.argmin(a=array) // 2}" == "3.0 b 0"
    assert np.concatenate([array, array]).tolist() == [1, 5, 3] * 2


def test_integers_are_summed_in_the_type_of_a_floating_out(native):
    assert native.array(np.full((1, 4), 2**62)).sum(1, out=np.zeros(1)) == [2.0**64]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"axis": 2}, ValueError, "out of bounds"),
        ({"axis": (0, 0)}, ValueError, "duplicate"),
        ({"axis": True}, TypeError, "integer"),
        ({"dtype": "complex64"}, TypeError, "complex"),
        ({"out": np.zeros(5)}, ValueError, "out must have shape"),
    ],
)
def test_a_mistake_is_named(native, options, error, words):
    with pytest.raises(error, match=words):
        native.zeros((2, 3)).sum(**options)


def test_the_bias_gradient_and_global_pools_are_reductions(ctx, rng):
    x = rng.standard_normal((4, 16, 128, 129), np.float32)
    with clconv.profile() as runs:
        bias = clconv.conv_grad_bias(x, (16, 1, 1, 1), context=ctx)
        means = clconv.avg_pool(x, x.shape[2:], context=ctx)
    assert [run.plan for run in runs] == ["grad_bias", "pool/global mean"]
    assert all("reduce/fold" in str(run) for run in runs)
    np.testing.assert_allclose(bias, x.sum((0, 2, 3), np.float64), atol=1e-3)
    np.testing.assert_allclose(means, x.mean((2, 3), np.float64, keepdims=True), atol=1e-7)


@pytest.mark.oclgrind
@pytest.mark.parametrize("name", ["sum", "argmax"])
@pytest.mark.parametrize("axis", [0, 1])
def test_tiny_shapes_with_ragged_vectors(ctx, rng, name, axis):
    host = rng.random((19, 150), np.float32)
    agrees(ctx.array(host), host, name, axis=axis)
