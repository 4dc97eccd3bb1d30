"""The linear filters against SciPy's, and what all filters share."""

import inspect
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import numpy as np
import pyopencl.array as cl_array
import pytest
import scipy.ndimage
import scipy.signal
from filter_checks import MODES, agree, ball, equal, image_of, images, modes, origins, stored_as
from helpers import assert_close
from hypothesis import given, settings
from hypothesis import strategies as st

import clconv
from clconv import ndimage
from clconv.core.elements import FLOAT32
from clconv.ndimage.recipes import linear
from clconv.ndimage.recipes.recipe import Output, Recipe, made


@settings(max_examples=100)
@given(images(), modes, st.sampled_from([0, 7.5]), st.booleans(), st.booleans(), st.data())
def test_correlate_and_convolve(case, mode, cval, flip, separable, data):
    (image, axes), rng = case, np.random.default_rng(1)
    taps = [data.draw(st.integers(1, 6)) for _ in axes]
    weights = rng.uniform(-0.3, 1, taps)
    if separable:
        weights = np.prod(np.meshgrid(*(rng.uniform(-0.3, 1, k) for k in taps), indexing="ij"), 0)
    shifts = dict(zip(sorted(axes), origins(data, taps)))
    origin = [shifts[axis] for axis in (axes if len(axes) < image.ndim else sorted(axes))]
    options = {"mode": mode, "cval": cval, "origin": origin, "axes": axes}
    agree("convolve" if flip else "correlate", image, weights / abs(weights).sum(), **options)


@given(images(), modes, st.integers(1, 20), st.booleans(), st.data())
def test_one_axis(case, mode, taps, flip, data):
    (image, axes), weights = case, np.random.default_rng(1).standard_normal(taps) / taps
    name, (origin,) = "convolve1d" if flip else "correlate1d", origins(data, [taps])
    agree(name, image, weights, axes[0] - image.ndim, None, mode, 3.0, origin)


@settings(max_examples=60)
@given(images(), st.sampled_from([0, 9.0]), st.sampled_from([4.0, 1.5]), st.data())
def test_gaussian_filter(case, cval, truncate, data):
    def each(values):
        return [data.draw(values) for _ in axes]

    image, axes = case
    order = each(st.sampled_from([0, 0, 1, 2, 3] if image.dtype.kind != "u" else [0]))
    options = {"radius": each(st.none() | st.integers(0, 3)), "axes": axes, "counts": len(axes)}
    sigma = each(st.sampled_from([0, 1, 1.3, 2]))
    agree("gaussian_filter", image, sigma, order, None, each(modes), cval, truncate, **options)


@settings(max_examples=60)
@given(images(), st.sampled_from([0, 9.0]), st.data())
def test_uniform_filter(case, cval, data):
    image, axes = case
    size, mode = zip(*(data.draw(st.tuples(st.integers(1, 8), modes)) for _ in axes))
    options = {"origin": origins(data, size), "axes": axes, "counts": len(axes)}
    agree("uniform_filter", image, size, None, mode, cval, **options)


@pytest.mark.parametrize("name", sorted({*ndimage.__all__} - {"patch_scipy"}))
def test_signatures_are_scipys(name):
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(m, name)).parameters.values()
        ]
        for m in (ndimage, scipy.ndimage)
    )
    assert [one for one in ours if one[0] != "context"][: len(theirs)] == theirs


@pytest.mark.parametrize("mode", MODES)
def test_device_arrays_stay_on_the_device(native, mode):
    image = image_of((6, 7, 9))
    assert isinstance(ndimage.uniform_filter(native.array(image), mode=mode), clconv.GpuArray)
    agree("gaussian_filter", image, 2, mode=mode, cval=4, place=native.array)
    agree("correlate", image, image[:2, :3, :4], mode=mode, place=lambda a: native.array(a.T).T)


def test_outputs_in_either_place(native):
    image = image_of((6, 8), "uint8")
    want = scipy.ndimage.correlate(image, [[1, -2]])
    plain = cl_array.to_device(native.queue, image)
    for source in (image, plain):
        for out in (np.empty((8, 6), "uint8").T, cl_array.empty(native.queue, (6, 8), "uint8")):
            assert ndimage.correlate(source, [[1, -2]], out) is out
            np.testing.assert_array_equal(out if isinstance(out, np.ndarray) else out.get(), want)


