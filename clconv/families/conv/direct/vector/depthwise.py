"""Depthwise passes on interleaved channels; see conv/direct/vector/depthwise.mako.

They are bound by memory, so unlike the general kernel this one stages nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import ClassVar, NamedTuple

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import element, sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Candidate, Plan, Pointer
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import bias_pointer, completed, phase_map
from clconv.schedules.vector import costs, rates
from clconv.schedules.vector.costs import VectorCandidate
from clconv.schedules.vector.workers import Vectors, lanes_of, worker_plan

LABEL = "direct/vector depthwise"
#: The most taps along a row, which are unrolled, and about the products in a task.
_MAX_TAPS, _TASK_PRODUCTS = 11, 2**19


#: Each source cell that a piece of a row reads, with the (output, tap) pairs that meet it.
Meetings = list[tuple[int, list[tuple[int, int]]]]


def meetings(cells: int, taps: int, stride: int, dilation: int) -> Meetings:
    uses: dict[int, list[tuple[int, int]]] = {}
    for cell, tap in product(range(cells), range(taps)):
        uses.setdefault(cell * stride + tap * dilation, []).append((cell, tap))
    return sorted(uses.items())


@dataclass(frozen=True)
class RowTile(Vectors):
    """A register tile of `cells` outputs by `vectors` of channels, and the window along a row."""

    taps: int
    step: int
    dilation: int

    cells: ClassVar[int] = 4
    vectors: ClassVar[int] = 2
    #: The most rows in a window.
    MAX_ROWS: ClassVar[int] = 49

    @property
    def sums(self) -> list[tuple[int, int]]:
        """The cell of each vector of the tile, and its place among that cell's."""
        return list(product(range(self.cells), range(self.vectors)))

    @property
    def columns(self) -> Meetings:
        return meetings(self.cells, self.taps, self.step, self.dilation)


class DepthwiseBlocking(NamedTuple):
    #: A task has `lines` of all `line_count` rows, and of each a `segment`.
    lines: int
    line_count: int
    segment: int
    segments: int
    filter_pitch: int
    scratch: int


def candidates(job: ConvJob, gather: Correlation, device: Device) -> Iterator[Candidate]:
    source, target, row = gather.source, gather.target, gather.axis_phases[2][0]
    lanes, taps, width = lanes_of(gather.dtype, device), len(row.taps), target.size[2]
    if not (
        gather.depth == gather.width == source.channel_pitch == target.channel_pitch == 1
        and gather.target_step == (1, 1, 1)
        and gather.groups >= RowTile.vectors * lanes
        and width >= RowTile.cells
        and taps <= _MAX_TAPS
        and gather.tap_count // taps <= RowTile.MAX_ROWS
    ):
        return
    types = (element(gather.dtype), element(gather.target_dtype), lanes)
    params = RowTile(*types, taps, gather.source_step[2], row.shifts.step)
    channels = round_up(gather.groups, params.vectors * lanes)
    cells = max(_TASK_PRODUCTS // (channels * gather.tap_count), params.cells)
    # The last segment takes the remainder, so that none is shorter than a block.
    segment = min(round_up(cells, params.cells), width)
    line_count = target.batch * prod(target.size[:2])
    scratch = round_up((gather.tap_count + 2) * channels, 16)
    blocking = DepthwiseBlocking(
        lines=max(cells // width, 1),
        line_count=line_count,
        segment=segment,
        segments=width // segment,
        filter_pitch=gather.group_pitch,
        scratch=scratch,
    )

    def estimate() -> costs.Estimate:
        lines, window = min(blocking.lines, line_count), gather.tap_count
        task_cells = lines * round_up(width, params.cells) / blocking.segments
        products = window * rates.DEPTHWISE_PRODUCT_CYCLES / lanes
        memory = params.itemsize / rates.DEPTHWISE_BYTES_PER_CYCLE
        per_cell = channels * (products + memory) + window * rates.DEPTHWISE_TAP_CYCLES
        tasks = ceil_div(line_count, blocking.lines) * blocking.segments
        return costs.Estimate(tasks, task_cells * per_cell, scratch * params.itemsize)

    def seconds() -> float:
        packing = rates.DEPTHWISE_PACK_CYCLES * scratch / rates.CYCLES_PER_SECOND
        return estimate().seconds(device) + packing

    arguments: dict[str, Argument] = {
        "source": Pointer(gather.source_name, gather.dtype),
        "w": Pointer("w", gather.dtype),
        "bias": bias_pointer(gather),
        "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
        "from": source,
        "to": target,
        "map": phase_map(gather, gather.phases[0]),
        "finish": gather.epilogue.finish,
        "blocking": blocking,
        **gather.epilogue.compiled_in(gather.dtype),
    }

    def plan() -> Plan:
        own = Operand((scratch,), sum_type(gather.dtype))
        products = worker_plan(
            LABEL,
            "conv/direct/vector/depthwise",
            params,
            arguments,
            estimate(),
            device,
            scratch=own,
        )
        return completed(job, gather, products, device)

    yield VectorCandidate(LABEL, seconds(), plan, seconds)
