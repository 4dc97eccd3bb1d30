"""`correlate` and `convolve` with algorithm="fft"."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from filter_checks import MODES, image_of
from helpers import assert_close

import clconv
from clconv import ndimage
from clconv.errors import DeviceMemoryError
from clconv.ndimage import running


def check(name, image, weights, context=None, place=np.asarray, **options):
    want = getattr(scipy.ndimage, name)(image, weights, **options)
    with clconv.profile() as runs:
        got = getattr(ndimage, name)(
            place(image), weights, **options, algorithm="fft", context=context
        )
    assert any("fft" in kernel for run in runs for kernel, _ in run.kernels)
    error = 20 * np.finfo(want.dtype).eps * abs(want).max() if want.dtype.kind in "fc" else 0
    assert got.dtype == want.dtype
    np.testing.assert_allclose(got if isinstance(got, np.ndarray) else got.get(), want, 0, error)
    return runs


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["correlate", "convolve"])
def test_modes_and_origins(ctx, name, mode):
    image, weights = image_of((9, 20, 33)), image_of((4, 5, 12))
    check(name, image, weights, ctx, mode=mode, cval=2.5, origin=(1, -2, 3))
    check(name, image[0, 0], weights[0, 0], ctx, mode=mode, cval=-1)


def test_any_axes_in_any_order(ctx):
    image = image_of((3, 14, 4, 17, 2))
    check("convolve", image, image_of((5, 6)), ctx, axes=(1, 3))
    check("convolve", image.T, image_of((1, 5, 2, 6, 1)), ctx, ctx.array)
    check("correlate", np.asfortranarray(image[0, :, 0]), image_of((3, 4, 1)), ctx, output="f8")


def test_complex():
    image, weights = (image_of(shape) + 1j * image_of(shape).T for shape in ((12, 12), (5, 5)))
    check("correlate", image, weights, mode="constant", cval=1 - 2j)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4"])
def test_whole_weights_give_exact_integers(dtype):
    check("convolve", image_of((30, 31), dtype) // 64, np.arange(35).reshape(5, 7) % 3 - 1)


@pytest.mark.parametrize("value", [np.uint8(200), np.uint32(4 * 10**9)])
def test_a_flat_integer_image_keeps_its_value(value):
    image, weights = np.full((300, 301), value), abs(image_of((9, 9), "f8"))
    assert (ndimage.convolve(image, weights / weights.sum(), algorithm="fft") == value).all()


@pytest.mark.parametrize(("shape", "taps"), [((30_000, 3, 3), (1, 3, 3)), ((200_000, 3), (101, 3))])
def test_spectra_count_against_the_memory(shape, taps):
    check("convolve", image_of(shape), image_of(taps), clconv.init(max_memory=2**23))


def test_a_crowded_device_gets_blocks_of_half_the_memory_with_their_spectra(monkeypatch):
    execute, jobs = running._execute, []

    def crowded_once(job, *arguments):
        jobs.append(job)
        if len(jobs) == 1:
            raise DeviceMemoryError("planted")
        execute(job, *arguments)

    monkeypatch.setattr(running, "_execute", crowded_once)
    image, weights = image_of((128, 128)), image_of((75, 75))
    got = ndimage.convolve(image, weights, mode="constant", algorithm="fft")
    assert_close(got, scipy.signal.fftconvolve(image, weights, "same"))
    assert 2 < len(jobs) < 40


@pytest.mark.parametrize("mode", ["wrap", "mirror"])
def test_in_blocks(mode):
    small = clconv.init(max_memory=2**22)
    assert len(check("convolve", image_of((700, 900)), image_of((5, 6)), small, mode=mode)) > 2


def test_the_default_is_exact_beside_a_huge_cell():
    image = np.zeros((90, 90), "f")
    image[0, 0] = 1e30
    assert not ndimage.convolve(image, image_of((45, 45)), mode="constant")[23:].any()


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        (np.ones((2,) * 4), {}, "up to three axes"),
        (np.ones((2, 1, 1, 1)), {"mode": "constant", "cval": np.nan}, "finite"),
        (np.full((2, 1, 1, 1), np.inf), {}, "finite"),
        (np.ones((2, 1, 1, 1)), {"algorithm": "im2col"}, "algorithm"),
    ],
)
def test_refusals(weights, options, message):
    with pytest.raises(ValueError, match=message):
        ndimage.convolve(np.ones((3,) * 4, "f"), weights, **{"algorithm": "fft", **options})