@pytest.mark.parametrize("place", ["host", "device"])
def test_in_place(native, place):
    image = image_of((9, 10))
    want = scipy.ndimage.gaussian_filter(image, 1, mode="constant", cval=2)
    image = image if place == "host" else native.array(image)
    assert ndimage.gaussian_filter(image, 1, output=image, mode="constant", cval=2) is image
    assert_close(image, want)


@pytest.mark.parametrize(
    ("source", "output"), [("u1", "f4"), ("u2", float), ("f4", "i2"), ("f8", "f4"), ("?", "f4")]
)
def test_output_types(source, output):
    agree("gaussian_filter", image_of((9, 10), source), 1, output=output, counts=2)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "i8", "?"])
def test_whole_weights_are_exact(dtype):
    weights = (
        np.outer([3, 0, -6, 3, 9, 3, 3], [1, 7, 5, -3, 1, 2, 2]) if dtype != "?" else np.eye(2)
    )
    image = image_of((12, 13), dtype)
    image = image // 1000 if dtype == "i4" else image
    want = scipy.ndimage.correlate(image, weights, mode="constant", cval=1)
    np.testing.assert_array_equal(ndimage.correlate(image, weights, mode="constant", cval=1), want)


@pytest.mark.parametrize(("dtype", "size"), [("uint8", 131), ("uint8", 1001), ("uint16", 333)])
def test_flat_rows_keep_their_values_under_a_long_filter(dtype, size):
    image = np.linspace(0, np.iinfo(dtype).max, 256).astype(dtype)[:, None].repeat(24, 1)
    np.testing.assert_array_equal(ndimage.uniform_filter(image, (1, size)), image)


def test_half_is_summed_in_single_precision():
    image = np.full(4, 60000, "float16")
    np.testing.assert_array_equal(ndimage.uniform_filter(image, 2), image, strict=True)


@pytest.mark.parametrize("cval", [np.nan, 1e30])
def test_cval_reaches_only_the_border(cval):
    image = image_of((12, 13))
    got = ndimage.correlate(image, np.ones((7, 7)), mode="constant", cval=cval)
    want = scipy.ndimage.correlate(image, np.ones((7, 7)), mode="constant", cval=cval)
    np.testing.assert_allclose(got, want, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("weights", "shapes"),
    [
        (np.ones((3, 1, 3)), [(3, 1, 1), (1, 1, 3)]),
        (np.ones((9, 9, 9)) / 3, [(9, 1, 1), (1, 9, 1), (1, 1, 9)]),
        (image_of((9, 1, 9)) * image_of((1, 9, 1)), [(1, 9, 1), (9, 1, 9)]),
        (np.ones((9, 9, 9)) + 1e-3 * image_of((9, 9, 9)), [(9, 9, 9)]),
    ],
)
def test_separable_weights_are_found(weights, shapes):
    options = (weights, "wrap", 0, 0, None, "auto", False)
    (steps,) = made(Recipe(3, {"input": FLOAT32}, Output()), linear.dense, options).parts
    assert [one.taps for one in steps[-1].operation.passes] == shapes
    agree("correlate", image_of((10, 11, 12)), weights)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 1), (2, 3, 2, 3, 2)])
def test_odd_shapes(shape):
    agree("gaussian_filter", image_of(shape), 0.6)
    agree("correlate", image_of(shape), image_of((2,) * len(shape)), mode="constant", cval=1)


def test_odd_arrays():
    image = image_of((8, 9))
    for odd in (image.astype(">f4"), np.asfortranarray(image), image[::-1].copy()[::-1]):
        assert_close(ndimage.gaussian_filter(odd, 1), scipy.ndimage.gaussian_filter(image, 1))
    assert ndimage.correlate1d([1, 2, 3], [1, 1]).tolist() == [2, 3, 5]


