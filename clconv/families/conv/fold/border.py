"""The input gradient as that of zero padding, plus the share of the pads; see conv/fold/border.mako.

On a CPU this spares the padded extent, and its trip through memory.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.elements import element, sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Candidate, Plan, Pointer
from clconv.core.window import Window
from clconv.families.conv.correlation import needs_fold, padded_size
from clconv.families.conv.fold.copies import Copies, copies_of
from clconv.families.conv.job import ConvJob
from clconv.schedules.vector.costs import SCRATCH_BYTES, Estimate
from clconv.schedules.vector.workers import Arena, Vectors, lanes_of, worker_plan

_TASKS_PER_CORE = 4
#: The cycles of a scalar and of a vector that move between an operand and the scratch, of a
#: vector's product, and of starting on a face of one channel.
_SCALAR_CYCLES, _VECTOR_CYCLES, _PRODUCT_CYCLES, _FACE_CYCLES = 2.0, 16.0, 1.3, 60.0
#: What the whole fold adds: the cycles of an element, of a row, and of a vector's product.
_FOLD_ELEMENT_CYCLES, _FOLD_ROW_CYCLES, _FOLD_PRODUCT_CYCLES = 2.0, 30.0, 0.4


@dataclass(frozen=True)
class BorderParams(Vectors):
    #: Whether a vector is one cell of neighbouring channels or images, and not neighbouring cells.
    across: bool

    @property
    def block(self) -> int:
        """The vectors of sums that are in registers at once."""
        return 4


class FaceAxis(NamedTuple):
    """One of the two axes that run along a face."""

    size: int
    low: int
    padded: int
    out: int
    stride: int
    taps: int
    dilation: int
    x_pitch: int
    y_pitch: int
    tap_pitch: int
    #: In the table, pairs of a coordinate in the pads and the one that it is added to.
    moves: int
    moves_end: int


class Face(NamedTuple):
    """The share of one axis's pads."""

    rows: FaceAxis
    cells: FaceAxis
    #: In the table, the offsets of the slices of "y" that meet the pads.
    slices: int
    slice_count: int
    #: In the table, a record for each slice of "x" that has copies: its offset, a count, and so
    #: many pairs of a slice of "y" and the offset of the tap that joins them.
    targets: int
    targets_end: int
    #: In the scratch, in cells: the first staged slice, and the pitch to the next.
    staged: int
    slice_pitch: int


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
    taps: int
    flip: int
    #: In the scratch, in cells.
    sums: int
    weights: int
    scratch: int


def zero_padded(job: ConvJob) -> ConvJob:
    return replace(job, problem=replace(job.problem, padding_mode="zeros"))


def border_for(job: ConvJob, device: Device) -> "Border | None":
    """The border's planner, if it can serve the job and is faster than the whole fold."""
    problem = job.problem
    if not (needs_fold(job) and device.schedule == "vector" and problem.flops):
        return None
    # A finished or a rounded result cannot be added to.
    if not job.epilogue.is_identity or job.grouping or problem.dtype != sum_type(problem.dtype):
        return None
    border = Border(job, device)
    return border if border.pays() else None


