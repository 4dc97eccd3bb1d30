"""The windows that the transforms read and write: in the source, the target and the filters.

The phases of a stride belong to the channels of "x" and of "w", and all share the windows of "y".
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.correlation import Correlation
from clconv.core.options import Shape
from clconv.core.plan import Pointer
from clconv.families.conv.direct.tiled import passes
from clconv.families.conv.job import ConvProblem
from clconv.families.conv.winograd.matrices import Tile
from clconv.families.conv.winograd.split import AxisSplit
from clconv.families.conv.winograd.tiled.grid import tile_grid
from clconv.schedules.tiled.walks import Digit, Digits, View, bounds_of

#: For each axis, a coordinate for each of its phases.
Coordinates = Sequence[Sequence[int]]


class Windows(NamedTuple):
    """One starts at each element of `view` and each phase, and extends along `cells`."""

    view: View
    cells: Digits
    #: Where each phase starts; the view starts with the first.
    firsts: Coordinates
    #: Past these, a phase's cells count as zeros whatever the padding mode.
    lasts: Coordinates | None = None

    def table(self) -> NDArray[np.int64]:
        """For each phase: the offset and the code of its start, and its last cell as a `mirror`."""
        bounds = self.view.bounds
        starts = [bounds.place(at) for at in product(*self.firsts)]
        mirrors = [bounds.mirror] * len(starts)
        if self.lasts:
            mirrors = [bounds.place(at).code + bounds.guards for at in product(*self.lasts)]
        return np.array([(*start, end) for start, end in zip(starts, mirrors)], np.int64)


def active_axes(tile: Tile) -> Shape:
    return tuple(i for i, axis in enumerate(tile) if axis.points > 1)


def source_windows(gather: Correlation, splits: Sequence[AxisSplit], tile: Tile) -> Windows:
    """A row for each tile, and the cells of its patch."""
    firsts = [list(dict.fromkeys(phase.source for phase in split.phases)) for split in splits]
    lasts = None
    if max(gather.source_step) > 1:
        # A stride leaves cells that no window reads, and a tile that overhangs must not either.
        lasts = [
            [one.source + step * (cells - 1 + dilation * (len(one.taps) - 1)) for one in phases]
            for (_, dilation, cells, phases), step in zip(splits, gather.source_step)
        ]
    return _image(gather, splits, tile, True, firsts, lasts)


def target_windows(gather: Correlation, splits: Sequence[AxisSplit], tile: Tile) -> Windows:
    """A row for each tile, and its own cells."""
    firsts = [list(dict.fromkeys(phase.target for phase in split.phases)) for split in splits]
    return _image(gather, splits, tile, False, firsts, None)


def _image(
    gather: Correlation, splits: Sequence[AxisSplit], tile: Tile, of_source: bool,
    firsts: Coordinates, lasts: Coordinates | None,
) -> Windows:  # fmt: skip
    tensor = gather.source if of_source else gather.target
    steps, grid = gather.source_step if of_source else gather.target_step, tile_grid(splits, tile)
    lengths = [axis.points if of_source else axis.outputs for axis in tile]
    reach = []
    for i, (axis, on) in enumerate(zip(tile, grid)):
        extent = on.remainders - 1 + on.dilation * ((on.tiles - 1) * axis.outputs + lengths[i] - 1)
        least, most = min(firsts[i]), max(firsts[i]) + steps[i] * extent
        if lasts and least < most:
            # The axis needs a field, with room for the distance between any two of its cells.
            least = min(least, -1, tensor.size[i] - 1 - (most - least))
        reach.append((least, most))
    bounds = bounds_of(tensor, reach, gather.mode * of_source)
    origins = [
        digit
        for i, (axis, on) in enumerate(zip(tile, grid))
        for digit in (
            bounds.digit(i, on.tiles, steps[i] * on.dilation * axis.outputs),
            bounds.digit(i, on.remainders, steps[i]),
        )
    ]
    view = View(
        Pointer(gather.source_name, gather.dtype)
        if of_source
        else Pointer(gather.target_name, gather.target_dtype),
        passes.positions(gather, tensor, origins),
        (Digit(tensor.channels, tensor.channel_pitch),),
        start=bounds.place([own[0] for own in firsts]),
        bounds=bounds,
    )
    cells = (bounds.digit(i, lengths[i], steps[i] * grid[i].dilation) for i in active_axes(tile))
    return Windows(view, tuple(cells), firsts, lasts)


def filter_windows(problem: ConvProblem, splits: Sequence[AxisSplit], tile: Tile) -> Windows:
    """A row for each filter, and its taps. The tap that a short phase lacks is out of bounds."""
    w = problem.tensor("w")
    firsts = [[phase.taps[0] for phase in split.phases] for split in splits]
    steps = [split.phases[0].taps.step for split in splits]
    ends = (
        [first + i * step for first in own for i in (0, axis.taps - 1)]
        for own, step, axis in zip(firsts, steps, tile)
    )
    bounds = bounds_of(w, ((min(own), max(own)) for own in ends))
    view = View(
        Pointer("w", problem.dtype),
        (Digit(w.batch, w.batch_pitch),),
        (Digit(w.channels, w.channel_pitch),),
        start=bounds.place([own[0] for own in firsts]),
        bounds=bounds,
    )
    taps = tuple(bounds.digit(i, tile[i].taps, steps[i]) for i in active_axes(tile))
    return Windows(view, taps, firsts)