@pytest.mark.parametrize("mode", MODES)
def test_in_blocks(native, monkeypatch, capsys, mode):
    monkeypatch.setattr(native, "device", replace(native.device, max_buffer=4000))
    image, options = image_of((25, 20, 12)), {"mode": mode, "cval": 3}
    with clconv.progress_bar("blocks"):
        agree("gaussian_filter", image, (1, 0.7, 1), **options)
        agree("convolve", image, image[:4, :3, :2], origin=(1, -1, 0), **options)
        agree("uniform_filter", image_of((90, 80), "u2"), (8, 9), counts=2, **options)
        agree("gaussian_laplace", image.T, 0.6, mode=[mode, "wrap", "mirror"], cval=3)
    bars = capsys.readouterr().err.split("\n")[:-1]
    assert ["blocks: 100%" in bar for bar in bars] == [True] * 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ndimage.correlate(x, [1, 2]), ValueError, "correlate: weights must have 2 axes"),
        (lambda x: ndimage.convolve1d(x, []), ValueError, "empty"),
        (lambda x: ndimage.convolve1d(x, [1, 2], origin=1), ValueError, "origin must be -1 to 0"),
        (lambda x: ndimage.convolve1d(x, [1], axis=2), ValueError, "axis 2 is out of range"),
        (lambda x: ndimage.sobel(x, -3), IndexError, "sobel: axis -3 is out of range"),
        (lambda x: ndimage.uniform_filter(x, axes=(0, -2)), ValueError, "unique"),
        (lambda x: ndimage.uniform_filter(x, mode="edge"), ValueError, "mode must be one of"),
        (lambda x: ndimage.uniform_filter(x, 2**40), ValueError, "the limit is"),
        (lambda x: ndimage.uniform_filter(x, output=x[1:]), ValueError, "output must have shape"),
        (lambda x: ndimage.gaussian_filter(x, (1, 2, 3)), ValueError, "sigma must have 2 entries"),
        (lambda x: ndimage.gaussian_filter(x, 1e30), ValueError, "the limit is"),
        (lambda x: ndimage.gaussian_filter(x, 1, -1), ValueError, "order must be at least 0"),
        (lambda x: ndimage.gaussian_filter(x.astype(str), 1), TypeError, "real numbers"),
        (lambda x: ndimage.gaussian_filter(x, 1, cval=1j), TypeError, "cval must be a real"),
        (lambda x: ndimage.gaussian_filter1d(x, 0), ValueError, "sigma must be positive"),
        (lambda x: ndimage.gaussian_laplace(x, 1, order=2), TypeError, "truncate and radius"),
        (lambda x: ndimage.uniform_filter1d(x, 0), RuntimeError, "size must be at least 1"),
        (lambda x: ndimage.correlate(x, [1, 2]), RuntimeError, "weights must have 2 axes"),
        (lambda x: ndimage.uniform_filter(x, mode="edge"), RuntimeError, "mode must be one of"),
        (lambda x: ndimage.uniform_filter(x, output=x[1:]), RuntimeError, "output must have"),
        (lambda x: ndimage.sobel(x + 1j, output=x), RuntimeError, "the result is complex"),
        (lambda x: ndimage.sobel(x, output=complex), TypeError, "must have a real dtype"),
        (
            lambda x: ndimage.uniform_filter(np.broadcast_to(x, (2**46, 4, 4))),
            MemoryError,
            "memmap",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(image_of((4, 4)))


def test_an_output_that_cannot_be_filled_is_refused():
    class Stored:
        dtype, shape = np.dtype("float32"), (4, 4)

        def __setitem__(self, index, value):
            pass

    with pytest.raises(TypeError, match="output must be a dtype, a NumPy array or a device array"):
        ndimage.uniform_filter(image_of((4, 4)), output=Stored())


def test_without_float64():
    ctx, small = clconv.init(like="arc-a770"), np.arange(-15, 15).reshape(5, 6) ** 3
    agree("uniform_filter", image_of((5, 6), "u2"), counts=2, context=ctx)
    agree("uniform_filter", small, counts=2, context=ctx, place=ctx.array)
    equal("sobel", small, context=ctx)
    agree("gaussian_filter", image_of((5, 6), "f8"), 1, output="f4", context=ctx)
    equal("median_filter", image_of((5, 6), "f8"), 3, context=ctx)
    with pytest.raises(clconv.UnsupportedException, match="int32 needs float64"):
        ndimage.uniform_filter(image_of((5, 6), "i4"), context=ctx)
    with pytest.raises(clconv.UnsupportedException, match="float64 needs float64"):
        ndimage.uniform_filter(image_of((5, 6), "f8"), context=ctx)


@given(images(), st.sampled_from([0, 9.0]), st.data())
def test_differences(case, cval, data):
    image, axes = case
    mode = [data.draw(modes) for _ in image.shape]
    image = image // 64 if image.dtype == "i4" else image
    for name in ("sobel", "prewitt"):
        agree(name, image, axes[0], mode=mode, cval=cval, counts=0)
    agree("laplace", image, mode=mode[: len(axes)], cval=cval, axes=axes, counts=0)


@pytest.mark.parametrize("name", ["gaussian_laplace", "gaussian_gradient_magnitude"])
@pytest.mark.parametrize(
    ("sigma", "options"),
    [
        (1.2, {}),
        (3, {"truncate": 5}),
        (1, {"mode": ["wrap", "nearest", "constant"], "cval": 3}),
        (1, {"axes": (2, 0), "radius": 2}),
        ((0, 0, 1), {"mode": "constant"}),
    ],
)
def test_gaussian_derivatives(ctx, name, sigma, options):
    agree(name, image_of((9, 14, 37)), sigma, **options, context=ctx)


def test_gaussian_derivatives_of_integers_and_of_four_axes():
    ramp = (np.indices((9, 10)) ** 2).sum(0).astype("i2") * 3
    agree("gaussian_laplace", ramp, 1, counts=2)
    agree("gaussian_gradient_magnitude", ramp, 1, counts=2)
    for name in ("gaussian_laplace", "gaussian_gradient_magnitude"):
        agree(name, image_of((4, 5, 6, 7)), 0.7)


def test_a_laplacian_of_gaussian_is_one_launch_on_a_cpu():
    with clconv.profile() as runs:
        ndimage.gaussian_laplace(image_of((9, 14, 37)), 2, context=clconv.init(like="avx2"))
    assert [len(run.kernels) for run in runs] == [1]


def test_the_one_axis_forms():
    image = image_of((12, 13))
    agree("gaussian_filter1d", image, 1.5, 0, 1, None, "constant", 2.0, 3.0)
    agree("uniform_filter1d", image, 4, 0, None, "wrap", origin=-2)


def test_zero_weights_are_skipped_where_scipy_skips_them(ctx):
    line = np.array([2, 4, np.nan, 8, 10], "float32")
    assert ndimage.convolve(line, [0.5, 0, 0.5], context=ctx)[2] == 6
    image = image_of((12, 30))
    image[5, 7], image[9, 20] = np.nan, np.inf
    for weights in (np.eye(4), np.outer([1, 2, 1], [-1, 0, 1]), np.zeros((2, 2))):
        agree("correlate", np.nan_to_num(image, nan=np.nan, posinf=np.nan), weights, context=ctx)
    for name, arguments in (("convolve1d", ([0.5, 0, 0.5],)), ("sobel", ()), ("laplace", ())):
        got = getattr(ndimage, name)(image, *arguments, context=ctx)
        want = getattr(scipy.ndimage, name)(image, *arguments)
        np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want))


