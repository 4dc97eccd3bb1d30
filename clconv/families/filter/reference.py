"""Filters in plain NumPy, with SciPy's default border and centred windows of odd lengths."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray


def folded(fold: Callable[..., Any], image: NDArray[Any], footprint: NDArray[Any]) -> Any:
    """`fold` of each window's cells, which it gets along the last axis."""
    padded = np.pad(image, [(n // 2, n // 2) for n in footprint.shape], "symmetric")
    return fold(sliding_window_view(padded, footprint.shape)[..., footprint != 0], axis=-1)


def correlate(image: NDArray[Any], weights: NDArray[Any]) -> Any:
    held = weights[weights != 0]
    return folded(lambda cells, axis: (cells * held).sum(axis), image.astype(float), weights)


def box(fold: Callable[..., Any], image: NDArray[Any], size: tuple[int, ...]) -> Any:
    return folded(fold, image.astype(float), np.ones(size))


def propagation(seeds: NDArray[np.bool_], mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    cross = abs(np.indices((3,) * seeds.ndim) - 1).sum(0) <= 1
    while ((grown := seeds | mask & folded(np.any, seeds, cross)) != seeds).any():
        seeds = grown
    return seeds
