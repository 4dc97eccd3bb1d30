"""A stencil on GPUs: a group marches through a tile; see planes.py and filter/tiled.mako."""

from math import inf, prod
from typing import NamedTuple

import numpy as np

from clconv.core.device import Device
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Launch, Plan
from clconv.families.filter.launches import Part, TileAxis, index_tables, one_launch
from clconv.families.filter.networks import network_for, steps_of
from clconv.families.filter.plain import gpu_seconds
from clconv.families.filter.planes import Fold, Layout, folds_of, halos_of
from clconv.schedules.vector import search

_ITEMS = 128
#: The cells of a plane that an item folds at once, so that they share each tap's offset and weight.
CELLS = 4
#: Local memory holds so many offsets: two for each row of a plane, and one for each column.
LISTED = 768
#: Its planes get one of these sizes, since each is a build.
_ROOM_BYTES = (12 * 1024, 24 * 1024, 40 * 1024)
#: Staging or writing a cell, and a barrier for each item, cost as much as so many taps.
_COPY_TAPS, _BARRIER_TAPS = 4, 8


class TiledTiling(NamedTuple):
    axes: tuple[TileAxis, ...]
    #: Of a plane.
    rows: int
    columns: int
    #: Where the staged plane starts, then the fields of `Layout`.
    staged: int
    ring: int
    slot: int
    end: int
    folds: int


class TiledFold(NamedTuple):
    """A row of the table `folds`. It makes the first `cells` of a plane, halos and all."""

    to: int
    cells: int
    first_tap: int
    taps: int
    smooths: int


class TiledKernel:
    def __init__(self, part: Part, device: Device) -> None:
        self._device, self._items = device, min(_ITEMS, device.max_items)
        *outer, _ = real = [axis.size > 1 or axis.taps > 1 for axis in part.image.axes]
        # An image of two axes is one plane: marching would give each row barriers of its own.
        order = (*sorted(range(len(outer)), key=real.__getitem__), len(outer))
        self.part = part = part.reordered(order)
        self._axes = part.image.axes
        rooms = [n for n in _ROOM_BYTES if n + 8 * LISTED <= device.local_bytes]
        self._rooms = [nbytes // part.value.itemsize for nbytes in rooms] or [0]
        ways = [self._best_tile(folds) for folds in folds_of(part)]
        self.seconds, self._tile, self._folds = min(ways, key=lambda way: way[0])

    def _best_tile(self, folds: list[Fold]) -> tuple[float, Shape, list[Fold]]:
        first, *middle, row = self._axes
        halos, starts = halos_of(folds), [4 * first.taps, *[8] * len(middle), 32]
        if first.taps == 1:
            # Without a ring there is room for a plane that dwarfs its halo.
            starts[-2:] = (min(max(16, 2 * axis.taps), 64) for axis in (middle[-1], row))
        ladders = [search.Ladder.cutting(axis.out, 1, n) for axis, n in zip(self._axes, starts)]
        if prod(axis.out for axis in middle) == 1:
            ladders[-1] = search.Ladder.cutting(row.out, 1, 512 / self.part.image.inner)
        tile = search.descend(lambda tile: self._seconds(folds, halos, tile), ladders)
        fits = self._fullness(*self._shape(folds, halos, tile)) <= 1
        return self._seconds(folds, halos, tile) if fits else inf, tile, folds

    def _shape(
        self, folds: list[Fold], halos: list[Shape], tile: Shape
    ) -> tuple[Shape, list[int], Layout]:
        """A plane's pitches, the cells of each plane, and where they lie."""
        inner = self.part.image.inner
        staged = [length + axis.taps - 1 for length, axis in zip(tile[1:], self._axes[1:])]
        pitches = dense_pitches((*staged, inner))[:-1]
        sizes = [prod(staged) * inner] + [
            inner
            + sum((n + more - 1) * pitch for n, more, pitch in zip(tile[1:], halo[1:], pitches))
            for halo in halos[1:]
        ]
        return pitches, sizes, Layout.of(folds, sizes, self._axes[0].taps)

    def _fullness(self, pitches: Shape, sizes: list[int], layout: Layout) -> float:
        listed = 2 * sizes[0] // pitches[-2] + pitches[-2]
        return max(layout.end / max(self._rooms[-1], 1), listed / LISTED)

    def _seconds(self, folds: list[Fold], halos: list[Shape], tile: Shape) -> float:
        pitches, sizes, layout = self._shape(folds, halos, tile)
        planes, step = tile[0] + self._axes[0].taps - 1, self._items * CELLS
        taps = (planes * sizes[0] + tile[0] * sizes[-1]) * _COPY_TAPS
        for fold, cells in zip(folds, sizes[1:]):
            own = round_up(cells, step) * steps_of(self.part, len(fold.planes))
            own += self._items * _BARRIER_TAPS
            taps += own * (tile[0] if fold is folds[-1] else planes)
        groups = prod(ceil_div(axis.out, length) for axis, length in zip(self._axes, tile))
        seconds = gpu_seconds(self.part, groups * self._items, groups * taps, self._device)
        # The search must find its way back from a tile that is too large.
        return seconds * max(self._fullness(pitches, sizes, layout), 1) ** 4

    def plan(self) -> Plan:
        assert self.seconds < inf, "no tile fits local memory"
        part, folds, tile = self.part, self._folds, self._tile
        pitches, sizes, layout = self._shape(folds, halos_of(folds), tile)
        firsts = np.cumsum([0, *(len(fold.planes) for fold in folds)]).tolist()
        rows = [
            TiledFold(to, cells, first, len(fold.planes), fold.smooths)
            for fold, to, cells, first in zip(folds, layout.starts[1:], sizes[1:], firsts)
        ]
        offsets = [layout.offsets(fold.planes, fold.places, pitches) for fold in folds]
        pointers, tables = index_tables(part.is_wide, folds=rows, offsets=np.concatenate(offsets))
        axes = tuple(TileAxis(n, ceil_div(axis.out, n)) for axis, n in zip(self._axes, tile))
        tiling = TiledTiling(
            axes, sizes[0] // pitches[-2], pitches[-2], layout.starts[0], layout.ring, layout.slot,
            layout.end, len(folds),
        )  # fmt: skip
        room = next(room for room in self._rooms if room >= layout.end)
        launch = Launch(
            "filter/tiled",
            part.params(room=room, network=network_for(part)),
            {**part.arguments(), **pointers, "tiling": tiling},
            (prod(axis.tiles for axis in axes),),
            self._items,
            part.is_wide,
            room * part.value.itemsize + LISTED * (8 if part.is_wide else 4),
        )
        weights = np.concatenate([fold.weights for fold in folds])
        return part.completed(one_launch(launch, tables), weights)
