"""A bank of 3-D filters over a real MRI volume: the one that nibabel ships.

python examples/filter_mri.py [picture.png]
"""

import sys
import time
from pathlib import Path
from statistics import median

import nibabel
import numpy as np
from PIL import Image, ImageDraw

import clconv

NAMES = ("smooth", "d/dx", "d/dy", "d/dz", "d2/dx2", "d2/dy2", "d2/dz2", "Laplacian")


def gaussian_bank(sigma=1.2, radius=3):
    """A Gaussian and its first and second derivatives, as (8, 1, 7, 7, 7)."""
    at = np.mgrid[(slice(-radius, radius + 1),) * 3] / sigma
    smooth = np.exp(-0.5 * (at**2).sum(0))
    smooth /= smooth.sum()
    first, second = at * smooth, (at**2 - 1) * smooth
    second -= second.sum((1, 2, 3), keepdims=True) * smooth
    # The volume's axes are z, y, x.
    bank = [smooth, *first[::-1], *second[::-1], second.sum(0)]
    return np.stack(bank)[:, None].astype(np.float32)


def save_slices(path, volume, filtered):
    """The middle slice of the volume and of each filter's result."""
    slices = [channel[len(channel) // 2, ::-1] for channel in (volume, *filtered)]
    height, width = (2 * length for length in slices[0].shape)
    picture = Image.new("L", (3 * width, 3 * height))
    for index, (name, values) in enumerate(zip(("MRI", *NAMES), slices)):
        scaled = values / np.percentile(abs(values), 99.8)
        grey = 255 * np.clip(scaled if index < 2 else (1 + scaled) / 2, 0, 1)
        tile = Image.fromarray(grey.astype(np.uint8)).resize((width, height))
        ImageDraw.Draw(tile).text((4, 4), name, fill=255)
        picture.paste(tile, (index % 3 * width, index // 3 * height))
    picture.save(path)


def main():
    scan = nibabel.load(Path(nibabel.__file__).parent / "tests" / "data" / "example4d.nii.gz")
    volumes = np.ascontiguousarray(scan.get_fdata(dtype=np.float32).T[:, None])
    bank, options = gaussian_bank(), {"padding": "same", "padding_mode": "replicate"}
    print(f"device:  {clconv.get_default_context().devname}")
    print(f"input:   {volumes.shape} MRI, {len(bank)} filters of {bank.shape[2:]}")

    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        filtered = clconv.conv(volumes, bank, **options)
        seconds.append(time.perf_counter() - start)
    took = median(seconds[1:])
    speed = 2 * filtered.size * bank[0].size / took / 1e9
    print(f"speed:   {1e3 * took:.1f} ms, {speed:.0f} GFLOP/s; first call {seconds[0]:.1f} s")

    exact = clconv.reference.conv(volumes, bank, **options)
    error = np.linalg.norm(filtered - exact) / np.linalg.norm(exact)
    print(f"error:   {error:.1e} relative to NumPy in float64")
    path = sys.argv[1] if len(sys.argv) > 1 else "mri-filters.png"
    save_slices(path, volumes[0, 0], filtered[0])
    print(f"picture: {path}")
    return 0 if error < 2e-5 else 1


if __name__ == "__main__":
    sys.exit(main())
