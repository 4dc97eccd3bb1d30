"""Each pass of a convolution as a `Correlation`."""

from dataclasses import replace
from functools import lru_cache

from clconv.core.correlation import AxisPhase, Correlation
from clconv.core.elements import sum_type
from clconv.core.epilogue import IDENTITY
from clconv.core.options import Shape, ceil_div
from clconv.core.phases import stride_phases
from clconv.core.window import PADDING_MODES, Window
from clconv.families.conv.job import ConvJob


def sums_copies(job: ConvJob) -> bool:
    """Whether the pass is the adjoint of padding that repeats cells."""
    window = job.problem.window
    repeats = job.problem.padding_mode != "zeros" and any(window.low + window.high)
    return job.kind == "grad_input" and repeats


def needs_fold(job: ConvJob) -> bool:
    """Whether the pass writes "padded", to be folded into "x"."""
    return sums_copies(job) and not _wraps(job)


def _wraps(job: ConvJob) -> bool:
    """Whether the pass is periodic, so that its adjoint is too. Columns cannot be summed so."""
    window = job.problem.window
    keeps_size = window.out == window.size and max(window.stride) == 1
    return job.problem.padding_mode == "circular" and keeps_size and job.algorithm != "im2col"


def padded_size(window: Window) -> Shape:
    """The extent of "padded": the image, and as much of the pads as windows reach."""
    ends = zip(window.reach, window.low, window.size)
    return tuple(max(reach, low + size) for reach, low, size in ends)


@lru_cache(maxsize=64)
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
        epilogue=job.epilogue,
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
        mode=forward.mode if _wraps(job) else 0,
    )
    if needs_fold(job):
        window = replace(window, size=padded_size(window), low=(0, 0, 0), high=(0, 0, 0))
        adjoint = replace(
            adjoint,
            target_name="padded",
            target=problem.layout.tensor(problem.batch, problem.channels, window.size),
            target_dtype=sum_type(problem.dtype),
            epilogue=IDENTITY,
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
    size, count, stride = window.size[axis], window.taps[axis], window.stride[axis]
    stored = _stored_taps(count, flip)
    return tuple(
        AxisPhase(
            first=phase.remainder,
            cells=ceil_div(size - phase.remainder, stride),
            taps=stored[phase.taps.start :: phase.taps.step][::-1],
            shifts=phase.shifts[::-1],
        )
        for phase in stride_phases(count, stride, window.dilation[axis], window.low[axis])
        if phase.remainder < size
    )
