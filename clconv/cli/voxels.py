"""Z-scores and labels, computed on the device. An array on the host passes through in pieces."""

from collections.abc import Iterator
from itertools import product
from math import frexp, prod, sqrt
from typing import Any

import numpy as np

from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.arrays.elementwise import compute
from clconv.core.elements import FLOAT32, FLOAT64, DType
from clconv.core.options import Shape
from clconv.ops.cutting import memory_limit

_SCALED = "a * b - c"
_SCALED_OR_ZERO = f"a > -INFINITY && a < INFINITY ? {_SCALED} : 0"
#: A piece has a few copies of up to 8 bytes a cell, and is no faster for being larger.
_BYTES_A_CELL, _MOST_CELLS = 48, 2**24
#: A variance below this share of the mean square about the rounded mean is rounding error.
_NOISE = 1e-5


def zscore_type(context: GpuContext, dtype: DType) -> DType:
    """Cells that float32 would round are centred in float64, if the device has that."""
    return FLOAT64 if context.device.has_double and not np.can_cast(dtype, FLOAT32) else FLOAT32


def zscore(context: GpuContext, x: Any, target: Any) -> None:
    """Gives each channel of each image mean 0 and variance 1, over its finite cells.

    The other cells become 0, and so does a constant channel.
    """
    for index in np.ndindex(x.shape[:2]):
        _Channel(context, x[index]).normalise(target[index])


class _Channel:
    def __init__(self, context: GpuContext, cells: Any) -> None:
        self._context, self._cells = context, cells
        self._dtype = zscore_type(context, cells.dtype)

    def _pieces(self) -> Iterator[tuple[Any, GpuArray]]:
        for index in _indices(self._context, self._cells.shape, 1):
            yield index, _on_device(self._context, self._cells[index], self._dtype)

    def _mapped(self, formula: str, cells: GpuArray, factor: float, shift: float) -> GpuArray:
        result, number = self._context.empty(cells.shape, self._dtype), self._dtype.type
        compute(self._context, formula, self._dtype, result, [cells, number(factor), number(shift)])
        return result

    def _terms(self, factor: float, shift: float) -> Iterator[GpuArray]:
        return (self._mapped(_SCALED_OR_ZERO, cells, factor, shift) for _, cells in self._pieces())

    def finite(self) -> int:
        return sum(int(one.sum()) for one in self._terms(0, -1))

    def normalise(self, target: Any) -> None:
        count = max(self.finite(), 1)
        largest = max(float(one.max()) for sign in (1, -1) for one in self._terms(sign, 0))
        # A power of two rounds nothing, and keeps the squares within range.
        most = np.finfo(self._dtype).maxexp - 2
        scale = 2.0 ** -min(max(frexp(largest)[1], -most), most)
        rough = sum(float(one.sum()) for one in self._terms(scale, 0)) / count
        # The second pass finds what the first one's rounding lost.
        rest = squares = 0.0
        for deviations in self._terms(scale, rough):
            rest += float(deviations.sum()) / count
            squares += float((deviations * deviations).sum()) / count
        variance = squares - rest**2
        factor = 1 / sqrt(variance) if variance > _NOISE * squares else 0
        for index, cells in self._pieces():
            deviations = self._mapped(_SCALED, cells, scale, rough)
            _store(target, index, self._mapped(_SCALED_OR_ZERO, deviations, factor, rest * factor))


def not_finite(context: GpuContext, cells: Any) -> int:
    """How many cells are infinite or NaN."""
    cells = cells if cells.ndim else cells[None]
    return int(cells.size and cells.size - _Channel(context, cells).finite())


def label_type(classes: int) -> DType:
    return np.min_scalar_type(classes - 1)


def argmax(context: GpuContext, scores: Any, target: Any) -> int:
    """Writes each cell's best channel to `target`, (N, 1, ...), and counts the cells with a NaN.

    Those get label 0.
    """
    spoiled = 0
    for image in range(scores.shape[0]):
        for index in _indices(context, scores.shape[2:], scores.shape[1]):
            piece = _on_device(context, scores[(image, slice(None), *index)], scores.dtype)
            is_spoiled: Any = np.isnan(piece.max(axis=0))
            spoiled += int(is_spoiled.sum())
            _store(target, (image, 0, *index), np.where(is_spoiled, 0, piece.argmax(axis=0)))
    return spoiled


def _indices(context: GpuContext, shape: Shape, channels: int) -> Iterator[tuple[slice, ...]]:
    """Boxes that cover `shape`, and of which `channels` fit the device."""
    room = min(memory_limit(context) // 2, context.device.max_buffer) // _BYTES_A_CELL
    cells = min(room, _MOST_CELLS) // channels
    sides = [max(cells // prod(shape[axis + 1 :]), 1) for axis in range(len(shape))]
    cuts = ([slice(at, at + side) for at in range(0, n, side)] for n, side in zip(shape, sides))
    return product(*cuts)


def _on_device(context: GpuContext, cells: Any, dtype: DType) -> GpuArray:
    return cells if isinstance(cells, GpuArray) else context.array(cells, dtype)


def _store(target: Any, index: Any, cells: Any) -> None:
    target[index] = cells if isinstance(target, GpuArray) else cells.astype(target.dtype).get()
