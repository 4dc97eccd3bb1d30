"""Kernel arguments and small steps that several algorithms share."""

from typing import NamedTuple

from clconv.core.builder import PlanBuilder
from clconv.core.correlation import Correlation, Phase
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.plan import Argument, Launch, Plan, Pointer, needs_wide
from clconv.families.conv.correlation import needs_fold
from clconv.families.conv.fold.whole import SLACK, fold_plan
from clconv.families.conv.job import PASSES, ConvJob
from clconv.families.norm import statistics
from clconv.schedules.items import Types, per_item


class Filters(NamedTuple):
    groups: int
    depth: int
    width: int
    group_pitch: int
    depth_pitch: int
    width_pitch: int


class AxisMap(NamedTuple):
    """An `AxisPhase` with its ranges as a start and a step."""

    first: int
    cells: int
    target_step: int
    source_step: int
    taps: int
    shift: int
    shift_step: int
    tap_pitch: int


class PhaseMap(NamedTuple):
    axes: tuple[AxisMap, ...]
    first_tap: int
    mode: int


def filters_of(gather: Correlation) -> Filters:
    return Filters(*(getattr(gather, field) for field in Filters._fields))


def phase_map(gather: Correlation, phase: Phase) -> PhaseMap:
    axes = tuple(
        AxisMap(
            axis.first,
            axis.cells,
            target_step,
            source_step,
            len(axis.taps),
            axis.shifts.start,
            axis.shifts.step,
            axis.taps.step * pitch if len(axis.taps) > 1 else 0,
        )
        for axis, target_step, source_step, pitch in zip(
            phase, gather.target_step, gather.source_step, gather.tap_pitch
        )
    )
    first_tap = sum(axis.taps[0] * pitch for axis, pitch in zip(phase, gather.tap_pitch))
    return PhaseMap(axes, first_tap, gather.mode)


def is_wide(gather: Correlation) -> bool:
    """Whether any index or coordinate of the pass needs 64 bits."""
    coordinates = (
        2 * (axis.cells * step + abs(axis.shifts[0]) + abs(axis.shifts[-1]))
        for phases, step in zip(gather.axis_phases, gather.source_step)
        for axis in phases
    )
    weights = gather.groups * gather.depth * gather.width * gather.tap_count
    reach = (gather.groups * gather.group_pitch, gather.depth * gather.depth_pitch)
    return needs_wide(gather.source.span, gather.target.span, weights, *reach, *coordinates)


def bias_pointer(gather: Correlation) -> Pointer:
    return gather.epilogue.bias_pointer(gather.dtype, gather.source_name)


def epilogue_arguments(gather: Correlation) -> dict[str, Argument]:
    return gather.epilogue.arguments(gather.dtype, gather.source_name)


def moments_argument(job: ConvJob, gather: Correlation) -> dict[str, Argument]:
    """For a kernel that can note the moments of what it writes, if that is all of the target."""
    if not (job.statistics and gather.covers_target) or needs_fold(job):
        return {}
    return {"moments": Pointer("moments", sum_type(gather.dtype), writes=True)}


def unused_moments(job: ConvJob, gather: Correlation) -> dict[str, Argument]:
    """A network's other layers take the argument too, so that they share those kernels' builds."""
    return (
        {"moments": Pointer("scratch", sum_type(gather.dtype), writes=True)}
        if job.is_frugal
        else {}
    )


def completed(
    job: ConvJob, gather: Correlation, plan: Plan, device: Device, parts: int = 0
) -> Plan:
    """`plan`, which runs a gather's phases, with the fill, the fold and the statistics it needs.

    A plan with `moments_argument` says how many `parts` of an image it notes.
    """
    if gather.covers_target and not (needs_fold(job) or job.grouping):
        return plan
    builder = PlanBuilder(plan.label, device)
    if not gather.covers_target and gather.target.elements:
        builder.launch(_fill(gather, device))
    builder.call(plan)
    if needs_fold(job):
        builder.scratch("padded", Operand((gather.target.elements + SLACK,), gather.target_dtype))
        builder.call(fold_plan(job, gather.target, device))
    if not job.statistics:
        return builder.build()
    parts *= bool(moments_argument(job, gather))
    return statistics.after(builder.build(), job.statistics, PASSES[job.kind][2], parts, device)


def _fill(gather: Correlation, device: Device) -> Launch:
    target = gather.target
    arguments: dict[str, Argument] = {
        "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
        "channels": target.channels,
        "inner": target.channel_pitch,
        "gap": target.span // (target.elements // target.channels) - target.channels,
        **epilogue_arguments(gather),
    }
    types = Types.of(gather.dtype, gather.target_dtype)
    return per_item("conv/fill", types, arguments, target.elements, device, needs_wide(target.span))
