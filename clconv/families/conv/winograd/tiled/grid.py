"""How tiles cover a pass's target, or each phase of it."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from clconv.core.options import ceil_div
from clconv.families.conv.winograd.matrices import Tile
from clconv.families.conv.winograd.split import AxisSplit


class AxisGrid(NamedTuple):
    """Under dilation, the cells of each remainder have tiles of their own."""

    dilation: int
    #: Those that have cells, and the tiles of each.
    remainders: int
    tiles: int


def tile_grid(splits: Sequence[AxisSplit], tile: Tile) -> list[AxisGrid]:
    return [
        AxisGrid(dilation, min(dilation, cells), ceil_div(cells, dilation * axis.outputs))
        for (_, dilation, cells, _), axis in zip(splits, tile)
    ]


def tile_count(splits: Sequence[AxisSplit], tile: Tile) -> int:
    """In one image."""
    return prod(on.remainders * on.tiles for on in tile_grid(splits, tile))
