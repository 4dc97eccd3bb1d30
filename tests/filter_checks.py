"""clconv.ndimage beside scipy.ndimage."""

import numpy as np
import scipy.ndimage
from hypothesis import strategies as st

from clconv import ndimage
from clconv.ndimage.recipes.arguments import MODES as EVERY_MODE

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
modes = st.sampled_from(list(EVERY_MODE))


def image_of(shape, dtype="float32"):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "fb":
        return (
            (rng.standard_normal(shape) + 0.5)
            .astype("f8" if dtype.kind == "f" else "i8")
            .astype(dtype)
        )
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**40)), min(limits.max, 2**40), shape).astype(dtype)


def equal(name, image, *arguments, place=np.asarray, context=None, **options):
    want = getattr(scipy.ndimage, name)(image, *arguments, **options)
    got = getattr(ndimage, name)(place(image), *arguments, **options, context=context)
    np.testing.assert_array_equal(np.asarray(got), want, f"{name} {options}", strict=True)


def agree(name, image, *arguments, counts=1, place=np.asarray, context=None, **options):
    want = getattr(scipy.ndimage, name)(image, *arguments, **options)
    got = np.asarray(getattr(ndimage, name)(place(image), *arguments, **options, context=context))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind in "fc":
        scale = np.nanmax(abs(want), initial=1)
        np.testing.assert_allclose(got, want, 0, 100 * np.finfo(want.dtype).eps * scale)
    else:
        # Sums past the type's range wrap around.
        got, want = (a.view(f"u{a.itemsize}") for a in (got, want))
        assert np.minimum(got - want, want - got).max() <= counts


@st.composite
def images(draw):
    shape = draw(st.lists(st.integers(3, 6), min_size=1, max_size=4))
    axes = draw(st.permutations(range(len(shape))))[: draw(st.integers(1, len(shape)))]
    dtype = draw(st.sampled_from(["f4", "f4", "f8", "u1", "i2", "u2", "i4", "i8"]))
    return image_of(shape, dtype), axes


def origins(data, taps):
    return [data.draw(st.integers(-(k // 2), (k - 1) // 2)) for k in taps]


def ball(radius, ndim=3):
    return np.square(np.indices((2 * radius + 1,) * ndim) - radius).sum(0) <= radius**2


def stored_as(array, order):
    """The same cells, with their axes in that order in memory."""
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))
