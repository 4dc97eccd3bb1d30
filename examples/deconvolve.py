"""Deconvolves a widefield microscope's stack by Richardson-Lucy, and writes deconvolved.png.

    pip install ".[examples]"
    python examples/deconvolve.py

The point-spread function is that of an oil lens, with its cones of light above and below the focus.
The specimen is synthetic, so the truth is known: filaments and vesicles, with Poisson noise.
"""

import sys
import time

import numpy as np
from PIL import Image, ImageDraw

import clconv
from clconv import ndimage, signal

SHAPE, PSF_SHAPE, ITERATIONS = (80, 240, 240), (31, 63, 63), 200
#: In micrometres.
VOXEL, WAVELENGTH = (0.2, 0.09, 0.09), 0.52
APERTURE, OIL = 1.3, 1.515
#: Spherical aberration at the pupil's rim, in waves, as some depth of water would give.
ABERRATION = 0.3


def widefield_psf():
    """Scalar diffraction: each plane is the squared transform of the pupil, put out of focus."""
    depth, side, _ = PSF_SHAPE
    # A wider field than is kept, so that light does not wrap around.
    frequency = np.fft.fftfreq(4 * side, VOXEL[1])
    sine = WAVELENGTH * np.hypot(frequency[:, None], frequency) / OIL
    radius, cosine = sine * OIL / APERTURE, np.sqrt(np.maximum(1 - sine**2, 1e-6))
    z = (np.arange(depth) - depth // 2)[:, None, None] * VOXEL[0]
    waves = z * OIL * cosine / WAVELENGTH + ABERRATION * (radius**4 - radius**2)
    field = np.fft.ifft2((radius <= 1) / np.sqrt(cosine) * np.exp(2j * np.pi * waves))
    psf = np.roll(abs(field) ** 2, side // 2, (1, 2))[:, :side, :side]
    return (psf / psf.sum()).astype("float32")


def specimen(rng):
    """It keeps half a point-spread function from the stack's faces, where the estimate fades."""
    volume, middle = np.zeros(SHAPE, "float32"), np.divide(SHAPE, 2)
    reach, t = middle * (0.5, 0.72, 0.72), np.linspace(0, 1, 2000)[:, None]
    for a, b, c in middle + reach * rng.uniform(-1, 1, (24, 3, 3)):
        curve = (1 - t) ** 2 * a + 2 * t * (1 - t) * b + t**2 * c
        volume[tuple(curve.round().astype(int).T)] = 40_000
    cells = np.ogrid[tuple(map(slice, SHAPE))]
    for centre in middle + 0.9 * reach * rng.uniform(-1, 1, (14, 3)):
        squares = sum(((at - own) * size) ** 2 for at, own, size in zip(cells, centre, VOXEL))
        volume[abs(np.sqrt(squares) - rng.uniform(0.5, 0.9)) < 0.07] = 9_000
    return ndimage.gaussian_filter(volume, (0.6, 1, 1))


def save_picture(path, stacks):
    """Sums along the light's path, and below them from the side."""
    tiles = []
    for stack in stacks.values():
        side = np.repeat(stack.sum(1), 2, axis=0)
        views = [view / np.percentile(view, 99.9) for view in (stack.sum(0), side)]
        tiles.append(np.pad(np.vstack(views), ((0, 0), (0, 1)), constant_values=0.3))
    picture = Image.fromarray((255 * np.hstack(tiles).clip(0, 1) ** 0.8).astype("uint8"))
    for index, name in enumerate(stacks):
        ImageDraw.Draw(picture).text((index * (SHAPE[2] + 1) + 4, 3), name, fill=255)
    picture.save(path)


def main():
    rng, psf = np.random.default_rng(0), widefield_psf()
    truth = specimen(rng)
    counts = rng.poisson(signal.fftconvolve(truth, psf, "same").clip(0) + 2).astype("float32")

    start = time.perf_counter()
    with clconv.progress_bar("deconvolving"):
        estimate = signal.richardson_lucy(counts, psf, ITERATIONS, clip=False)
    seconds = time.perf_counter() - start

    before, after = (np.linalg.norm(v - truth) / np.linalg.norm(truth) for v in (counts, estimate))
    save_picture("deconvolved.png", {"recorded": counts, "deconvolved": estimate, "truth": truth})
    print(f"device:  {clconv.get_default_context().devname}")
    print(f"time:    {seconds:.1f} s for {ITERATIONS} iterations on {SHAPE}, with {PSF_SHAPE}")
    print(f"error:   {before:.0%} as recorded, {after:.0%} deconvolved\npicture: deconvolved.png")
    if not after < before / 2:
        sys.exit("wrong: the estimate should halve the error")


if __name__ == "__main__":
    main()
