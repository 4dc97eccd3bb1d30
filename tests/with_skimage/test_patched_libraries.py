"""scikit-image and nilearn run on clconv under `patch_scipy`, with their usual results."""

import nibabel
import numpy as np
import pytest
from nilearn.image import smooth_img
from skimage import data, feature, filters, morphology

import clconv
from clconv.ndimage import patch_scipy

VOLUME = np.asfortranarray(np.random.default_rng(0).random((81, 83, 85), "float32"))
CALLS = {
    "gaussian": lambda: filters.gaussian(data.camera(), 2),
    "sobel": lambda: filters.sobel(data.camera()),
    "median": lambda: filters.median(data.camera(), morphology.disk(3)),
    "top-hat": lambda: morphology.white_tophat(data.camera(), morphology.disk(7)),
    "blobs": lambda: feature.blob_log(data.camera(), 3, 6, 2, threshold=0.2),
    "nilearn": lambda: smooth_img(nibabel.Nifti1Image(VOLUME, np.eye(4)), 6).get_fdata(),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_library_gains_without_a_change(name):
    want = CALLS[name]()
    with patch_scipy(), clconv.profile() as runs:
        got = CALLS[name]()
    assert runs
    assert got.dtype == want.dtype
    np.testing.assert_allclose(got, want, atol=1e-6)