def test_the_zeros_of_nearly_separable_weights_are_skipped():
    bell, image = np.exp(-0.5 * np.arange(-6, 7) ** 2), np.ones((30, 30), "float32")
    image[15, 15] = np.nan
    agree("correlate", image, np.outer(bell, bell) * ball(6, 2))


def test_complex_images_and_weights(native):
    real = image_of((7, 9))
    image, weights = real + 1j * real[::-1], real[:2, :3] - 1j * real[1:3, :3]
    options = {"mode": "constant", "cval": 1 - 2j}
    for name in ("correlate", "convolve"):
        agree(name, image, weights, **options)
        agree(name, image, weights.real, **options)
        agree(name, real, weights, mode="constant", cval=2)
        agree(f"{name}1d", image, weights[0], 0, **options)
    for name in ("gaussian_filter", "gaussian_laplace", "gaussian_gradient_magnitude"):
        agree(name, image, 1, **options)
    with pytest.warns(UserWarning, match="to complex"):
        assert ndimage.sobel(image, output=np.float32).dtype == np.complex64
    on_device = ndimage.convolve(cl_array.to_device(native.queue, image), weights)
    np.testing.assert_allclose(on_device.get(), scipy.ndimage.convolve(image, weights), atol=1e-5)
    want = scipy.ndimage.convolve(image, weights)
    np.testing.assert_allclose(ndimage.convolve(image, weights, image), want, atol=1e-5)