@dataclass(frozen=True)
class Border:
    job: ConvJob
    device: Device

    def after(self, zeros: Candidate) -> Candidate:
        """`zeros` is a candidate of the `zero_padded` job."""
        return replace(zeros, plan=partial(self._after, zeros))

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
    def runs(self) -> tuple[int, bool]:
        """How many units are neighbours in both operands, if a vector's worth; and if as groups."""
        problem = self.job.problem
        x, y = problem.tensor("x"), problem.tensor("y")
        is_depthwise = problem.channels == problem.filters == problem.groups
        if is_depthwise and x.channel_pitch == y.channel_pitch == 1 and x.channels >= self.lanes:
            return x.channels, True
        if x.batch_pitch == y.batch_pitch == 1 and x.batch >= self.lanes:
            return x.batch, False
        return 1, False

    @property
    def across(self) -> bool:
        return self.runs[0] > 1

    @cached_property
    def units(self) -> int:
        problem, run = self.job.problem, self.runs[0]
        # A run's last vector overlaps the one before, so one task must have both.
        return problem.batch * problem.groups // run * max(run // self.lanes, 1)

    @cached_property
    def ranges(self) -> int:
        """Each range stages the slices again, so there are only enough to busy the cores."""
        return min(ceil_div(self.device.compute_units, self.units), self.job.problem.group_channels)

    @cached_property
    def costs(self) -> tuple[float, int]:
        """The cycles of all tasks, and about the bytes of a worker's scratch."""
        problem, window, lanes = self.job.problem, self.window, self.lanes
        padded, depth, width = padded_size(window), problem.group_filters, problem.group_channels
        per_vector = 1 if self.across else lanes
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
            vectors = round_up(ceil_div(face, per_vector), 4)
            cycles += width * (terms * vectors * _PRODUCT_CYCLES + sum(pads) * _FACE_CYCLES)
            cells += 2 * (depth * slices + 1) * face
        count = problem.batch * problem.groups * per_vector / lanes
        return cycles * count, cells * lanes // per_vector * problem.dtype.itemsize

    def _move_cycles(self, axis: int) -> float:
        if self.across:
            return _VECTOR_CYCLES
        # Cells that are not neighbours each take a cache line.
        is_row = axis < 2 and self.job.problem.tensor("x").pitch[2] == 1
        return _SCALAR_CYCLES * (0.5 if is_row else 2)

    def pays(self) -> bool:
        problem, window, (cycles, nbytes) = self.job.problem, self.window, self.costs
        x, growth = problem.tensor("x"), prod(padded_size(window)) / prod(window.size)
        rows = x.elements // (x.size[2] * x.pitch[2])
        fold = x.elements * growth * _FOLD_ELEMENT_CYCLES + rows * _FOLD_ROW_CYCLES
        fold += (growth - 1) * problem.flops / 2 / self.lanes * _FOLD_PRODUCT_CYCLES
        return cycles < fold and nbytes <= SCRATCH_BYTES

    def plan(self) -> Plan:
        """Adds to "x"."""
        problem, dtype, arena = self.job.problem, self.job.problem.dtype, Arena()
        params = BorderParams(element(dtype), element(dtype), self.lanes, self.across)
        table: list[int] = []
        copies, spill = copies_of(problem), params.block * self.lanes
        faces = [self._face(axis, copies, table, arena, spill) for axis in range(3)]
        areas = [one.rows.padded * one.cells.padded for one in faces if one.slice_count]
        sums = arena.take(max(areas, default=0) + spill)
        weights = arena.take(problem.group_filters * self.window.tap_count * self.across)
        share = ceil_div(self.units, _TASKS_PER_CORE * self.device.compute_units)
        work = Work(
            units=self.units,
            share=share,
            ranges=self.ranges,
            width=problem.group_channels,
            depth=problem.group_filters,
            groups=problem.groups,
            run=self.runs[0],
            runs_are_groups=self.runs[1],
            taps=self.window.tap_count,
            flip=problem.flip,
            sums=sums,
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
            scratch=scratch, tables={"faces": records, "table": [*table, 0]},
        )  # fmt: skip

    def _face(
        self, axis: int, copies: list[Copies], table: list[int], arena: Arena, spill: int
    ) -> Face:
        """Adds its lists to `table`, and its slices to `arena`."""
        problem, window = self.job.problem, self.window
        # Where two pads meet, the later axis has the cell, and folds the earlier one's pads too.
        rows, cells = (
            self._face_axis(other, copies[other] if other < axis else None, table)
            for other in range(3)
            if other != axis
        )
        targets, outputs, taps = self._terms(axis, copies[axis])
        slices, slots = np.unique(outputs, return_inverse=True)
        first_slice = len(table)
        table += (slices * problem.tensor("y").pitch[axis]).tolist()
        first_target, x_pitch = len(table), problem.tensor("x").pitch[axis]
        pairs = np.stack([slots, taps * self._tap_pitch(axis)], 1)
        for target, first, count in zip(*np.unique(targets, return_index=True, return_counts=True)):
            table += [target * x_pitch, count, *pairs[first : first + count].ravel().tolist()]
        # The zeros that end one slice are those that the next one's taps reach back into.
        pitch = rows.padded * cells.padded
        lead = (rows.taps - 1) * rows.dilation * cells.padded + (cells.taps - 1) * cells.dilation
        staged = arena.take(len(slices) and lead + len(slices) * problem.group_filters * pitch + spill)
        return Face(
            rows, cells, first_slice, len(slices), first_target, len(table), staged + lead, pitch
        )

    def _terms(self, axis: int, copies: Copies) -> tuple[NDArray[np.intp], ...]:
        """For each tap of a window that lies in the pads: its cell, the window and the tap."""
        window = self.window
        shifts = np.arange(window.taps[axis]) * window.dilation[axis]
        outputs, apart = np.divmod(copies.coordinates[:, None] - shifts, window.stride[axis])
        copy, tap = np.nonzero((apart == 0) & (outputs >= 0) & (outputs < window.out[axis]))
        return copies.cells[copy], outputs[copy, tap], tap

    def _tap_pitch(self, axis: int) -> int:
        """In the packed weights, or else in "w", where a flip runs it backwards."""
        problem = self.job.problem
        if self.across:
            return prod(self.window.taps[axis + 1 :])
        return problem.tensor("w").pitch[axis] * (-1 if problem.flip else 1)

    def _face_axis(self, axis: int, folded: Copies | None, table: list[int]) -> FaceAxis:
        problem, window, first = self.job.problem, self.window, len(table)
        if folded:
            moves = np.stack([folded.coordinates, folded.cells + window.low[axis]], 1)
            table += moves.ravel().tolist()
        return FaceAxis(
            size=window.size[axis],
            low=window.low[axis],
            padded=padded_size(window)[axis],
            out=window.out[axis],
            stride=window.stride[axis],
            taps=window.taps[axis],
            dilation=window.dilation[axis],
            x_pitch=problem.tensor("x").pitch[axis],
            y_pitch=problem.tensor("y").pitch[axis],
            tap_pitch=self._tap_pitch(axis),
            moves=first,
            moves_end=len(table),
        )
