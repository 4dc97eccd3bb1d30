"""Depthwise passes that slide a register tile along staged rows, for any window and either layout.

See conv/direct/vector/depthwise_gather.mako and depthwise_grad_weight.mako. The window is an
argument, so one build serves all that share a stride and a dilation along the row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import ClassVar

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import element, sum_type
from clconv.core.job import Operand
from clconv.core.layout import Tensor
from clconv.core.options import Shape, ceil_div
from clconv.core.plan import Argument, Candidate, Plan, Pointer
from clconv.families.conv.direct.vector.depthwise import Meetings, meetings
from clconv.families.conv.direct.vector.depthwise_boxes import DepthwiseBoxes, Tour
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import bias_pointer, completed
from clconv.families.conv.weight_parts import SplitSum, WeightSettings
from clconv.schedules.vector import costs, rates
from clconv.schedules.vector.costs import Estimate, VectorCandidate
from clconv.schedules.vector.workers import Vectors, lanes_of, worker_plan

LABEL = "direct/vector sliding"
#: Beyond these, along a row, few loaded cells would serve a second tap.
_MOST_STRIDE, _MOST_DILATION = 4, 8
#: The share of the first-level cache for what is summed at once.
_CHUNK_SHARE = 0.7
#: Tasks for each core. A weight gradient has fewer, since its parts must be added up.
_TASKS_PER_CORE, _WEIGHT_TASKS_PER_CORE = 8, 3


@dataclass(frozen=True)
class Slide(Vectors):
    """The products along a row: one of `widths` cells at a time, by one of `pieces` taps."""

    stride: int
    dilation: int
    widths: Shape
    registers: int

    #: After as many of the first as fit, each other is needed once at most.
    pieces: ClassVar[Shape] = (7, 5, 3, 2, 1)

    def meetings(self, cells: int, taps: int) -> Meetings:
        return meetings(cells, taps, self.stride, self.dilation)

    def copies(self, taps: int) -> int:
        """The sums that a weight gradient keeps for each tap, to hide the products' latency."""
        return max(1, min(ceil_div(8, taps), (self.registers - 2) // taps - 1, 4))


def candidates(job: ConvJob, gather: Correlation, device: Device) -> Iterator[Candidate]:
    lanes = lanes_of(gather.dtype, device)
    if not (
        gather.depth == gather.width == 1 < lanes <= gather.groups
        and gather.group_pitch == job.problem.window.tap_count
        and all(1 in (one.channel_pitch, one.pitch[2]) for one in (gather.source, gather.target))
        and gather.mode == 0
        and gather.covers_target
    ):
        return
    is_weights = job.kind == "grad_weight"
    written = sum_type(gather.dtype) if is_weights else gather.target_dtype
    boxes = DepthwiseBoxes(gather, Vectors(element(gather.dtype), element(written), lanes), device)
    along = boxes.axes[2]
    if along.source_step > _MOST_STRIDE or along.shift_step > _MOST_DILATION:
        return
    if boxes.regions.size * boxes.types.itemsize <= costs.scratch_limit(device):
        planner = (_WeightPlanner if is_weights else _GatherPlanner)(job, gather, boxes, device)
        yield VectorCandidate(LABEL, planner.seconds(), planner.plan, planner.seconds)


@dataclass(frozen=True)
class _Planner:
    """What the passes have in common."""

    job: ConvJob
    gather: Correlation
    boxes: DepthwiseBoxes
    device: Device

    @cached_property
    def chunk_cells(self) -> int:
        types = self.boxes.types
        return int(_CHUNK_SHARE * costs.L1_BYTES) // (types.lanes * types.itemsize)

    def taps_met(self, axis: int, together: int = 1) -> float:
        """For a cell, on average, if so many cells or taps are skipped only together."""
        along, size = self.boxes.axes[axis], self.gather.source.size[axis]
        cells, span = self.boxes.grid[axis], self.boxes.reach(axis, 1)
        ends = (-along.least_shift, along.least_shift + self.boxes.reach(axis, cells) - size)
        skipped = sum(max(end - together + 1, 0) ** 2 for end in ends) / (2 * along.source_step)
        return self.boxes.window[axis] * max(1 - skipped / (cells * span), min(size / span, 1) / 2)

    def estimate(self, task_boxes: int, products: float, turns: float) -> Estimate:
        """`products` and `turns` of the innermost loop are those of a block of a box."""
        gather, boxes, types = self.gather, self.boxes, self.boxes.types

        def move(tensor: Tensor, extent: Shape, joined: int) -> float:
            run = prod(extent[1:]) if joined else extent[2]
            if tensor.channel_pitch == 1:
                return prod(extent) * rates.SLIDING_COPY_CYCLES
            if run < types.lanes:
                return prod(extent) * types.lanes * rates.SCALAR_CELL_CYCLES
            return prod(extent) * rates.SLIDING_TRANSPOSE_CYCLES

        source, target = boxes.source_extent(boxes.box), boxes.target_extent(boxes.box)
        block = (
            products * rates.SLIDING_PRODUCT_CYCLES
            + turns * rates.SLIDING_TURN_CYCLES
            + move(gather.source, source, boxes.source_rows.joined)
            + move(gather.target, target, boxes.target_rows.joined)
            + boxes.cells(boxes.box) * types.lanes * types.itemsize / rates.SLIDING_BYTES_PER_CYCLE
            + rates.SLIDING_BLOCK_CYCLES
        )
        weights = gather.group_pitch * rates.SLIDING_TRANSPOSE_CYCLES
        blocks = ceil_div(gather.groups, types.lanes) / boxes.ranges
        tasks = boxes.ranges * ceil_div(boxes.boxes.total, task_boxes)
        cycles = blocks * (task_boxes * block + weights)
        return Estimate(tasks, cycles, boxes.regions.size * types.itemsize)

    def launch(
        self, name: str, widths: Shape, arguments: dict[str, Argument], tour: Tour, work: Estimate
    ) -> Plan:
        gather, boxes, types, along = self.gather, self.boxes, self.boxes.types, self.boxes.axes[2]
        steps, registers = (along.source_step, along.shift_step), self.device.vector_registers
        shared: dict[str, Argument] = {
            "from": gather.source,
            "to": gather.target,
            "boxes": boxes.boxes,
            "tour": tour,
            "regions": boxes.regions,
        }
        return worker_plan(
            LABEL,
            f"conv/direct/vector/{name}",
            Slide(types.dtype, types.target_dtype, types.lanes, *steps, widths, registers),
            arguments | shared,
            work,
            self.device,
            scratch=Operand((boxes.regions.size,), sum_type(gather.dtype)),
            lists=tour.list_length,
            tables=boxes.tables(),
        )


class _GatherPlanner(_Planner):
    @cached_property
    def widths(self) -> Shape:
        return (7, 8, 10, 14) if self.device.vector_registers >= 32 else (7, 8)

    @cached_property
    def widest(self) -> int:
        """Narrow tiles skip more of a window that is longer than the row."""
        return 8 if self.boxes.reach(2, 1) > self.gather.source.size[2] + 4 else self.widths[-1]

    @cached_property
    def task_boxes(self) -> int:
        parts = ceil_div(_TASKS_PER_CORE * self.device.compute_units, self.boxes.ranges)
        return ceil_div(self.boxes.boxes.total, parts)

    @cached_property
    def work(self) -> tuple[float, float]:
        planes, rows, cells = self.boxes.box
        tiles, phases = ceil_div(cells, self.widest), self.boxes.axes[2].phases
        window_rows = planes * rows * self.taps_met(0) * self.taps_met(1)
        taps = self.taps_met(2, self.widest)
        turns = window_rows * tiles * max(phases, taps / Slide.pieces[0])
        return window_rows * max(cells, tiles * 8) * taps, turns

    def seconds(self) -> float:
        return self.estimate(self.task_boxes, *self.work).seconds(self.device)

    def plan(self) -> Plan:
        gather, boxes = self.gather, self.boxes
        rows = max(self.chunk_cells // (boxes.reach(2, self.widest) + boxes.window[2]), 1)
        height = boxes.window[1]
        chunk = (max(rows // height, 1), ceil_div(height, ceil_div(height, rows)))
        arguments: dict[str, Argument] = {
            "source": Pointer(gather.source_name, gather.dtype),
            "w": Pointer("w", gather.dtype),
            "bias": bias_pointer(gather),
            "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
            "finish": gather.epilogue.finish,
            **gather.epilogue.compiled_in(gather.dtype),
        }
        tour = boxes.tour(self.task_boxes, chunk, self.widest)
        work = self.estimate(self.task_boxes, *self.work)
        products = self.launch("depthwise_gather", self.widths, arguments, tour, work)
        return completed(self.job, gather, products, self.device)


class _WeightPlanner(_Planner):
    widths = (7, 4, 1)

    @cached_property
    def split(self) -> SplitSum:
        return SplitSum(self.job, self.gather, self.device)

    @cached_property
    def settings(self) -> WeightSettings:
        cores, ranges = self.device.compute_units, self.boxes.ranges
        parts = ceil_div(_WEIGHT_TASKS_PER_CORE * cores, ranges) if ranges % cores else 1
        return WeightSettings(self.boxes.boxes.size, 1, 1, parts)

    @cached_property
    def work(self) -> tuple[float, float]:
        taps = self.taps_met(2, Slide.pieces[0])
        cells = prod(self.boxes.box) * self.taps_met(0) * self.taps_met(1)
        return cells * taps, cells / self.widths[0] * max(1, taps / Slide.pieces[0])

    def products(self) -> Estimate:
        return self.estimate(self.split.counts(self.settings)[1], *self.work)

    def seconds(self) -> float:
        return self.split.seconds(self.settings, self.products())

    def plan(self) -> Plan:
        boxes, (_, height, cells) = self.boxes, self.boxes.box
        rows = max(self.chunk_cells // (cells + boxes.reach(2, cells)), 1)
        chunk = (1, ceil_div(height, ceil_div(height, rows)))
        given = self.split.arguments(self.settings)
        arguments = {name: given[name] for name in ("x", "y", "parts", "scale")}
        tour = boxes.tour(self.split.counts(self.settings)[1], chunk, self.widths[0])
        plan = self.launch("depthwise_grad_weight", self.widths, arguments, tour, self.products())
        return self.split.completed(self.settings, plan)
