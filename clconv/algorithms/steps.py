"""Kernel arguments and small steps that several algorithms share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from clconv.geometry.conv import ConvJob
from clconv.geometry.correlation import Correlation, Phase, needs_fold
from clconv.geometry.device import Device
from clconv.geometry.gemm import Matrices, Product
from clconv.geometry.job import DType, Operand, sum_type
from clconv.geometry.options import Shape, ceil_div
from clconv.geometry.plan import Argument, Launch, Plan, Pointer, Real, needs_wide
from clconv.geometry.window import PADDING_MODES


@dataclass(frozen=True)
class Types:
    """The parameters of a kernel that compiles in nothing but its storage types."""

    dtype: str
    target_dtype: str

    @classmethod
    def of(cls, dtype: DType, target_dtype: DType | None = None) -> "Types":
        return cls(dtype.name, (dtype if target_dtype is None else target_dtype).name)


class Finish(NamedTuple):
    bias: int
    relu: int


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


class Fold(NamedTuple):
    low: Shape
    mode: int


class ProductSize(NamedTuple):
    rows: int
    columns: int
    depth: int
    batch: Shape


class Pitches(NamedTuple):
    row: int
    column: int
    batch: Shape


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
    return needs_wide(gather.source.elements, gather.target.elements, weights, *reach, *coordinates)


def bias_pointer(gather: Correlation) -> Pointer:
    """Without a bias the argument is never read, and any buffer can stand in."""
    return Pointer("bias" if gather.bias else gather.source_name, gather.dtype)


def weight_blend(job: ConvJob) -> dict[str, Real]:
    """The arguments that make ``w = scale * sum + beta * w``."""
    real = sum_type(job.problem.dtype)
    return {"scale": Real("scale", real), "beta": Real(float(job.accumulate), real)}


def product_arguments(product: Product) -> dict[str, Argument]:
    real = sum_type(product.a.dtype)
    arguments: dict[str, Argument] = {}
    for name, view in (("a", product.a), ("b", product.b), ("c", product.c)):
        arguments[name] = Pointer(view.buffer, view.dtype, view.offset, writes=name == "c")
        arguments[f"{name}_pitch"] = Pitches(view.row_pitch, view.column_pitch, view.batch_pitch)
    arguments["size"] = ProductSize(product.rows, product.columns, product.depth, product.batch)
    return {**arguments, "alpha": Real(product.alpha, real), "beta": Real(product.beta, real)}


def product_is_wide(product: Product) -> bool:
    def extent(view: Matrices, rows: int, columns: int) -> int:
        pitches = (view.row_pitch, view.column_pitch, *view.batch_pitch)
        return sum(n * abs(pitch) for n, pitch in zip((rows, columns, *product.batch), pitches))

    return needs_wide(
        extent(product.a, product.rows, product.depth),
        extent(product.b, product.depth, product.columns),
        extent(product.c, product.rows, product.columns),
    )


def per_item(
    template: str,
    params: Hashable,
    arguments: Mapping[str, Argument],
    count: int,
    device: Device,
    wide: bool = False,
) -> Launch:
    """A launch of at least `count` independent items; the kernel gets `count` too."""
    items = min(device.max_items, 128 if device.schedule == "tiled" else 32)
    arguments = {**arguments, "count": count}
    groups = (ceil_div(count, items),)
    return Launch(template, params, arguments, groups, items, wide or needs_wide(count))


def sum_parts(
    parts: Pointer, part_count: int, target: Pointer, count: int, alpha: Real, beta: Real,
    device: Device,
) -> Launch:  # fmt: skip
    """``target = alpha * (the sum of `part_count` dense copies in parts) + beta * target``."""
    arguments: dict[str, Argument] = {
        "parts": parts,
        "target": target,
        "part_count": part_count,
        "alpha": alpha,
        "beta": beta,
    }
    wide = needs_wide(count * part_count)
    return per_item("linalg/sum_parts", Types.of(target.dtype), arguments, count, device, wide)


def empty_sum(target: Pointer, count: int, beta: float | str, device: Device) -> Launch:
    """``target = beta * target``: the result of a sum with no terms."""
    real = sum_type(target.dtype)
    unread = Pointer(target.buffer, real)
    return sum_parts(unread, 0, target, count, Real(0.0, real), Real(beta, real), device)


def completed(job: ConvJob, gather: Correlation, plan: Plan, device: Device) -> Plan:
    """`plan`, which runs a gather's phases, with the fill and the fold that the pass needs."""
    steps, scratch = list(plan.steps), dict(plan.scratch)
    if not gather.covers_target and gather.target.elements:
        steps.insert(plan.filter_steps, _fill(gather, device))
    if needs_fold(job):
        scratch["padded"] = Operand((max(gather.target.elements, 1),), gather.target_dtype)
        steps.append(_fold(job, gather, device))
    return replace(plan, steps=tuple(steps), scratch=scratch)


def _fill(gather: Correlation, device: Device) -> Launch:
    arguments: dict[str, Argument] = {
        "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
        "bias": bias_pointer(gather),
        "channels": gather.target.channels,
        "inner": gather.target.channel_pitch,
        "finish": Finish(gather.bias, gather.relu),
    }
    types = Types.of(gather.dtype, gather.target_dtype)
    return per_item("conv/fill", types, arguments, gather.target.elements, device)


def _fold(job: ConvJob, gather: Correlation, device: Device) -> Launch:
    problem = job.problem
    x = problem.tensor("x")
    arguments: dict[str, Argument] = {
        "padded": Pointer("padded", gather.target_dtype),
        "bias": Pointer("bias" if job.bias else "y", problem.dtype),
        "x": Pointer("x", problem.dtype, writes=True),
        "from": gather.target,
        "to": x,
        "fold": Fold(problem.window.as_3d().low, PADDING_MODES.index(problem.padding_mode)),
        "finish": Finish(job.bias, job.relu),
    }
    wide = needs_wide(gather.target.elements, 2 * max(problem.window.padded))
    return per_item("conv/fold", Types.of(problem.dtype), arguments, x.elements, device, wide)
