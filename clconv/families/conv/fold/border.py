"""The input gradient as that of zero padding, plus the pads' share; see conv/fold/border.mako.

On a CPU this spares the padded extent, and its trip through memory.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import ClassVar, NamedTuple

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.elements import element, sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Candidate, Plan, Pointer
from clconv.core.window import Window
from clconv.families.conv.correlation import needs_fold, padded_size, sums_copies
from clconv.families.conv.fold.faces import FaceLister
from clconv.families.conv.job import ConvJob
from clconv.schedules.vector.costs import Estimate, scratch_limit
from clconv.schedules.vector.workers import Arena, Vectors, lanes_of, worker_plan

_TASKS_PER_CORE = 4
#: The cycles of a move between an operand and the scratch: of a cell in a row, of one alone in its
#: cache line, of a lane that is gathered, and of a whole vector.
_ROW_CELL_CYCLES, _LONE_CELL_CYCLES, _GATHERED_CYCLES, _VECTOR_CYCLES = 2.0, 10.0, 7.0, 40.0
#: The cycles of loading a staged vector, of each product with it, and of starting on a face.
_LOAD_CYCLES, _PRODUCT_CYCLES, _FACE_CYCLES = 1.5, 1.0, 100.0
#: What the whole fold adds: the cycles of an element, and of a cell in a row's pads.
_FOLD_ELEMENT_CYCLES, _FOLD_END_CYCLES = 2.0, 25.0
#: The cycles of a vector's product on the padded extent: in a matrix product, and depthwise.
_DENSE_CYCLES, _DEPTHWISE_CYCLES = 0.4, 1.2
#: Those of staging a cell that wraps round a row.
_WRAP_CYCLES = 50.0


@dataclass(frozen=True)
class BorderParams(Vectors):
    #: Whether a vector is one cell of neighbouring channels or images, and not neighbouring cells.
    across: bool
    #: The sums in registers: `block` vectors for each of so many channels.
    channels: int

    block: ClassVar[int] = 4


class Work(NamedTuple):
    """A task is `share` units, of `units` in all, for one of the `width` channels in each of
    `ranges`. A unit is a group of an image, or a vector of `run` such that are neighbours."""

    units: int
    share: int
    ranges: int
    width: int
    depth: int
    groups: int
    run: int
    runs_are_groups: int
    x_lane_pitch: int
    y_lane_pitch: int
    taps: int
    flip: int
    #: In the scratch, in cells.
    sums: int
    sums_pitch: int
    weights: int
    scratch: int


def zero_padded(job: ConvJob) -> ConvJob:
    return replace(job, problem=replace(job.problem, padding_mode="zeros"))


def border_for(job: ConvJob, device: Device) -> "Border | None":
    """The border's planner, if it can serve the job and is faster than the job's own plans."""
    problem = job.problem
    if not (sums_copies(job) and device.schedule == "vector" and problem.flops):
        return None
    # A finished or a rounded result cannot be added to.
    if not job.epilogue.is_identity or job.grouping or problem.dtype != sum_type(problem.dtype):
        return None
    border = min(borders(job, device), key=lambda one: one.costs)
    return border if border.pays() else None


def borders(job: ConvJob, device: Device) -> list["Border"]:
    """One for each way of filling a vector's lanes."""
    problem, ways = job.problem, ["cells"]
    lanes = lanes_of(problem.dtype, device)
    if problem.channels == problem.filters == problem.groups >= lanes:
        ways.append("groups")
    if problem.batch >= lanes:
        ways.append("images")
    return [Border(job, device, way) for way in ways]