@pytest.mark.parametrize("shape", [(19, 21, 23), (20, 3, 17), (11, 18, 3)])
def test_axes_in_any_order_give_a_result_in_c_order(ctx, shape):
    image, weights = image_of(shape), image_of((2, 3, 4))
    smooth = scipy.ndimage.gaussian_filter(image, (1, 2, 0), mode=MODES[:3])
    for order in permutations(range(3)):
        stored, out = stored_as(image, order), stored_as(np.empty_like(image), order)
        got = ndimage.gaussian_filter(stored, (1, 2, 0), mode=MODES[:3], context=ctx)
        assert got.flags.c_contiguous
        assert_close(got, smooth)
        ndimage.gaussian_filter(image, (1, 2, 0), 0, out, MODES[:3], context=ctx)
        assert_close(out, smooth)
        agree("correlate", stored, weights, origin=(0, 1, -2), context=ctx)
        equal("white_tophat", stored, (2, 3, 4), context=ctx)


def test_options_that_compare_equal_are_not_confused():
    image = image_of((5, 6))
    ndimage.gaussian_filter(image, 1, 1)
    with pytest.raises(TypeError, match="order must be an integer"):
        ndimage.gaussian_filter(image, 1, 1.0)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "taps"), [((150, 140), (129, 129)), ((5000,), (4097,))])
def test_large_filters(shape, taps):
    """Against an FFT, because scipy.ndimage takes gigabytes for a table of offsets."""
    image, weights = image_of(shape), image_of(taps)
    want = scipy.signal.fftconvolve(image.astype(float), weights.astype(float), "same")
    assert_close(ndimage.convolve(image, weights, mode="constant"), want)


FILTER_A_MEMMAP = """
import sys, threading, time
import numpy as np, scipy.ndimage
import clconv, clconv.ndimage

def anonymous():
    return 1024 * int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])

def watch():
    while True:
        peak[0] = max(peak[0], anonymous())
        time.sleep(0.005)

peak, shape = [0], (1024, 1024, 1024)
threading.Thread(target=watch, daemon=True).start()
x, y = (np.memmap(f"{sys.argv[1]}/{name}", "float32", "w+", shape=shape) for name in "xy")
plane = np.random.default_rng(0).random(shape[1:], "float32")
for z in range(len(x)):
    x[z] = np.roll(plane, z)
clconv.ndimage.gaussian_filter(x, 1, output=y, context=clconv.init(max_memory=2**28))
# Three thin rods through the volume cross every seam between blocks.
for rod in (np.s_[:, :24, :24], np.s_[-24:, :, :24], np.s_[:24, -24:, :]):
    inner = tuple(slice(4, -4) if n == 24 else slice(None) for n in x[rod].shape)
    np.testing.assert_allclose(y[rod][inner], scipy.ndimage.gaussian_filter(x[rod], 1)[inner], 1e-5)
print(peak[0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_4_gib_memmap_takes_under_1_gib(tmp_path):
    try:
        peak = int(subprocess.check_output([sys.executable, "-c", FILTER_A_MEMMAP, str(tmp_path)]))
    finally:
        for file in tmp_path.iterdir():
            file.unlink()
    print(f"peak anonymous memory: {peak / 2**20:.0f} MiB")
    assert 0 < peak < 2**30
