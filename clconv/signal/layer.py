"""The convolution of two real arrays, as a call of `conv`.

Axes that are not convolved broadcast. Those that only the larger array has are the batch, those
that both have are groups, and those that only the smaller has are a group's filters.
"""

from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from clconv.arrays.context import GpuContext
from clconv.core.device import Device
from clconv.core.elements import DType
from clconv.core.options import Shape
from clconv.core.pieces import Block, as_slice
from clconv.core.window import MAX_RANK
from clconv.families.conv.job import ConvJob, conv_job, conv_options, conv_problem
from clconv.families.registry import ranked, refusal
from clconv.ops.conv import conv


class Pairing(NamedTuple):
    """The cells `kept` of the full convolution along `axes` of arrays of two shapes."""

    first: Shape
    second: Shape
    axes: Shape
    kept: Block

    @classmethod
    def of(cls, first: Shape, second: Shape, mode: str, axes: Shape) -> "Pairing":
        """Where either array has one cell, convolving is broadcasting."""
        real = tuple(axis for axis in sorted(axes) if first[axis] > 1 < second[axis])
        kept = []
        for axis, (n, k) in enumerate(zip(first, second)):
            if axis not in real and n != k and 1 not in (n, k):
                raise ValueError(
                    f"incompatible shapes for in1 and in2: {first} and {second}; on axis {axis}, "
                    "which is not convolved, they must be equal or one"
                )
            full = n + k - 1 if axis in real else max(n, k)
            valid = abs(n - k) + 1 if axis in real else full
            length = {"full": full, "same": n, "valid": valid}[mode]
            kept.append(range((full - length) // 2, (full - length) // 2 + length))
        return cls(first, second, real, tuple(kept))

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.kept))

    @property
    def terms(self) -> int:
        """The most products in one result."""
        return prod(min(self.first[axis], self.second[axis]) for axis in self.axes)

    def with_parts(self, first: int, second: int) -> "Pairing":
        """With two more axes, for each part of the first array times each of the second."""
        kept = (*self.kept, range(first), range(second))
        return Pairing((*self.first, first, 1), (*self.second, 1, second), self.axes, kept)

    def without(self, axis: int) -> "Pairing":
        """For one of the second array's cells on that axis, which is then kept whole."""

        def changed(entries: tuple[Any, ...], entry: Any) -> tuple[Any, ...]:
            return (*entries[:axis], entry, *entries[axis + 1 :])

        others = tuple(one for one in self.axes if one != axis)
        kept = changed(self.kept, range(self.first[axis]))
        return Pairing(self.first, changed(self.second, 1), others, kept)


class Layer:
    """For a pairing on up to three axes."""

    def __init__(self, pairing: Pairing) -> None:
        first, second, axes, kept = pairing
        self.swaps = prod(second[i] for i in axes) > prod(first[i] for i in axes)
        image, filters = (second, first) if self.swaps else (first, second)
        image_cells, filter_cells, pads = [], [], []
        for axis, (n, k, own) in enumerate(zip(image, filters, kept)):
            if axis in axes:
                low, high = k - 1 - own.start, own.stop - n
                pads.append((max(low, 0), max(high, 0)))
                image_cells.append(range(max(-low, 0), n + min(high, 0)))
                filter_cells.append(range(k))
            else:
                image_cells.append(own if n > 1 else range(1))
                filter_cells.append(own if k > 1 else range(1))
        self._cells = tuple(image_cells), tuple(filter_cells)

        def role(axis: int) -> int:
            """The batch, the groups, a group's filters, and the axes that are convolved."""
            has_one = len(filter_cells[axis]) == 1, len(image_cells[axis]) == 1
            return 3 if axis in axes else 0 if has_one[0] else 2 if has_one[1] else 1

        self._order = tuple(sorted(range(len(kept)), key=role))
        self._shape = pairing.shape
        batch, groups, width = (
            prod(n for axis, n in enumerate(self._shape) if role(axis) == own) for own in range(3)
        )
        size, taps = ([len(cells[axis]) for axis in axes] or [1] for cells in self._cells)
        self._shapes = (batch, groups, *size), (groups * width, 1, *taps)
        self.options: dict[str, Any] = {"padding": pads or 0, "groups": groups, "flip": True}

    def images(self, array: Any) -> Any:
        """Of the first array, or if it `swaps` of the second."""
        return self._arranged(array, 0)

    def filters(self, array: Any) -> Any:
        return self._arranged(array, 1)

    def _arranged(self, array: Any, operand: int) -> Any:
        cells = array[(*map(as_slice, self._cells[operand]), ...)]
        return cells.transpose(self._order).reshape(self._shapes[operand])

    def result(self, y: Any) -> Any:
        """In the pairing's shape, but not always in C order."""
        ordered = y.reshape([self._shape[axis] for axis in self._order])
        return ordered.transpose(tuple(np.argsort(self._order).tolist()))

    def job(self, method: str, dtype: DType, keeps_filters: bool = False) -> ConvJob:
        padding, groups = self.options["padding"], self.options["groups"]
        options = conv_options(1, padding, 1, groups, True, "zeros", "channels_first", method)
        problem = conv_problem(*self._shapes, options, dtype)
        return conv_job(problem, "forward", method, keeps_filters=keeps_filters)


@lru_cache(maxsize=256)
def is_one_layer(pairing: Pairing, method: str, dtype: DType, device: Device) -> bool:
    """A GPU transforms a long line only if the filters have no other axis."""
    if len(pairing.axes) > MAX_RANK:
        return False
    return len(pairing.axes) < 2 or not refusal(Layer(pairing).job(method, dtype), device)


def fewest_taps(pairing: Pairing) -> int:
    return min(pairing.axes, key=pairing.second.__getitem__)


@lru_cache(maxsize=256)
def seconds(
    pairing: Pairing, method: str, dtype: DType, device: Device, keeps_filters: bool = False
) -> float:
    """By the cost model."""
    if not is_one_layer(pairing, method, dtype, device):
        axis = fewest_taps(pairing)
        return pairing.second[axis] * seconds(pairing.without(axis), method, dtype, device)
    job = Layer(pairing).job(method, dtype, keeps_filters)
    return inf if refusal(job, device) else ranked(job, device)[0].seconds


def convolved(
    pairing: Pairing, first: Any, second: Any, method: str, dtype: DType, context: GpuContext
) -> Any:
    """In `dtype`. What `conv` cannot take at once is summed on the device, plane by plane."""
    if is_one_layer(pairing, method, dtype, context.device):
        layer = Layer(pairing)
        first, second = (second, first) if layer.swaps else (first, second)
        operands = layer.images(first), layer.filters(second)
        y = conv(*operands, **layer.options, algorithm=method, dtype=dtype, context=context)
        return layer.result(y)
    axis, first = fewest_taps(pairing), context.array(first, dtype)
    total = context.zeros(pairing.shape, dtype)
    kept, before = pairing.kept[axis], (slice(None),) * axis
    for tap in range(pairing.second[axis]):
        plane = second[(*before, slice(tap, tap + 1))]
        cells = range(max(kept.start, tap), min(kept.stop, tap + pairing.first[axis]))
        if cells:
            term = convolved(pairing.without(axis), first, plane, method, dtype, context)
            part = total[(*before, slice(cells.start - kept.start, cells.stop - kept.start))]
            part += term[(*before, slice(cells.start - tap, cells.stop - tap))]
    return total
