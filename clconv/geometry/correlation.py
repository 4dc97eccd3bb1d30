"""The index maps of a pass, which both schedules read.

The forward pass and the input gradient are the same gather: each target cell sums source cells
times weights. A strided input gradient splits into phases, the target cells that share a
remainder by the stride, because each phase meets only some of the taps.
"""

from dataclasses import dataclass, replace
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from clconv.geometry.conv import ConvJob
from clconv.geometry.job import DType, sum_type
from clconv.geometry.layout import Tensor
from clconv.geometry.options import Shape, ceil_div
from clconv.geometry.window import PADDING_MODES, Window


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
    """For each group, `depth` source channels make `width` target channels.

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
    bias: bool
    relu: bool

    @property
    def phases(self) -> list[Phase]:
        return list(product(*self.axis_phases))

    @property
    def grid(self) -> Shape:
        """The most cells that any phase has on each axis."""
        return tuple(max(phase.cells for phase in phases) for phases in self.axis_phases)

    @property
    def tap_count(self) -> int:
        """Over all phases."""
        return prod(sum(len(phase.taps) for phase in phases) for phases in self.axis_phases)

    @property
    def is_empty(self) -> bool:
        """Whether there is no product to sum."""
        return not (self.source.elements and self.target.elements and self.tap_count)

    @property
    def covers_target(self) -> bool:
        """Whether the phases reach every target cell; the others must be filled with the bias."""
        reached = (sum(phase.cells for phase in phases) for phases in self.axis_phases)
        return not self.is_empty and tuple(reached) == self.target.size


def needs_fold(job: ConvJob) -> bool:
    """Whether the pass writes "padded", to be folded into "x": padding that repeats cells."""
    window = job.problem.window
    padded = any(window.low + window.high)
    return job.kind == "grad_input" and job.problem.padding_mode != "zeros" and padded


def correlation(job: ConvJob) -> Correlation:
    problem = job.problem
    window, w = problem.window.as_3d(), problem.tensor("w")
    forward = Correlation(
        source_name="x",
        target_name="y",
        source=problem.tensor("x"),
        target=problem.tensor("y"),
        dtype=problem.dtype,
        target_dtype=problem.dtype,
        groups=problem.groups,
        depth=problem.group_channels,
        width=problem.group_filters,
        group_pitch=problem.group_filters * w.batch_pitch,
        width_pitch=w.batch_pitch,
        depth_pitch=w.channel_pitch,
        tap_pitch=w.pitch,
        source_step=window.stride,
        target_step=(1, 1, 1),
        axis_phases=tuple((_forward_phase(window, axis, problem.flip),) for axis in range(3)),
        mode=PADDING_MODES.index(problem.padding_mode),
        bias=job.bias,
        relu=job.relu,
    )
    if job.kind != "grad_input":
        return forward
    adjoint = replace(
        forward,
        source_name="y",
        target_name="x",
        source=forward.target,
        target=forward.source,
        depth=forward.width,
        width=forward.depth,
        width_pitch=forward.depth_pitch,
        depth_pitch=forward.width_pitch,
        source_step=(1, 1, 1),
        target_step=window.stride,
        mode=0,
    )
    if needs_fold(job):
        window = replace(window, size=window.reach, low=(0, 0, 0), high=(0, 0, 0))
        adjoint = replace(
            adjoint,
            target_name="padded",
            target=problem.layout.tensor(problem.batch, problem.channels, window.size),
            target_dtype=sum_type(problem.dtype),
            bias=False,
            relu=False,
        )
    phases = tuple(_adjoint_phases(window, axis, problem.flip) for axis in range(3))
    return replace(adjoint, axis_phases=phases)


def _stored_taps(count: int, flip: bool) -> range:
    return range(count)[::-1] if flip else range(count)


def _forward_phase(window: Window, axis: int, flip: bool) -> AxisPhase:
    low = window.low[axis]
    shifts = range(-low, window.span[axis] - low, window.dilation[axis])
    return AxisPhase(0, window.out[axis], _stored_taps(window.taps[axis], flip), shifts)


def _adjoint_phases(window: Window, axis: int, flip: bool) -> tuple[AxisPhase, ...]:
    """Each with ascending shifts, as in the forward pass."""
    size, count, low = window.size[axis], window.taps[axis], window.low[axis]
    stride, dilation = window.stride[axis], window.dilation[axis]
    common = gcd(stride, dilation)
    period, gap = stride // common, dilation // common
    phases = []
    for tap in range(min(period, count)):
        first = (tap * dilation - low) % stride
        if first < size:
            taps = _stored_taps(count, flip)[tap::period]
            top = (first + low - tap * dilation) // stride
            shifts = range(top - (len(taps) - 1) * gap, top + 1, gap)
            phases.append(AxisPhase(first, ceil_div(size - first, stride), taps[::-1], shifts))
    return tuple(sorted(phases, key=lambda phase: phase.first))
