"""clconv.signal beside scipy.signal."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.signal
from helpers import quick, transfers
from pyopencl.array import to_device

import clconv
from clconv import signal

MODES = ("full", "same", "valid")


def noise(shape, dtype="f4", seed=0):
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if dtype.kind in "biu":
        return rng.integers(-100, 100, shape).astype(dtype)
    made = rng.standard_normal(shape)
    return np.asarray(made + 1j * rng.standard_normal(shape) if dtype.kind == "c" else made, dtype)


def agree(name, first, second, *arguments, context=None, place=np.asarray, **options):
    want = getattr(scipy.signal, name)(first, second, *arguments, **options)
    got = getattr(signal, name)(place(first), second, *arguments, **options, context=context)
    assert isinstance(got, np.ndarray | np.generic) == (place is np.asarray)
    got = got if place is np.asarray else got.get()
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind in "fc":
        eps = max(
            np.finfo(one.dtype).eps for one in (first, second, want) if one.dtype.kind in "fc"
        )
        np.testing.assert_allclose(got, want, 0, 30 * eps * np.nanmax(abs(want), initial=0))
    else:
        np.testing.assert_array_equal(got, want)


def took_fft(*arguments, **options):
    with clconv.profile() as runs:
        signal.convolve(*arguments, **options)
    return any("fft" in run.plan for run in runs)


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize("shapes", [((50,), (8,)), ((4, 6), (9, 21)), ((6, 7, 20), (3, 1, 4))])
def test_modes(ctx, name, method, shapes):
    for mode in MODES:
        agree(name, *map(noise, shapes), mode, method, context=ctx)


@pytest.mark.parametrize("name", ["fftconvolve", "oaconvolve"])
@pytest.mark.parametrize(
    ("first", "second", "axes"),
    [
        ((5, 30), (5, 7), 1),
        ((1, 30, 3), (4, 7, 3), -2),
        ((12, 4, 20), (5, 1, 6), [0, 2]),
        ((3, 1), (1, 4), None),
        ((5, 4, 6, 7), (2, 3, 2, 3), None),
    ],
)
def test_axes(ctx, name, first, second, axes):
    for mode in MODES:
        agree(name, noise(first), noise(second), mode, axes, context=ctx)


def test_neither_array_need_hold_the_other():
    for mode in ("full", "same"):
        agree("convolve", noise((3, 12)), noise((8, 5)), mode)


TYPES = [("f4", "f8"), ("c8", "c8"), ("f4", "c8"), ("c16", "f4"), ("i2", "f4"), ("u1", "u1")]


@pytest.mark.parametrize("types", quick(TYPES, *TYPES[1:3], TYPES[5]), ids="-".join)
@pytest.mark.parametrize("name", ["correlate", "fftconvolve"])
def test_result_types(native, name, types):
    for place in (np.asarray, partial(to_device, native.queue)):
        agree(name, noise((13, 20), types[0]), noise((4, 5), types[1]), place=place)


@pytest.mark.parametrize("dtype", quick(["?", "i1", "u2", "i4", "i8", "u8"], "i1", "i8"))
def test_integers_are_exact_and_wrap_around(dtype):
    agree("convolve", noise((40,), dtype), noise((9,), dtype), method="direct")


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_huge_integers_are_exact(rng, dtype):
    limits = np.iinfo(dtype)
    first, second = (rng.integers(limits.min, limits.max, n, dtype) for n in (300, 40))
    np.testing.assert_array_equal(signal.convolve(first, second), np.convolve(first, second))


def test_an_fft_of_integers_is_rounded():
    first, second = noise((20_000,), "i8"), noise((5000,), "i8")
    assert took_fft(first, second)
    np.testing.assert_array_equal(signal.convolve(first, second), np.convolve(first, second))
    assert not took_fft(first * 2**20, second * 2**10)


def test_auto_follows_the_filters_size():
    image = noise((300, 301))
    assert took_fft(image, noise((63, 63)))
    assert not took_fft(image, noise((3, 3)))


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_auto_keeps_a_bad_cell_to_its_windows(bad):
    image, weights = noise((300, 301)), noise((63, 63))
    image[0, 0] = bad
    assert (~np.isfinite(signal.convolve(image, weights))).sum() == weights.size
    with pytest.warns(RuntimeWarning, match="NaN"):
        signal.convolve(image, weights, method="fft")


def test_auto_stays_direct_where_a_spectrum_would_overflow():
    got = signal.convolve(np.full(10**5, 1e36, "f"), np.full(512, 1 / 512, "f"), "valid")
    np.testing.assert_allclose(got, 1e36, 1e-4)


def test_without_float64(native, monkeypatch):
    monkeypatch.setattr(native, "device", replace(native.device, has_double=False))
    counts = np.full((20, 20), 60_000, "u2")
    agree("convolve", counts, np.ones((3, 3), "i4"))
    for name, second in (("fftconvolve", "f4"), ("convolve", "i4"), ("richardson_lucy", "f4")):
        with (
            clconv.profile() as runs,
            pytest.raises(clconv.UnsupportedException, match="convert the operands to float32"),
        ):
            getattr(signal, name)(counts, np.full((5, 5), 20, second))
        assert not runs


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_an_array_larger_than_the_device(dtype):
    small = clconv.init(max_memory=2**20)
    agree("convolve", noise((700, 600), dtype), noise((5, 4), dtype), "same", "fft", context=small)


def test_scalars_lists_and_empty_arrays():
    assert signal.convolve(3.0, 4.0) == 12
    assert signal.correlate([1, 2, 3], [1, 10]).tolist() == [10, 21, 32, 3]
    assert signal.fftconvolve([], [1.0]).shape == (0,)


def test_long_doubles_keep_their_type():
    got = signal.fftconvolve(np.array([1, 2j], "G"), np.array([1, 3], "g"))
    np.testing.assert_allclose(got, np.array([1, 3 + 2j, 6j], "G"), 0, 1e-14)
    assert got.dtype == "G"
    long = np.ones(3, "g")
    assert signal.convolve(clconv.get_default_context().array([1.0]), long).dtype == float
    assert signal.richardson_lucy(long, long / 3, 1).dtype == float


def test_a_device_array_stays_there(monkeypatch):
    context = clconv.init()
    image, weights = (context.array(noise((n, n))) for n in (60, 9))
    copies = transfers(monkeypatch, context)
    assert isinstance(signal.fftconvolve(image, weights), clconv.GpuArray)
    assert not copies["read"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("convolve", ([1], [[1]]), "dimensionality"),
        ("convolve", ([], [1]), "empty"),
        ("convolve", ([1], [1], "big"), "mode"),
        ("correlate", ([1], [1], "full", "quick"), "method"),
        ("convolve", (np.ones((2, 3)), np.ones((3, 2)), "valid"), "at least as large"),
        ("fftconvolve", (np.ones((2, 3)), np.ones((3, 2)), "full", 0), "not convolved"),
        ("fftconvolve", ([1], [1], "full", [0, -1]), "unique"),
        ("oaconvolve", ([1], [1], "full", 1), "exceeds"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(signal, name)(*arguments)
