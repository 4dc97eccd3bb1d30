"""How a CPU's register tiles cover a fold of a plane; see filter/lib/register_tiles.mako."""

from collections.abc import Sequence
from math import ceil, gcd
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import DType
from clconv.core.options import Shape, ceil_div
from clconv.families.filter.launches import Part
from clconv.families.filter.planes import Fold

#: The register tile of a fold: so many lines of a plane or of the ring, each so many vectors long.
LINES, COLUMNS = 4, 3
#: Runs along a row would need too long a register tile under more cells to a pixel than this.
_MOST_COLOURS = 8
#: A slack that lets every sum be doubted, and still fits a lane.
_MOST_SLACK = 2**30


class FoldRow(NamedTuple):
    """A row of the table `folds`. The fields of a `Cover` follow the first."""

    to: int
    line_step: int
    groups: int
    group_step: int
    tiles: int
    tile_step: int
    column_step: int
    #: Its part of `offsets`: each line that it reads.
    first_offset: int
    offsets: int
    #: Its part of `lengths`: the taps of each run. Lone taps come first, then pairs.
    first_run: int
    runs: int
    lone_taps: int
    pairs: int
    first_weight: int
    #: The taps of a scan, or zero.
    scanned: int
    #: For smoothing: the number of the offset under the largest weight, and the most roundings by
    #: which a window of equal cells can miss their value. That is zero if it does not smooth.
    centre: int = 0
    slack: int = 0
    #: Whether some weight is not positive, so that equal infinities sum to a NaN.
    is_mixed: int = 0
    #: The number of the first offset that all of a tile's lines read, if they share several; or 0.
    shared: int = 0


class Cover(NamedTuple):
    """How a fold covers its plane. A line step of zero stands for the ring's slot."""

    line_step: int
    groups: int
    group_step: int
    tiles: int
    tile_step: int
    column_step: int

    def end(self, lanes: int, width: int) -> int:
        """Where the first line of the last register tile ends."""
        last = (self.groups - 1) * self.group_step + (self.tiles - 1) * self.tile_step
        return last + (width // lanes - 1) * self.column_step + lanes


class Lines:
    """A fold's taps as runs. A tile's lines lie `spacing` cells apart on the axis `along`."""

    def __init__(self, fold: Fold, height: int, along: int | None = None, spacing: int = 1) -> None:
        self.fold, self.height, self.along, self.spacing = fold, height, along, spacing
        count = len(fold.planes)
        self.order, self.lengths = np.arange(count), np.ones(count, np.int64)
        if along is not None:
            at, rest = np.divmod(fold.places[:, along], spacing)
            others = np.column_stack([np.delete(fold.places, along, 1), fold.planes, rest])
            order = np.lexsort((at, *others.T))
            goes_on = ~np.diff(others[order], axis=0).any(1) & (np.diff(at[order]) == 1)
            lengths = np.diff([0, *np.flatnonzero(~goes_on) + 1, count])
            self.order = order[np.repeat(lengths, lengths).argsort(kind="stable")]
            self.lengths = np.sort(lengths)
        self.loads = count + (height - 1) * len(self.lengths)

    def offsets(self, of_taps: NDArray[np.int64], step: int) -> NDArray[np.int64]:
        """Of each line that each run reads."""
        firsts = of_taps[self.order[np.cumsum(self.lengths) - self.lengths]]
        reads = self.lengths + self.height - 1
        within = np.arange(self.loads) - np.repeat(np.cumsum(reads) - reads, reads)
        return np.asarray(np.repeat(firsts, reads) + within * step)

    def flatness(self, dtype: DType) -> dict[str, int]:
        """The fields of a `FoldRow` for smoothing."""
        if not self.fold.smooths or self.fold.scans:
            return {}
        with np.errstate(all="ignore"):
            weights = self.fold.weights[self.order].astype(dtype).astype(np.longdouble)
            # Each addition errs by its own sum's rounding, or if subnormal by a whole one.
            added = max(abs(weights).cumsum().sum(), len(weights) / 2) + 2
            slack = np.fmin(added + abs(weights.sum() - 1) / (np.finfo(dtype).eps / 2), _MOST_SLACK)
        tap = int(weights.argmax())
        centre = tap + (self.height - 1) * int((np.cumsum(self.lengths) <= tap).sum())
        longest = int(self.lengths[-1])
        return {
            "centre": centre,
            "slack": ceil(slack),
            "is_mixed": int(weights.min() <= 0),
            "shared": self.loads - longest if longest > self.height else 0,
        }

    def cover(self, extent: Sequence[int], pitches: Shape, lanes: int, width: int) -> Cover:
        """`extent` and `pitches` are those of the plane's axes. A tile is `width` wide."""
        inner, pitch = pitches[-1], pitches[-2]
        columns = extent[-1] * inner
        rows = 1 + sum((n - 1) * step for n, step in zip(extent[:-1], pitches)) // pitch
        span, height = (rows - 1) * pitch + columns, self.height

        def stacked(line_step: int, groups: int, group_step: int, length: int) -> Cover:
            return Cover(line_step, groups, group_step, ceil_div(length, width), width, lanes)

        if self.along == 0 or height == 1:
            ways = [stacked(0, 1, 0, span), stacked(0, rows, pitch, columns)]
        elif self.along is None:
            flat = Cover(width, 1, 0, ceil_div(span, height * width), height * width, lanes)
            ways = [flat, stacked(pitch, ceil_div(rows, height), height * pitch, columns)]
        else:
            step = self.spacing * pitches[self.along - 1]
            block, lines_are_rows = height * step, self.along == len(pitches) - 1
            ways = [
                stacked(step, ceil_div(span, block), block, columns if lines_are_rows else step)
            ]
            if self.along == len(pitches) and not self.fold.scans:
                tiles = ceil_div(span, COLUMNS * block)
                ways.append(Cover(step, step // lanes, lanes, tiles, COLUMNS * block, block))
        return min(ways, key=lambda way: way.groups * way.tiles)


def best_lines(fold: Fold, part: Part, lanes: int) -> Lines:
    """Those with the fewest loads."""
    axes, inner, _ = part.image
    row = len(axes) - 1
    spread = [int(axis) for axis in np.flatnonzero(fold.places.any(0))]
    if fold.scans:
        return Lines(fold, len(fold.planes), spread[0], int(fold.places[1].max()))
    if part.fold == "rank":
        return Lines(fold, 1)
    ways = [Lines(fold, LINES)]
    for axis in reversed(spread):
        if axis < row and axes[axis].out > 1:
            ways.append(Lines(fold, LINES, axis))
        elif axis == row and inner <= _MOST_COLOURS:
            # Taps that lie whole vectors apart load the same ones.
            ways.append(Lines(fold, LINES, row, lanes // gcd(lanes, inner)))
    return min(ways, key=lambda way: way.loads)
