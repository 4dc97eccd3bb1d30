"""The guard's arguments and tables on CPUs; see conv/winograd/vector/lib/guard.mako."""

from dataclasses import dataclass
from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clconv.core.layout import dense_pitches
from clconv.core.options import Shape
from clconv.families.conv.winograd.guard import trusted_range
from clconv.families.conv.winograd.vector.phases import Phases
from clconv.families.conv.winograd.vector.tiling import WinogradPass
from clconv.schedules.vector.staging import StagedBox
from clconv.schedules.vector.workers import INDEX


class Guard(NamedTuple):
    range: int
    #: The window of the shortest phase, and the one that widens it to the longest's.
    shortest: Shape
    longer: Shape
    #: Of the scales, which lie as the staged cells do.
    pitch: Shape
    tile_results: int
    #: The room in each list of results.
    list_length: int


class TileResult(NamedTuple):
    """From a tile's first result to another: among the scales, and in the box of results."""

    scale: int
    result: int


@dataclass(frozen=True)
class GuardedBox:
    kernel: WinogradPass
    staged: StagedBox

    @property
    def scales(self) -> int:
        """With room for a last vector to run past the end."""
        return prod(self.staged.lengths) + self.kernel.params.lanes

    def guard(self) -> Guard:
        kernel, phases = self.kernel, self.kernel.phases
        return Guard(
            range=trusted_range(kernel.tile, kernel.gather.dtype, phases.summed),
            shortest=phases.shortest,
            longer=tuple(1 + most - least for most, least in zip(phases.window, phases.shortest)),
            pitch=dense_pitches(self.staged.lengths),
            tile_results=prod(kernel.tiling.outputs),
            list_length=prod(self.staged.box) + kernel.params.rows,
        )

    def tables(self, result_pitch: Shape, channels: int) -> dict[str, ArrayLike]:
        """Each result of a tile; and the staged cell of each weight of so many channels."""
        kernel, layer = self.kernel, self.kernel.layer
        scale_pitch = kernel.cell_pitches(dense_pitches(self.staged.lengths))
        in_tile = _in_tile(kernel.tiling.outputs, scale_pitch, kernel.cell_pitches(result_pitch))
        staged = self.staged.tap_offsets(layer.source.gather.phases[0])
        taps, lanes = _weights_in_turn(layer.phases, layer.is_whole, channels)
        return {"in_tile": in_tile, "steps": staged[taps] + lanes}


def _in_tile(outputs: Shape, scale_pitch: Shape, result_pitch: Shape) -> NDArray[np.int64]:
    """A table of `TileResult`."""
    return _coordinates(outputs) @ np.array([scale_pitch, result_pitch], INDEX).T


@cache
def _coordinates(outputs: Shape) -> NDArray[np.int64]:
    return np.indices(outputs, INDEX).reshape(3, -1).T


@lru_cache(maxsize=256)
def _weights_in_turn(phases: Phases, is_whole: bool, channels: int) -> NDArray[np.int64]:
    """The place in the window and the channel of each, phase after phase, as they are packed."""
    weights = [
        (tap.in_window, channel)
        for own in phases.tap_places
        for channel in range(channels)
        for tap in (sorted(own, key=lambda tap: tap.in_w) if is_whole else own)
    ]
    return np.array(weights, INDEX).T
