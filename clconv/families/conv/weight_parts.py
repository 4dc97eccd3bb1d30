"""Split-K for weight gradients on CPUs; see conv/lib/weight_parts.mako.

The long sum over the image is cut into parts of whole boxes. Each task sums one part for a range of
channels and of filters, and a last launch adds up the parts.
"""

from math import prod
from typing import NamedTuple

from clconv.core.builder import PlanBuilder
from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div
from clconv.core.plan import Argument, Plan, Pointer, Real
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import filters_of
from clconv.schedules.parts import sum_parts
from clconv.schedules.vector import rates
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.workers import Boxes

#: In one part; few enough to keep its rounding small.
_MOST_BOXES = 256
#: The numbers of parts that are tried, for each core.
_PARTS_PER_CORE = (1, 2, 4, 8)
_START_TASKS_PER_CORE = 4


class WeightSettings(NamedTuple):
    box: Shape
    #: Those of a task. They are whole panels or cache lines, so they may exceed the group's.
    filters: int
    channels: int
    #: About how many parts the sum is cut into.
    parts: int


class Share(NamedTuple):
    """One task's share of a weight gradient."""

    boxes: int
    channels: int
    channel_ranges: int
    filters: int
    filter_ranges: int
    #: The size of the whole gradient.
    weights: int


class SplitSum:
    """All that the direct and Winograd's weight gradient have in common.

    `depth` is that of the tasks, if they share out other channels than the group's.
    """

    def __init__(self, job: ConvJob, gather: Correlation, device: Device, depth: int = 0) -> None:
        self.job, self.gather, self.device, self.depth = job, gather, device, depth or gather.depth
        self.grid, self._weights = (gather.target.batch, *gather.grid), job.outputs["w"].size

    def ranges(self, filters: float, channels: float) -> float:
        """The tasks of one part, if each has about so many filters and channels."""
        gather = self.gather
        return gather.groups * max(gather.width / filters, 1) * max(self.depth / channels, 1)

    def parts_ladder(self, filters: float, channels: float) -> Ladder:
        """It starts where tasks of about so many filters and channels fill the cores."""
        cores, each = self.device.compute_units, self.ranges(filters, channels)
        rungs = sorted({1, *[cores * count for count in _PARTS_PER_CORE]})
        return Ladder(tuple(rungs), _START_TASKS_PER_CORE * cores / each)

    def counts(self, settings: WeightSettings) -> tuple[int, int]:
        """The parts, and the boxes in each."""
        total = prod(map(ceil_div, self.grid, settings.box))
        boxes = min(ceil_div(total, settings.parts), _MOST_BOXES)
        return ceil_div(total, boxes), boxes

    def tasks(self, settings: WeightSettings, parts: int) -> int:
        gather = self.gather
        filter_ranges = ceil_div(gather.width, settings.filters)
        return parts * gather.groups * filter_ranges * ceil_div(self.depth, settings.channels)

    def seconds(self, settings: WeightSettings, products: Estimate) -> float:
        """For the launch that makes the parts, and for adding them up."""
        (parts, _), cores = self.counts(settings), self.device.compute_units
        seconds = products.seconds(self.device)
        if parts == 1:
            return seconds
        cycles = self._weights * (rates.SPLIT_WEIGHT_CYCLES + rates.SPLIT_PART_CYCLES * parts)
        return seconds + Estimate(cores, cycles / cores, 0).seconds(self.device)

    def arguments(self, settings: WeightSettings) -> dict[str, Argument]:
        """The kernel writes straight to w if there is nothing left to add."""
        gather, real = self.gather, sum_type(self.gather.dtype)
        parts, boxes = self.counts(settings)
        is_whole = self._is_whole(parts)
        return {
            "x": Pointer("x", gather.dtype),
            "y": Pointer("y", gather.dtype),
            "parts": Pointer("w" if is_whole else "parts", real, writes=True),
            "scale": Real(self.job.epilogue.alpha if is_whole else 1.0, real),
            "from": gather.source,
            "to": gather.target,
            "filters": filters_of(gather),
            "boxes": Boxes.of(self.grid, settings.box),
            "share": Share(
                boxes=boxes,
                channels=settings.channels,
                channel_ranges=ceil_div(self.depth, settings.channels),
                filters=settings.filters,
                filter_ranges=ceil_div(gather.width, settings.filters),
                weights=self._weights,
            ),
        }

    def completed(self, settings: WeightSettings, products: Plan) -> Plan:
        """`products`, which takes `arguments`, and then the sum of its parts."""
        parts, _ = self.counts(settings)
        if self._is_whole(parts):
            return products
        w, builder = self.job.outputs["w"], PlanBuilder(products.label, self.device)
        source = builder.scratch("parts", Operand((parts, w.size), sum_type(w.dtype)))
        builder.call(products)
        target = Pointer("w", w.dtype, writes=True)
        builder.launch(sum_parts(source, parts, target, w.size, self.job.epilogue, self.device))
        return builder.build()

    def _is_whole(self, parts: int) -> bool:
        dtype = self.gather.dtype
        return parts == 1 and dtype == sum_type(dtype) and not self.job.reads_output
