"""Richardson-Lucy, against its formula. tests/with_skimage compares it with scikit-image."""

import numpy as np
import pytest
import scipy.signal
from helpers import assert_close, transfers

import clconv
from clconv.signal import richardson_lucy


def by_formula(image, psf, rounds):
    estimate = np.full(image.shape, 0.5)
    for _ in range(rounds):
        ratio = image / scipy.signal.convolve(estimate, psf, "same")
        estimate *= scipy.signal.convolve(ratio, np.flip(psf), "same")
    return estimate


def blurred(rng, shape, taps):
    psf = rng.random(taps, "f")
    return rng.random(shape, "f") * 50, psf / psf.sum()


@pytest.mark.parametrize(
    ("shape", "taps"), [((40, 41), (3, 2)), ((20, 45, 50), (15, 22, 31)), ((9, 8), (12, 11))]
)
def test_follows_the_formula(ctx, rng, shape, taps):
    image, psf = blurred(rng, shape, taps)
    got = richardson_lucy(image, psf, 4, clip=False, context=ctx)
    assert got.dtype == np.float32
    assert_close(got, by_formula(image, psf.astype(float), 4))


def test_iterations_move_nothing_to_or_from_the_host(rng, monkeypatch):
    context, arrays = clconv.init(), blurred(rng, (20, 45, 50), (15, 22, 31))
    richardson_lucy(*arrays, 1, context=context)
    copies, counts = transfers(monkeypatch, context), []
    for rounds in (2, 6):
        richardson_lucy(*arrays, rounds, context=context)
        counts.append(sum(map(len, copies.values())) - sum(counts))
    assert counts[0] == counts[1]


def test_a_device_image_gives_a_device_estimate(native, rng):
    image, psf = blurred(rng, (40, 41), (3, 2))
    estimate = richardson_lucy(on_device := native.array(image), psf, 2)
    assert isinstance(estimate, clconv.GpuArray)
    assert estimate.max() == 1
    np.testing.assert_array_equal(on_device, image)


def test_a_bar_on_request(rng, capsys):
    arrays = blurred(rng, (40, 41), (3, 2))
    richardson_lucy(*arrays, 3)
    assert not capsys.readouterr().err
    with clconv.progress_bar("deconvolving"):
        richardson_lucy(*arrays, 3)
    assert "3/3" in capsys.readouterr().err


def test_shapes_must_agree():
    with pytest.raises(ValueError, match=r"\(4, 4\) and \(3,\)"):
        richardson_lucy(np.ones((4, 4)), np.ones(3))
