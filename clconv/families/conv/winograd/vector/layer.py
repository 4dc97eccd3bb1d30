"""What a pass is under any of Winograd's tiles."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from clconv.core.correlation import AxisPhase, Correlation
from clconv.core.device import Device
from clconv.families.conv.correlation import correlation
from clconv.families.conv.job import ConvJob
from clconv.families.conv.winograd.split import split_axes, split_taps
from clconv.families.conv.winograd.vector.phases import shared_phases
from clconv.families.conv.winograd.vector.transforms import (
    GATHER_ROLES,
    WEIGHT_ROLES,
    WinogradParams,
)
from clconv.schedules.vector.staging import StagedBox
from clconv.schedules.vector.workers import INDEX, RegisterTile, matrix_tile

#: A smaller problem does not repay a build for its narrow panel.
_OWN_BUILD_FLOPS = 2**27
#: Windows of these lengths share a build: a network's strided layers, and its others.
_COMMON_LENGTHS = {2, 3}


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
        self.params = params = WinogradParams(
            **vars(self._register_tile()),
            lengths=tuple(sorted(_COMMON_LENGTHS if lengths <= _COMMON_LENGTHS else lengths)),
            roles=WEIGHT_ROLES if job.kind == "grad_weight" else GATHER_ROLES,
        )
        self.phases = shared_phases(
            self.taps, axis_taps, gather.tap_pitch, gather.depth, gather.width,
            job.kind == "grad_input", params.line, params.panel,
        )  # fmt: skip
        self.source = self._one_phase()

    def _register_tile(self) -> RegisterTile:
        """Filters that would leave half of the usual panel empty get a panel of one vector."""
        job, gather = self.job, self.gather
        tile = matrix_tile(gather.dtype, gather.target_dtype, self.device)
        width = gather.width * len(gather.phases)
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

    def slots(self, staged: StagedBox) -> NDArray[np.int64]:
        """A row for each phase of the source."""
        starts = (dict.fromkeys(phase.source for phase in axis.phases) for axis in self.axes)
        return np.array([staged.slots(first) for first in product(*starts)], INDEX)
