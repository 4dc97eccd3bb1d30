"""Finds the dark spaces in a T1-weighted MRI scan: median, top-hat, blobs, and a clean-up.

    pip install ".[examples]"
    python examples/find_blobs.py [scan.nii.gz]

The volume goes to the device once, and every step runs there. The same function then runs on SciPy,
for its time and its result. It writes blobs.png.

The default scan is nilearn's copy of the MNI ICBM152 2009a template (Fonov and others, 2009 and
2011), which is a mean of many heads with the skull taken away. Sizes below are for voxels of 1 mm.
"""

import sys
import time

import nibabel
import numpy as np
import scipy.ndimage
from nilearn.datasets import load_mni152_template
from PIL import Image, ImageDraw

import clconv
from clconv import ndimage

BALL = np.square(np.indices((5, 5, 5)) - 2).sum(0) <= 4
SIGMA = 3


def dark_spaces(filters, scan):
    """Each step's image. `filters` is clconv's module or SciPy's."""
    clean = filters.median_filter(scan, 3)
    bright = float(clean.max())
    brain = filters.binary_fill_holes(clean > 0.1 * bright)
    inside = filters.binary_erosion(brain, BALL, iterations=3)
    # Ventricles and fissures are dark, and narrower than the box.
    dark = filters.black_tophat(clean, 21)
    response = -(SIGMA**2) * filters.gaussian_laplace(dark, SIGMA)
    blobs = (response == filters.maximum_filter(response, 9)) & (response > 0.2 * bright) & inside
    # Of what is dark and thick enough, keep the pieces that hold a blob.
    thick = filters.binary_opening((dark > 0.25 * bright) & inside, BALL)
    spaces = filters.binary_propagation(blobs & thick, mask=thick)
    return {
        "median": clean,
        "top-hat": dark,
        "response": response,
        "blobs": blobs,
        "spaces": spaces,
    }


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def save_picture(path, steps):
    """Each step in the slice that holds most of the result, with the blobs that lie near it."""
    at = int(steps["spaces"].sum((0, 1)).argmax())

    def grey(name):
        plane = np.rot90(steps[name][:, :, at])
        levels = 255 * np.clip(plane / np.percentile(plane, 99.8), 0, 1)
        return np.repeat(levels[..., None], 3, -1).astype(np.uint8)

    tiles = {"median": grey("median"), "top-hat": grey("top-hat"), "blobs": grey("response")}
    tiles["cleaned up"] = grey("median")
    tiles["cleaned up"][np.rot90(steps["spaces"][:, :, at])] = (60, 140, 255)
    height, width, _ = tiles["median"].shape
    picture = Image.fromarray(np.hstack(list(tiles.values())))
    draw = ImageDraw.Draw(picture)
    near = steps["blobs"][:, :, max(at - 4, 0) : at + 5].any(-1)
    for y, x in np.argwhere(np.rot90(near)):
        draw.ellipse((2 * width + x - 5, y - 5, 2 * width + x + 5, y + 5), outline=(255, 90, 60))
    for index, name in enumerate(tiles):
        draw.text((index * width + 4, height - 14), name, fill="white")
    picture.save(path)


def main():
    image = nibabel.load(sys.argv[1]) if len(sys.argv) > 1 else load_mni152_template(resolution=1)
    scan, context = image.get_fdata(dtype=np.float32), clconv.get_default_context()
    print(f"device:  {context.devname}\nscan:    {scan.shape}")

    def on_device():
        steps = dark_spaces(ndimage, context.array(scan))
        return steps, steps["spaces"].get()

    _, first = timed(on_device)
    (steps, spaces), ours = timed(on_device)
    wanted, theirs = timed(lambda: dark_spaces(scipy.ndimage, scan))
    print(f"time:    {ours:.2f} s, and {first:.1f} s at first; SciPy takes {theirs:.1f} s")
    differing = int((spaces != wanted["spaces"]).sum())
    print(f"found:   {int(steps['blobs'].sum())} blobs, and {spaces.sum():,} voxels around them")
    print(f"SciPy:   differs in {differing} voxels")
    save_picture("blobs.png", {name: one.get() for name, one in steps.items()})
    print("picture: blobs.png")
    return int(differing > 0.01 * spaces.sum())


if __name__ == "__main__":
    sys.exit(main())
