"""The index maps of a pass, which both schedules read.

The forward pass and the input gradient are the same gather: each target cell sums source cells
times weights. A strided input gradient splits into phases, the target cells that share a
remainder by the stride, because each phase meets only some of the taps; see phases.py.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from clconv.core.elements import DType
from clconv.core.epilogue import Epilogue
from clconv.core.layout import Tensor
from clconv.core.options import Shape


class AxisPhase(NamedTuple):
    """On one axis, for u below `cells`: target ``first + u * target_step`` sums, over i,
    source ``u * source_step + shifts[i]`` times tap ``taps[i]``."""

    first: int
    cells: int
    taps: range
    shifts: range


Phase = tuple[AxisPhase, ...]


@dataclass(frozen=True)
class Correlation:
    """For each group, `depth` source channels make `width` target channels: at each tap, a matrix
    product of that depth.

    The weight from source channel c to target channel f of group g at tap t is at
    ``g * group_pitch + f * width_pitch + c * depth_pitch + t . tap_pitch`` in "w".
    The weight gradient has the forward pass's maps, and writes "w" in place of the target.
    """

    source_name: str
    target_name: str
    source: Tensor
    target: Tensor
    dtype: DType
    target_dtype: DType
    groups: int
    depth: int
    width: int
    group_pitch: int
    width_pitch: int
    depth_pitch: int
    tap_pitch: Shape
    source_step: Shape
    target_step: Shape
    #: For each of three axes, its phases that have both cells and taps.
    axis_phases: tuple[tuple[AxisPhase, ...], ...]
    #: What a source coordinate outside the image reads: an index into PADDING_MODES.
    mode: int
    epilogue: Epilogue

    @cached_property
    def phases(self) -> list[Phase]:
        return list(product(*self.axis_phases))

    @cached_property
    def grid(self) -> Shape:
        """The most cells that any phase has on each axis."""
        return tuple(max(phase.cells for phase in phases) for phases in self.axis_phases)

    @cached_property
    def tap_count(self) -> int:
        """Over all phases."""
        return prod(sum(len(phase.taps) for phase in phases) for phases in self.axis_phases)

    @property
    def is_empty(self) -> bool:
        """Whether there is no product to sum."""
        return not (self.source.elements and self.target.elements and self.tap_count)

    @cached_property
    def covers_target(self) -> bool:
        """Whether the phases reach every target cell; the others must be filled with the bias."""
        reached = (sum(phase.cells for phase in phases) for phases in self.axis_phases)
        return not self.is_empty and tuple(reached) == self.target.size
