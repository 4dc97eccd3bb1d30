"""Where the points of a strided pass lie, so that few products leave out all that are zero.

A *slot* is one phase at one point. A short phase has none at the tile's last point; see split.py.
The phases of a point lie side by side, as further channels of its matrix, and the points with
equally many make a *block*, which is one batched product. With 3 taps and stride 2 on two axes, a
tile of 4 x 4 outputs has 81 slots in three blocks::

    phases at each point      4 4 4 4 2
                              4 4 4 4 2       16 points of 4 phases
                              4 4 4 4 2        8 points of 2
                              4 4 4 4 2        1 point  of 1
                              2 2 2 2 1
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.families.conv.winograd.matrices import Tile
from clconv.families.conv.winograd.split import AxisSplit


class Block(NamedTuple):
    first: int
    points: int
    phases: int


def slot_count(splits: Sequence[AxisSplit], tile: Tile) -> int:
    """The products of a tile, for each channel and filter."""
    return prod(
        sum(axis.outputs + len(phase.taps) - 1 for phase in split.phases)
        for split, axis in zip(splits, tile)
    )


class Slots:
    """Those of a tensor that has the phases, or if `is_shared`, of the one that they all share."""

    def __init__(self, splits: Sequence[AxisSplit], tile: Tile, is_shared: bool = False) -> None:
        self._tile, self._is_shared = tile, is_shared
        self._is_long = [
            [len(phase.taps) == axis.taps for phase in split.phases]
            for split, axis in zip(splits, tile)
        ]
        kinds = (((a.points - 1, len(own)), (1, sum(own))) for a, own in zip(tile, self._is_long))
        points: Counter[int] = Counter()
        for axes in product(*kinds):
            points[prod(phases for _, phases in axes)] += prod(length for length, _ in axes)
        #: Those with the most phases first.
        self.blocks: list[Block] = []
        self.total = 0
        for phases, length in sorted(points.items(), reverse=True):
            if phases and length:
                self.blocks.append(Block(self.total, length, 1 if is_shared else phases))
                self.total += length * self.blocks[-1].phases

    @cached_property
    def table(self) -> NDArray[np.int32]:
        """For each phase and point: the point's first slot, or -1 if this phase has none there;
        how many phases the point has; and this one's place among them."""
        axes = (
            np.array([[True] * (axis.points - 1) + [is_long] for is_long in own])
            for axis, own in zip(self._tile, self._is_long)
        )
        present = reduce(np.kron, axes)
        order = np.argsort(-present.sum(0), kind="stable")
        if self._is_shared:
            present = present.max(0, keepdims=True)
        phases = present.sum(0)
        firsts = np.empty_like(phases)
        firsts[order] = phases[order].cumsum() - phases[order]
        columns = np.broadcast_arrays(np.where(present, firsts, -1), phases, present.cumsum(0) - 1)
        return np.stack(columns, axis=-1).astype(np.int32)
