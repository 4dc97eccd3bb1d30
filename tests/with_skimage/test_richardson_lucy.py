import numpy as np
import pytest
import scipy.signal
from skimage import data, restoration

from clconv.signal import richardson_lucy


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1"])
@pytest.mark.parametrize("side", [4, 41])
@pytest.mark.parametrize("options", [{}, {"clip": False}, {"filter_epsilon": 1e-2, "clip": False}])
def test_equals_scikit_image(ctx, dtype, side, options):
    psf = np.outer(np.hanning(side + 2)[1:-1], np.arange(side) + 1.0)
    psf /= psf.sum()
    image = scipy.signal.convolve(data.camera()[100:250, 180:341] + 9.0, psf, "same")
    image = (image * (0.9 if dtype == "u1" else 1 / 270)).astype(dtype)
    want = restoration.richardson_lucy(image, psf, 5, **options)
    got = richardson_lucy(image, psf, 5, **options, context=ctx)
    np.testing.assert_allclose(
        got, want, 0, 300 * np.finfo(want.dtype).eps * want.max(), strict=True
    )
