"""Filters a Zarr volume on a Dask cluster, from one store to another.

    pip install ".[dask]" zarr
    python examples/filter_zarr.py

It makes a noisy volume in a temporary folder, and starts two workers on this machine.
"""

import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import clconv.dask
import clconv.ndimage

SHAPE, CHUNKS, SIGMA = (96, 192, 192), (48, 64, 64), 2


def write_volume(store):
    noise = da.random.default_rng(0).normal(1000, 200, SHAPE, chunks=CHUNKS)
    ramp = 20 * da.arange(SHAPE[-1], chunks=CHUNKS[-1])
    (noise + ramp).clip(0, 65535).astype("uint16").to_zarr(store)


def main():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        source, target = (str(Path(folder, name)) for name in ("noisy.zarr", "smooth.zarr"))
        write_volume(source)

        smooth = clconv.dask.gaussian_filter(da.from_zarr(source), SIGMA, output="float32")
        smooth.to_zarr(target)

        volume, got = da.compute(da.from_zarr(source), da.from_zarr(target))

    # This volume is small enough to check against one call.
    error = np.abs(got - clconv.ndimage.gaussian_filter(volume, SIGMA, output="float32")).max()
    noise = [image[..., 96].std() for image in (volume, got)]
    print(f"{smooth.npartitions} chunks; noise {noise[0]:.0f} before, {noise[1]:.0f} after")
    print(f"largest difference from a single call: {error:.2g}")
    if not (error < 0.01 and noise[1] < noise[0] / 10):
        sys.exit("wrong: the result should be smooth, and equal to that of a single call")


if __name__ == "__main__":
    main()
