"""What a pass is under any of Winograd's tiles."""

from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from clconv.core.correlation import AxisPhase, Correlation
from clconv.core.device import Device
from clconv.core.options import Shape
from clconv.families.conv.correlation import correlation
from clconv.families.conv.job import ConvJob
from clconv.families.conv.winograd.split import split_axes, split_taps
from clconv.families.conv.winograd.vector.phases import shared_phases
from clconv.families.conv.winograd.vector.transforms import (
    GATHER_ROLES,
    WEIGHT_ROLES,
    WinogradParams,
)
from clconv.schedules.vector.staging import StagedBox, Stager
from clconv.schedules.vector.workers import INDEX, RegisterTile, matrix_tile

#: A smaller problem does not repay a build for its narrow panel.
_OWN_BUILD_FLOPS = 2**27
#: Windows of these lengths share a build: a network's strided layers, and its others.
_COMMON_LENGTHS = {2, 3}


@lru_cache(maxsize=64)
def _params(tile: RegisterTile, lengths: Shape, roles: tuple[str, ...]) -> WinogradParams:
    """Equal ones are one object, which works out what it knows once."""
    types = (tile.dtype, tile.target_dtype, tile.lanes)
    return WinogradParams(*types, tile.rows, tile.columns, lengths=lengths, roles=roles)


class WinogradLayer:
    def __init__(self, job: ConvJob, device: Device) -> None:
        self.job, self.device = job, device
        self.gather = gather = correlation(job)
        given = job.problem.window.as_3d()
        #: The window that is tiled: the longest phase's.
        self.taps = split_taps(given.taps, given.stride, given.dilation)
        self.axes = split_axes(gather)
        self.grid = (gather.target.batch, *(axis.cells for axis in self.axes))
        self.dilation = tuple(axis.dilation for axis in self.axes)
        axis_taps = tuple(tuple(phase.taps for phase in axis.phases) for axis in self.axes)
        #: Whether its one phase has every tap, so that filters are copied as they are stored.
        self.is_whole = self.taps == given.taps == tuple(len(taps[0]) for taps in axis_taps)
        lengths = set(self.taps) - {1}
        self.params = params = _params(
            self._register_tile(),
            tuple(sorted(_COMMON_LENGTHS if lengths <= _COMMON_LENGTHS else lengths)),
            WEIGHT_ROLES if job.kind == "grad_weight" else GATHER_ROLES,
        )
        self.phases = shared_phases(
            self.taps, axis_taps, gather.tap_pitch, gather.depth, gather.width,
            job.kind == "grad_input", params.line, params.panel,
        )  # fmt: skip
        self.source = Stager(self._one_phase(), False, params)

    def _register_tile(self) -> RegisterTile:
        """Filters that would leave half of the usual panel empty get a panel of one vector."""
        job, gather = self.job, self.gather
        tile = matrix_tile(gather.dtype, gather.target_dtype, self.device)
        width = gather.width * prod(map(len, gather.axis_phases))
        is_narrow = width <= tile.lanes <= gather.depth and job.kind != "grad_weight"
        if is_narrow and job.problem.flops >= _OWN_BUILD_FLOPS:
            return replace(tile, rows=10, columns=1)
        return tile

    def _one_phase(self) -> Correlation:
        """For staging: the longest window, with its first tap on the output's own cell."""
        phases = []
        for axis, taps, step in zip(self.axes, self.taps, self.gather.source_step):
            apart = axis.dilation * step
            phases.append((AxisPhase(0, axis.cells, range(taps), range(0, taps * apart, apart)),))
        return replace(self.gather, axis_phases=tuple(phases))

    @cached_property
    def gradient(self) -> Stager:
        """For the weight gradient: y, as under a window of one tap with zeros outside."""
        phases = tuple((AxisPhase(0, cells, range(1), range(1)),) for cells in self.grid[1:])
        gather = replace(
            self.gather, source=self.gather.target, depth=self.gather.width,
            source_step=(1, 1, 1), axis_phases=phases, mode=0,
        )  # fmt: skip
        return Stager(gather, False, self.params)

    def tile_count(self, outputs: Shape) -> int:
        """Boxes at the edge skip the tiles that lie outside."""
        return self.grid[0] * prod(map(self.tiles_along, range(3), outputs))

    def tiles_along(self, axis: int, outputs: int) -> int:
        apart = self.dilation[axis]
        whole, rest = divmod(self.grid[axis + 1], outputs * apart)
        return whole * apart + min(apart, rest)

    def slots(self, staged: StagedBox) -> NDArray[np.int64]:
        """A row for each phase of the source."""
        starts = (dict.fromkeys(phase.source for phase in axis.phases) for axis in self.axes)
        return np.array([staged.slots(first) for first in product(*starts)], INDEX)

    def read_slots(self) -> list[Shape]:
        """For each phase of the source, the slots on each axis that some window reads."""
        along = (
            [axis.cells + (len(phase.taps) - 1) * axis.dilation for phase in axis.phases]
            for axis in self.axes
        )
        return list(product(*along))