@dataclass(frozen=True)
class Border:
    job: ConvJob
    device: Device
    #: "cells", "groups" or "images".
    lanes_are: str

    def after(self, zeros: Candidate) -> Candidate:
        """`zeros` is a candidate of the `zero_padded` job."""
        reads_pads = self.costs[0] > 0
        return replace(zeros, plan=partial(self._after, zeros)) if reads_pads else zeros

    def _after(self, zeros: Candidate) -> Plan:
        builder = PlanBuilder(zeros.label, self.device)
        builder.call(zeros.plan())
        builder.call(self.plan())
        return builder.build()

    @cached_property
    def window(self) -> Window:
        return self.job.problem.window.as_3d()

    @cached_property
    def lanes(self) -> int:
        return lanes_of(self.job.problem.dtype, self.device)

    @cached_property
    def params(self) -> BorderParams:
        problem, across = self.job.problem, self.lanes_are != "cells"
        shares_cells = problem.group_channels > 1 and not across
        channels = self.device.vector_registers // (2 * BorderParams.block) if shares_cells else 1
        dtype = element(problem.dtype)
        return BorderParams(dtype, dtype, self.lanes, across, channels)

    @property
    def across(self) -> bool:
        return self.params.across

    @property
    def run(self) -> int:
        problem = self.job.problem
        return {"cells": 1, "groups": problem.groups, "images": problem.batch}[self.lanes_are]

    def lane_pitch(self, name: str) -> int:
        tensor = self.job.problem.tensor(name)
        return tensor.channel_pitch if self.lanes_are == "groups" else tensor.batch_pitch

    @cached_property
    def units(self) -> int:
        problem = self.job.problem
        # A run's last vector overlaps the one before, so one task must have both.
        return problem.batch * problem.groups // self.run * max(self.run // self.lanes, 1)

    @cached_property
    def ranges(self) -> int:
        """Each range stages the slices again, so there are only enough to busy the cores."""
        return min(ceil_div(self.device.compute_units, self.units), self.job.problem.group_channels)

    @cached_property
    def costs(self) -> tuple[float, int]:
        """The cycles of all tasks, and about the bytes of a worker's scratch."""
        problem, window, lanes = self.job.problem, self.window, self.lanes
        padded, depth, width = padded_size(window), problem.group_filters, problem.group_channels
        per_vector, channels = 1 if self.across else lanes, self.params.channels
        cycles, cells = 0.0, 0
        for axis, (size, low, length) in enumerate(zip(window.size, window.low, padded)):
            pads, stride = (low, length - low - size), window.stride[axis]
            if not any(pads):
                continue
            slices = min(sum(ceil_div(pad, stride) for pad in pads), window.out[axis])
            face, taps = prod(padded) // length, window.taps[axis]
            pairs = sum(pad * min(taps, pad / window.dilation[axis] / 2 + 0.5) for pad in pads)
            terms = pairs / stride * depth * window.tap_count / taps
            moved = self.ranges * depth * slices * prod(window.out) / window.out[axis]
            moved += width * min(sum(pads), size) * prod(window.size) / size
            cycles += moved * self._move_cycles(axis)
            vectors = round_up(ceil_div(face, per_vector), BorderParams.block)
            steps = ceil_div(width, channels) * terms * vectors
            cycles += steps * (_LOAD_CYCLES + channels * _PRODUCT_CYCLES)
            cycles += width * sum(pads) * _FACE_CYCLES
            cells += 2 * (depth * slices + channels) * face
        count = problem.batch * problem.groups * per_vector / lanes
        return cycles * count, cells * lanes // per_vector * problem.dtype.itemsize

    def _move_cycles(self, axis: int) -> float:
        if self.across:
            return _VECTOR_CYCLES if self.lane_pitch("x") == 1 else _GATHERED_CYCLES * self.lanes
        # Cells that are not neighbours each take a cache line.
        is_row = axis < 2 and self.job.problem.tensor("x").pitch[2] == 1
        return _ROW_CELL_CYCLES if is_row else _LONE_CELL_CYCLES

    def pays(self) -> bool:
        cycles, nbytes = self.costs
        return cycles < self._rival_cycles() and nbytes <= scratch_limit(self.device)

    def _rival_cycles(self) -> float:
        """What the job's own plans take beyond those of zero padding."""
        problem, window, x = self.job.problem, self.window, self.job.problem.tensor("x")
        ends = x.elements / x.size[2] * (window.low[2] + window.high[2])
        ends *= x.pitch[2] < self.lanes
        if not needs_fold(self.job):
            # Short rows are staged for many channels at once.
            return ends * _WRAP_CYCLES * (x.size[2] >= 2 * self.lanes)
        growth = prod(padded_size(window)) / prod(window.size)
        product = _DEPTHWISE_CYCLES if problem.group_channels == 1 else _DENSE_CYCLES
        products = (growth - 1) * problem.flops / 2 / self.lanes
        fold = x.elements * growth * _FOLD_ELEMENT_CYCLES + ends * _FOLD_END_CYCLES
        return fold + products * product

    def plan(self) -> Plan:
        """Adds to "x"."""
        problem, dtype, arena = self.job.problem, self.job.problem.dtype, Arena()
        params, spill = self.params, BorderParams.block * self.lanes
        lister = FaceLister(problem, self.across, arena, spill)
        faces = [lister.face(axis) for axis in range(3)]
        areas = [one.rows.padded * one.cells.padded for one in faces if one.slice_count]
        sums_pitch = round_up(max(areas, default=0), spill)
        sums = arena.take(params.channels * sums_pitch)
        weights = arena.take(problem.group_filters * self.window.tap_count * self.across)
        share = ceil_div(self.units, _TASKS_PER_CORE * self.device.compute_units)
        work = Work(
            units=self.units,
            share=share,
            ranges=self.ranges,
            width=problem.group_channels,
            depth=problem.group_filters,
            groups=problem.groups,
            run=self.run,
            runs_are_groups=self.lanes_are == "groups",
            x_lane_pitch=self.lane_pitch("x"),
            y_lane_pitch=self.lane_pitch("y"),
            taps=self.window.tap_count,
            flip=problem.flip,
            sums=sums,
            sums_pitch=sums_pitch,
            weights=weights,
            scratch=arena.size,
        )
        arguments: dict[str, Argument] = {
            "y": Pointer("y", dtype),
            "w": Pointer("w", dtype),
            "x": Pointer("x", dtype, writes=True),
            "from": problem.tensor("y"),
            "filters": problem.tensor("w"),
            "to": problem.tensor("x"),
            "work": work,
        }
        scratch = Operand((arena.size, self.lanes if self.across else 1), dtype)
        tasks = ceil_div(self.units, share) * self.ranges
        estimate = Estimate(tasks, self.costs[0] / tasks, scratch.nbytes)
        # The faces are a table because some devices allow few bytes of arguments.
        records = [(*one.rows, *one.cells, *one[2:]) for one in faces]
        return worker_plan(
            "border", "conv/fold/border", params, arguments, estimate, self.device,
            scratch=scratch, tables={"faces": records, "table": [*lister.table, 0]},
        )  # fmt: skip
