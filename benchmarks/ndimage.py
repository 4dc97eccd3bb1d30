"""clconv.ndimage beside scipy.ndimage, host array to host array, as Markdown tables.

python benchmarks/ndimage.py [--fft] [--tiny]
"""

import argparse
from functools import partial

import numpy as np
import scipy.ndimage
import scipy.signal
from comparing import medians, verified

import clconv
import clconv.ndimage


def against_scipy(volume, rng, repeats):
    print("| Filter | SciPy, ms | clconv, ms | Speed-up | Error |\n|---|---|---|---|---|")
    # Random weights, because separable ones would be run axis by axis.
    for label, name, argument in (
        ("correlate, 3^3", "correlate", rng.standard_normal((3, 3, 3))),
        ("correlate, 7^3", "correlate", rng.standard_normal((7, 7, 7))),
        ("gaussian_filter, sigma 2", "gaussian_filter", 2),
        ("uniform_filter, size 5", "uniform_filter", 5),
    ):
        peer, ours = (
            partial(getattr(module, name), volume, argument)
            for module in (scipy.ndimage, clconv.ndimage)
        )
        error = verified(label, ours(), peer(), 1e-5)
        slow, fast = medians(peer, ours, repeats)
        print(
            f"| {label} | {1e3 * slow:.1f} | {1e3 * fast:.1f} | {slow / fast:.1f}x | {error:.0e} |"
        )


def against_fft(volume, rng, sides, repeats):
    print("\n| Filter | fftconvolve, ms | clconv, ms | Speed-up |\n|---|---|---|---|")
    for side in sides:
        weights = rng.standard_normal((side,) * volume.ndim, "float32")
        peer = partial(scipy.signal.fftconvolve, volume, weights, "same")
        ours = partial(clconv.ndimage.convolve, volume, weights, mode="constant")
        verified(f"convolve, {side}", ours(), peer(), 1e-4)
        slow, fast = medians(peer, ours, repeats)
        print(
            f"| {side}^{volume.ndim} | {1e3 * slow:.1f} | {1e3 * fast:.1f} | {slow / fast:.2f}x |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--fft", action="store_true", help="also find where an FFT wins")
    parser.add_argument("--tiny", action="store_true", help="only check that the script works")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    volume = rng.standard_normal((12, 16, 16) if options.tiny else (128, 256, 256), "float32")
    print(f"{volume.shape} float32 on {clconv.get_default_context().device.name}\n")
    against_scipy(volume, rng, options.repeats)
    if options.fft:
        against_fft(volume, rng, [3] if options.tiny else range(7, 19, 2), options.repeats)
        image = volume.reshape(-1, 8 * volume.shape[-1])
        against_fft(image, rng, [3] if options.tiny else range(15, 65, 8), options.repeats)


if __name__ == "__main__":
    main()
