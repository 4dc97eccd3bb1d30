"""The guard's arguments and tables on CPUs; see conv/winograd/vector/lib/guard.mako."""

from dataclasses import dataclass
from math import prod, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clconv.core.layout import dense_pitches
from clconv.core.options import Shape
from clconv.families.conv.winograd.guard import trusted_range
from clconv.families.conv.winograd.vector.tiling import WinogradPass
from clconv.schedules.vector.staging import StagedBox, outer_sum
from clconv.schedules.vector.workers import record_table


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
        # The errors of phases that share a result add up, as those of taps do.
        summed = phases.depth // phases.channels
        return Guard(
            range=int(trusted_range(kernel.tile, kernel.gather.dtype) / sqrt(summed)),
            shortest=phases.shortest,
            longer=tuple(1 + most - least for most, least in zip(phases.window, phases.shortest)),
            pitch=dense_pitches(self.staged.lengths),
            tile_results=prod(kernel.tiling.outputs),
            list_length=prod(self.staged.box) + kernel.params.rows,
        )

    def tables(self, result_pitch: Shape, channels: int) -> dict[str, ArrayLike]:
        """Each result of a tile; and for each phase, the staged cell of each weight of so many channels."""
        kernel, layer = self.kernel, self.kernel.layer

        def offsets(pitch: Shape) -> ArrayLike:
            axes = zip(kernel.tiling.outputs, kernel.cell_pitches(pitch))
            return outer_sum(np.arange(count) * apart for count, apart in axes)

        staged = self.staged.tap_offsets(layer.source.gather.phases[0])
        listed = [
            sorted(own, key=lambda tap: tap.in_w) if layer.is_whole else own
            for own in layer.phases.tap_places
        ]
        lanes = np.arange(channels)[:, None]
        steps = [(lanes + staged[[tap.in_window for tap in own]]).ravel() for own in listed]
        scale, result = offsets(self.guard().pitch), offsets(result_pitch)
        return {
            "in_tile": record_table(TileResult, scale=scale, result=result),
            "steps": np.concatenate(steps),
        }
