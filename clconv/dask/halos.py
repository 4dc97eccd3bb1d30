"""Running a filter on each chunk of a Dask array, with the halo that it needs."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from clconv.core.interchange import as_numpy
from clconv.dask.workers import worker_context
from clconv.families.filter.job import halo_of
from clconv.ndimage.recipes.arguments import on_host
from clconv.ndimage.recipes.binary import Morph
from clconv.ndimage.recipes.recipe import Maker, Output, Recipe, made
from clconv.ndimage.running import check_mask, checked_images, filter_for, run_filter
from clconv.ops.arguments import as_array

# Dask's array functions have no annotations.
# mypy: allow-untyped-calls, disable-error-code="attr-defined"
Typed: TypeAlias = DTypeLike | None


def lazily(make: Maker, input: Any, output: Any, *options: Any, mask: Any = None) -> Any:
    images = {"input": lazy_array("input", input, or_complex=True)}
    shape, ndim = images["input"].shape, images["input"].ndim
    if mask is not None:
        images["mask"] = lazy_array("mask", mask)
        check_mask(images["mask"].shape, shape)
    if hasattr(output, "chunks") or isinstance(output, np.ndarray):
        raise TypeError("output must be a dtype; write a lazy result with its store or to_zarr")
    asked, own = Output.of(output), _copied(options)
    found = made(Recipe(ndim, {name: one.dtype for name, one in images.items()}, asked), make, own)
    for message in found.warnings:
        warnings.warn(message, stacklevel=4)

    image, depth, boundary = images["input"], {}, {}
    for axis in range(ndim):
        halos = [halo_of(steps, axis) for steps in found.parts]
        cells, modes = max(one.cells for one in halos), halos[0].modes.union(halos[-1].modes)
        # A chunk at the edge pads itself, unless that takes cells from the other end.
        boundary[axis] = "periodic" if modes == {"circular"} else "none"
        if 2 * cells >= shape[axis] or ("circular" in modes and len(modes) > 1):
            image = image.rechunk({axis: -1})
        depth[axis] = cells if image.numblocks[axis] > 1 else 0
    arrays = [one.rechunk(image.chunks) for one in images.values()]
    meta = np.empty((0,) * ndim, found.dtype)
    task = partial(_filter_chunk, make, own, asked)
    return da.map_overlap(task, *arrays, depth=depth, boundary=boundary, meta=meta)


def _copied(option: Any) -> Any:
    """Tasks run later and elsewhere, so they get their own host copy of each array."""
    if isinstance(option, Morph):
        return Morph(*map(_copied, option))
    if type(option) in (tuple, list):
        return [_copied(one) for one in option]
    option = on_host(option)
    if isinstance(option, np.ndarray | np.generic):
        return option.copy()
    return as_numpy(option).copy() if hasattr(option, "__array__") else option


def _filter_chunk(
    make: Maker, options: Sequence[Any], output: Output, chunk: NDArray[Any], mask: Any = None
) -> Any:
    images, context = checked_images(chunk, mask), worker_context()
    return run_filter(filter_for(make, options, images, output, context), images, None, context)


def lazy_array(name: str, value: Any, or_complex: bool = False) -> Any:
    array = da.asarray(value)
    as_array(name, np.empty(0, array.dtype), or_complex)
    if np.isnan(array.shape).any():
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes() first")
    return array
