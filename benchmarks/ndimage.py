"""clconv.ndimage beside its fastest peers, host array to host array, as Markdown tables.

pip install diplib opencv-python-headless scipy
python benchmarks/ndimage.py [--volume 181 217 203] [--image 4001 4003] [--tiny]
"""

import argparse
from functools import partial

import cv2
import diplib
import numpy as np
import scipy.ndimage
from comparing import medians, verified

import clconv
from clconv import ndimage

#: SciPy takes seconds where the others take milliseconds, so it is timed only so often.
SCIPY_REPEATS = 3
BALL = np.square(np.indices((7, 7, 7)) - 3).sum(0) <= 9


def fastest_peers(volume, image, colours):
    """Rows of a label, a peer's name, its call, ours, and the error that is allowed.

    Each peer is given the same window and the same border.
    """
    smooth = partial(ndimage.gaussian_filter, volume, 2)
    by_diplib = partial(diplib.GaussFIR, volume, [2.0], [0], ["mirror"], 4.0)
    mirrored = partial(smooth, mode="mirror")
    yield "3-D Gaussian, sigma 2", "DIPlib", lambda: np.asarray(by_diplib()), mirrored, 1e-5
    fortran = partial(ndimage.gaussian_filter, np.asfortranarray(volume), 2)
    yield "the same in Fortran order", "C order", smooth, fortran, 1e-5
    border = {"borderType": cv2.BORDER_REFLECT}
    # OpenCV rounds a result of bytes, and SciPy truncates it.
    for kind, cells, error in (("float32", image, 1e-5), ("RGB uint8", colours, 0.02)):
        peer = partial(cv2.GaussianBlur, cells, (17, 17), 2, **border)
        ours = partial(ndimage.gaussian_filter, cells, 2, axes=(0, 1))
        yield f"2-D Gaussian, sigma 2, {kind}", "OpenCV", peer, ours, error
    peer, ours = (
        partial(cv2.blur, image, (51, 51), **border),
        partial(ndimage.uniform_filter, image, 51),
    )
    yield "2-D box of 51", "OpenCV", peer, ours, 1e-5


def scipy_peers(volume, rng):
    blobs = ndimage.gaussian_filter(volume, 2) > 0
    for label, name, cells, options, error in (
        ("3-D Gaussian, sigma 2", "gaussian_filter", volume, {"sigma": 2}, 1e-5),
        ("3-D Laplacian of Gaussian, sigma 2", "gaussian_laplace", volume, {"sigma": 2}, 1e-5),
        ("3-D box of 5", "uniform_filter", volume, {"size": 5}, 1e-5),
        # Random weights, because separable ones would be run axis by axis.
        ("3-D correlation, 3^3", "correlate", volume, {"weights": rng.random((3, 3, 3))}, 1e-5),
        ("3-D correlation, 7^3", "correlate", volume, {"weights": rng.random((7, 7, 7))}, 1e-5),
        ("3-D median of 3", "median_filter", volume, {"size": 3}, 0),
        ("3-D median of 5", "median_filter", volume, {"size": 5}, 0),
        ("3-D minimum of 3", "minimum_filter", volume, {"size": 3}, 0),
        ("3-D minimum of 51", "minimum_filter", volume, {"size": 51}, 0),
        ("3-D top-hat of 15", "white_tophat", volume, {"size": 15}, 0),
        ("3-D erosion by a ball of radius 3", "grey_erosion", volume, {"footprint": BALL}, 0),
        ("the same, binary", "binary_erosion", blobs, {"structure": BALL}, 0),
        ("3-D filling of holes", "binary_fill_holes", blobs, {}, 0),
    ):
        peer, ours = (partial(getattr(m, name), cells, **options) for m in (scipy.ndimage, ndimage))
        yield label, "SciPy", peer, ours, error


def print_rows(rows, repeats):
    for label, name, peer, ours, tolerance in rows:
        error = verified(label, ours().astype(float), peer().astype(float), tolerance)
        slow, fast = medians(peer, ours, repeats)
        times = f"{1e3 * slow:.1f} | {1e3 * fast:.1f} | {slow / fast:.{1 + (slow < 2 * fast)}f}x"
        print(f"| {label} | {name} | {times} | {f'{error:.0e}' if error else 0} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--volume", type=int, nargs=3, default=(181, 217, 203))
    parser.add_argument("--image", type=int, nargs=2, default=(4001, 4003))
    parser.add_argument("--repeats", type=int, default=21)
    parser.add_argument("--tiny", action="store_true", help="only check that the script works")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    shapes = ((21, 23, 22), (61, 67)) if options.tiny else (options.volume, options.image)
    volume, image = (rng.standard_normal(shape, "float32") for shape in shapes)
    # As many cells as the image has.
    colours = rng.integers(0, 256, [*(int(n / 3**0.5) | 1 for n in image.shape), 3], "uint8")
    print(f"{volume.shape}, {image.shape} and {colours.shape}")
    print(f"on {clconv.get_default_context().device.name}\n")
    print("| Filter | Peer | Peer, ms | clconv, ms | Speed-up | Error |\n|---|---|---|---|---|---|")
    print_rows(fastest_peers(volume, image, colours), options.repeats)
    print_rows(scipy_peers(volume, rng), SCIPY_REPEATS)


if __name__ == "__main__":
    main()
