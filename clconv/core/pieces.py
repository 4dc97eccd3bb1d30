"""Cutting axes into blocks, and finding the cells, halo included, that a block depends on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clconv.core.options import Shape, ceil_div, largest
from clconv.core.window import Window

#: Some cells of an axis: a run, which can be read in place, or a list, which must be gathered.
Cells: TypeAlias = slice | NDArray[np.intp]
Region: TypeAlias = tuple[Cells, ...]
Block: TypeAlias = tuple[range, ...]
#: A block that is this many halos long spends little of its time on them.
_HALOS_PER_BLOCK = 4


class Axis(NamedTuple):
    """A direction in which work can be cut."""

    length: int
    #: Blocks shorter than this are a last resort.
    least: int = 1
    #: Whether its blocks add to the same result.
    summed: bool = False


class Line(NamedTuple):
    """One axis of a `Window`."""

    size: int
    span: int
    stride: int
    low: int
    high: int
    out: int

    def axis(self, adjoint: bool = False, summed: bool = False) -> Axis:
        """Over the outputs or, for the adjoint, the inputs."""
        halo = _HALOS_PER_BLOCK * max(self.span - self.stride, 0)
        if adjoint:
            return Axis(self.size, max(halo, self.stride), summed)
        return Axis(self.out, max(ceil_div(halo, self.stride), 1), summed)


def lines(window: Window) -> list[Line]:
    fields = (window.size, window.span, window.stride, window.low, window.high, window.out)
    return [Line(*axis) for axis in zip(*fields)]


def with_lines(window: Window, cut: Sequence[Line]) -> Window:
    size, _, _, low, high, out = zip(*cut)
    return replace(window, size=size, low=low, high=high, out=out)


def as_slice(cells: range) -> slice:
    return slice(cells.start, cells.stop)


def padded_cells(start: int, stop: int, size: int, mode: str) -> NDArray[np.intp]:
    """The cell that each coordinate stands for, under a padding mode other than zeros."""
    at = np.arange(start, stop)
    if mode == "replicate" or size == 1:
        return np.asarray(at.clip(0, size - 1))
    if mode == "circular":
        return np.asarray(at % size)
    edge = mode == "symmetric"
    period = 2 * (size - 1 + edge)
    at %= period
    return np.where(at < size, at, period - edge - at)


def forward_cut(line: Line, outputs: range, mode: str = "zeros") -> tuple[Line, Cells]:
    """The line that makes only `outputs`, and the input cells that it reads."""
    if len(outputs) == line.out:
        return line, slice(0, line.size)
    start = outputs.start * line.stride - line.low
    reach = (len(outputs) - 1) * line.stride + line.span
    first = min(max(start, 0), line.size)
    size = min(max(start + reach, first), line.size) - first
    # A mirror or a repeated edge finds its cells in the run itself, if that is long enough.
    pads_itself = mode == "zeros" or (mode != "circular" and reach - size < size)
    if size < reach and not pads_itself:
        cells = padded_cells(start, start + reach, line.size, mode)
        return Line(reach, line.span, line.stride, 0, 0, len(outputs)), cells
    low = min(max(-start, 0), reach)
    # In ceil mode the last window hangs past the padding, and must still do so.
    overhang = max(start + reach - line.size - line.high, 0)
    cut = Line(size, line.span, line.stride, low, reach - low - size - overhang, len(outputs))
    return cut, slice(first, first + size)


def windows_over(line: Line, inputs: range) -> range:
    """Outputs that include every window on `inputs`: at least one, which starts no later."""
    start = inputs.start + line.low
    first = min(ceil_div(start - line.span + 1, line.stride), start // line.stride, line.out - 1)
    first = max(first, 0)
    return range(
        first, max(min(ceil_div(inputs.stop + line.low, line.stride), line.out), first + 1)
    )


def adjoint_cut(line: Line, inputs: range) -> tuple[Line, Cells]:
    """The zero-padded line whose input is only `inputs`, and the output cells that reach it."""
    if len(inputs) == line.size:
        return line, slice(0, line.out)
    outputs = windows_over(line, inputs)
    low = inputs.start + line.low - outputs.start * line.stride
    high = max((len(outputs) - 1) * line.stride + line.span - low - len(inputs), 0)
    return Line(len(inputs), line.span, line.stride, low, high, len(outputs)), as_slice(outputs)


def folding_cut(line: Line, inputs: range) -> tuple[Line, Cells, slice]:
    """As `adjoint_cut`, where padding repeats cells; also where `inputs` lie in the new line.

    Either end can fold onto either, so both are kept. Whole strides are dropped from the two
    gaps between them and `inputs`.
    """
    margin = max(line.low, line.high) + 1
    kept, start, done = [], inputs.start, 0
    gaps = (
        (margin, min(inputs.start, line.size - margin)),
        (max(inputs.stop, margin), line.size - margin),
    )
    for gap_start, gap_stop in gaps:
        first = ceil_div(gap_start + line.low, line.stride)
        stop = min(ceil_div(gap_stop + line.low - line.span + 1, line.stride), line.out)
        count = min(stop - first, (gap_stop - gap_start) // line.stride)
        if count > 0:
            kept.append(np.arange(done, first))
            done = first + count
            start -= count * line.stride if gap_stop <= inputs.start else 0
    outputs = np.concatenate([*kept, np.arange(done, line.out)])
    size = line.size - (line.out - len(outputs)) * line.stride
    cells = outputs if kept else slice(0, line.out)
    return line._replace(size=size, out=len(outputs)), cells, slice(start, start + len(inputs))


def take(array: NDArray[Any], region: Region) -> NDArray[Any]:
    """A view if the region is all runs, or else a copy of no more than the region."""
    array = array[tuple(cells if isinstance(cells, slice) else slice(None) for cells in region)]
    listed = [axis for axis, cells in enumerate(region) if not isinstance(cells, slice)]
    if not listed:
        return array
    # Lists that are not adjacent would move their axes to the front, so list those between too.
    index = [
        np.arange(array.shape[axis])
        if isinstance(region[axis], slice)
        else np.asarray(region[axis])
        for axis in range(listed[0], listed[-1] + 1)
    ]
    return np.asarray(array[(slice(None),) * listed[0] + np.ix_(*index)])


class Partition(NamedTuple):
    """Axes in blocks of `lengths`. The blocks that add to one result are numbered in a row."""

    axes: tuple[Axis, ...]
    lengths: Shape

    def _counts(self) -> list[int]:
        return [ceil_div(axis.length, n) for axis, n in zip(self.axes, self.lengths)]

    @property
    def total(self) -> int:
        return prod(self._counts())

    @property
    def terms(self) -> int:
        """How many blocks add to each result."""
        return prod(count for axis, count in zip(self.axes, self._counts()) if axis.summed)

    def block(self, number: int) -> Block:
        counts, starts = self._counts(), [0] * len(self.axes)
        for axis in sorted(range(len(counts)), key=lambda i: (not self.axes[i].summed, -i)):
            number, position = divmod(number, counts[axis])
            starts[axis] = position * self.lengths[axis]
        return self.at(starts)

    def at(self, starts: Sequence[int]) -> Block:
        return tuple(
            range(start, min(start + n, axis.length))
            for start, n, axis in zip(starts, self.lengths, self.axes)
        )

    def middle(self) -> Block:
        """A block's worth from the middle, where no halo is likely to be clipped."""
        return self.at([(axis.length - n) // 2 for axis, n in zip(self.axes, self.lengths)])


def partition(axes: Sequence[Axis], fits: Callable[[Partition, Block], bool]) -> Partition | None:
    """The largest blocks that all fit, from cutting the first axes first; None if there are none.

    The search tries only the middle block, and the places where an earlier answer failed.
    """
    failures: list[Shape] = []

    def samples_fit(blocks: Partition) -> bool:
        return all(fits(blocks, block) for block in (blocks.middle(), *map(blocks.at, failures)))

    while blocks := largest_blocks(tuple(axes), samples_fit):
        every = map(blocks.block, range(blocks.total))
        failed = next((block for block in every if not fits(blocks, block)), None)
        if failed is None:
            return blocks
        starts = tuple(cells.start for cells in failed)
        if starts in failures:
            break
        failures.append(starts)
    return None


def largest_blocks(axes: tuple[Axis, ...], fits: Callable[[Partition], bool]) -> Partition | None:
    """The same, where `fits` judges all the blocks of a partition at once."""
    lengths = [axis.length for axis in axes]

    def fits_with(axis: int, length: int) -> bool:
        return fits(Partition(axes, (*lengths[:axis], length, *lengths[axis + 1 :])))

    for last_resort in (False, True):
        for number, axis in enumerate(axes):
            least = 1 if last_resort else min(axis.least, lengths[number])
            if not fits_with(number, least):
                lengths[number] = least
                continue
            most = max(largest(lengths[number], partial(fits_with, number)), least)
            # Equal blocks share one plan, and leave no sliver at the end.
            even = ceil_div(axis.length, ceil_div(axis.length, most))
            lengths[number] = even if fits_with(number, even) else most
            return Partition(axes, tuple(lengths))
    return None
