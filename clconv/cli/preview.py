"""A picture of a result on its input, to check a run at a glance."""

import colorsys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import is_float

#: The pixels along the volume's longest side, and between panels.
_SIDE, _GAP = 384, 4
_OPACITY = 0.45


def draw(path: Path, x: NDArray[Any], result: NDArray[Any], spacing: Sequence[float]) -> None:
    """Shows the middle slices of `x` in grey, and `result` below: labels in colour, over `x`.

    Both have only spatial axes.
    """
    from PIL import Image

    x, result = np.atleast_2d(x), np.atleast_2d(result)
    extents = np.multiply(x.shape, [1.0, *spacing][-x.ndim :])
    pixels = np.maximum(np.rint(extents * _SIDE / extents.max()).astype(int), 1)
    if len(spacing) == 1:
        pixels = np.array([_SIDE // 8, _SIDE])
    columns = []
    for axis in range(3) if x.ndim == 3 else [None]:
        shape = pixels if axis is None else np.delete(pixels, axis)
        above, cells = _grey(_panel(x, axis, shape)), _panel(result, axis, shape)
        below = _grey(cells) if is_float(cells.dtype) else _tinted(above, cells)
        margins = [(0, pixels.max() - shape[0] + _GAP if x.ndim == 3 else _GAP), (0, _GAP), (0, 0)]
        columns.append(np.vstack([np.pad(panel, margins) for panel in (above, below)]))
    Image.fromarray(np.rint(255 * np.hstack(columns)).astype(np.uint8)).save(path, "PNG")


def _panel(cells: NDArray[Any], axis: int | None, shape: NDArray[Any]) -> NDArray[Any]:
    """The cell nearest to each pixel, in the middle slice across `axis`."""
    if axis is not None:
        cells = np.moveaxis(cells, axis, 0)[cells.shape[axis] // 2]
    nearest = [(2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(cells.shape, shape)]
    return np.asarray(cells[np.ix_(*nearest)])


def _grey(cells: NDArray[Any]) -> NDArray[Any]:
    cells = cells.astype(np.float64)
    finite = cells[np.isfinite(cells)]
    # A few bright cells would darken all the others.
    low, high = np.percentile(finite, (0.5, 99.5)) if finite.size else (0, 0)
    levels = np.nan_to_num(np.clip((cells - low) / (high - low or 1), 0, 1))
    return np.repeat(levels[..., None], 3, axis=-1)


def _tinted(grey: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    picture = grey.copy()
    for label in np.unique(labels[labels != 0]):
        # Steps of the golden ratio keep neighbouring labels' hues apart.
        colour = np.array(colorsys.hsv_to_rgb((int(label) - 1) * 0.618 % 1, 0.9, 1))
        picture[labels == label] = (1 - _OPACITY) * grey[labels == label] + _OPACITY * colour
    return picture
