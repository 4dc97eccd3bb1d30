"""Richardson-Lucy deconvolution of a volume, with `conv` and its adjoint, on the device.

    python examples/deconvolve.py

The volume is synthetic, so the truth is known: beads, blurred by a tilted point-spread function
and counted with Poisson noise.
"""

import sys

import numpy as np

import clconv

SHAPE, ITERATIONS = (32, 64, 64), 40
#: True convolution. With the same options `conv_transpose` is its exact adjoint, edges included.
BLUR = {"padding": "same", "padding_mode": "symmetric", "flip": True}


def point_spread():
    z, y, x = np.ogrid[-4:5, -3:4, -3:4]
    psf = np.exp(-((z / 2.5) ** 2) - (y / 1.5) ** 2 - ((x - 0.3 * z - 0.5) / 1.5) ** 2)
    return (psf / psf.sum()).astype("float32")[None, None]


def beads(rng):
    volume = np.full(SHAPE, 5, "float32")
    for z, y, x in rng.integers(0, np.subtract(SHAPE, 2), (150, 3)):
        volume[z : z + 2, y : y + 2, x : x + 2] = rng.uniform(2000, 5000)
    return volume[None]


def richardson_lucy(counts, psf, iterations):
    """The estimate whose blur best explains `counts`. All three are device arrays."""
    ones = counts.copy().fill(1)
    sensitivity = clconv.conv_transpose(ones, psf, **BLUR)
    estimate = ones
    for _ in range(iterations):
        expected = np.maximum(clconv.conv(estimate, psf, **BLUR), 1e-6)
        estimate *= clconv.conv_transpose(counts / expected, psf, **BLUR) / sensitivity
    return estimate


def main():
    rng, context = np.random.default_rng(0), clconv.get_default_context()
    truth, psf = beads(rng), point_spread()
    counts = rng.poisson(clconv.conv(truth, psf, **BLUR)).astype("float32")
    estimate = np.asarray(richardson_lucy(context.array(counts), context.array(psf), ITERATIONS))

    before, after = (np.linalg.norm(v - truth) / np.linalg.norm(truth) for v in (counts, estimate))
    # Each iteration conserves the counts, but only if the adjoint is exact.
    kept = clconv.conv(estimate, psf, **BLUR).sum(dtype=float) / counts.sum(dtype=float)
    print(f"error {before:.1%} blurred, {after:.1%} after {ITERATIONS} iterations")
    print(f"the estimate explains {kept:.4%} of the counts")
    if not (after < before / 2 and abs(kept - 1) < 1e-4):
        sys.exit("wrong: the estimate should halve the error and conserve the counts")


if __name__ == "__main__":
    main()
