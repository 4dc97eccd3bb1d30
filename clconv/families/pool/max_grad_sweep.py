"""The gradient of max pooling on a CPU, in one pass over memory.

kernels/families/pool/max_grad_sweep.mako draws the algorithm. This cuts dx into its boxes, and lays
out a worker's scratch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from clconv.core.device import Device
from clconv.core.elements import ElementType, element
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.phases import StridePhase, stride_phases
from clconv.core.plan import Argument, Candidate, Launch, Plan, Pointer
from clconv.families.pool.job import PoolJob
from clconv.schedules import sliding
from clconv.schedules.lanes import STREAM_FROM
from clconv.schedules.sliding import Slide
from clconv.schedules.vector.workers import Boxes

LABEL = "pool/max_grad sweep"
#: About how many cells of one sheet a box has, so that its scratch stays in the cache.
_SHEET_CELLS = 2**12
#: Boxes are large, since each clears its scratch and starts with nothing prefetched.
_BOXES_PER_CORE = 16
#: A box is this many windows long if it can be: its neighbour also folds those that they share.
_BOX_WINDOWS = 8
#: The most taps on the first two axes together; all are compiled in.
_MOST_COLUMN_TAPS = 25
#: Each worker's scratch is a multiple of this many values, so that none shares a cache line.
_SCRATCH_STEP = 16


@dataclass(frozen=True)
class SweepParams:
    ties: str
    dtype: ElementType
    lanes: int
    taps: Shape
    stride: Shape

    @property
    def covers(self) -> Shape:
        """On each axis, the most windows that hold one cell."""
        return tuple(map(ceil_div, self.taps, self.stride))

    def window_counts(self, axis: int) -> list[int]:
        """The one or two numbers of windows that hold a cell, the larger first."""
        return sorted({self.covers[axis], self.taps[axis] // self.stride[axis]}, reverse=True)

    @property
    def phases(self) -> list[StridePhase]:
        """Of the last axis, counted from the first column of the padding."""
        return stride_phases(self.taps[2], self.stride[2])


class ScratchMap(NamedTuple):
    """A worker's scratch, counted in values. Each array has one for each column of a row of
    windows; `marks` and `sums` are rings of several sheets of such rows."""

    #: How many windows of a row reach every column, in whole vectors.
    row_windows: int
    row_pitch: int
    sheet_pitch: int
    #: Where each array starts. `maxima` and `keys` are empty unless the first of ties wins.
    maxima: int
    keys: int
    marks: int
    sums: int
    end: int


def candidates(job: PoolJob, slide: Slide, device: Device, wide: bool) -> Iterator[Candidate]:
    """None if the window is not one to compile in, or the rows are too long for the cache."""
    lanes = sliding.row_lanes(job.dtype, device)
    params = SweepParams(job.ties, element(job.dtype), lanes, slide.taps, slide.stride)
    if not _compiles_in(params) or slide.dilation != (1, 1, 1) or slide.size[2] <= 2:
        return
    if lines := _lines_per_box(params, slide, device.cache_bytes // sliding.lane_bytes(job.dtype)):
        boxes = _boxes(job.batch * job.channels, slide, lines, device)
        scratch_map = _scratch_map(params, slide, lines)
        yield Candidate(LABEL, 0.0, partial(_plan, params, slide, boxes, scratch_map, device, wide))


def _plan(
    params: SweepParams, slide: Slide, boxes: Boxes, scratch_map: ScratchMap, device: Device,
    wide: bool,
) -> Plan:  # fmt: skip
    dtype, real, width = params.dtype.dtype, params.dtype.real.dtype, slide.size[2]
    workers = min(boxes.total, device.compute_units)
    whole_vectors = width % params.lanes == 0 and params.dtype.fills_lane
    arguments: dict[str, Argument] = {
        "x": Pointer("x", dtype),
        "dy": Pointer("dy", dtype),
        "dx": Pointer("dx", dtype, writes=True),
        "window": slide,
        "boxes": boxes,
        "map": scratch_map,
        "scratch": Pointer("scratch", real, writes=True),
        "ticket": Pointer("ticket", np.dtype(np.int32), writes=True),
        "streams": int(whole_vectors and prod(boxes.grid) * width * dtype.itemsize >= STREAM_FROM),
    }
    launch = Launch("pool/max_grad_sweep", params, arguments, (workers,), wide=wide)
    scratch = {"scratch": Operand((workers, scratch_map.end), real)}
    return Plan(LABEL, (launch,), scratch, {"ticket": np.zeros(1, np.int32)})


def _compiles_in(params: SweepParams) -> bool:
    return (
        max(*params.taps, *params.stride) <= sliding.MAX_UNROLLED
        and prod(params.taps[:2]) <= _MOST_COLUMN_TAPS
        # A column takes its terms from one vector of windows and the one before.
        and params.covers[2] <= params.lanes + 1
    )


def _lines_per_box(params: SweepParams, slide: Slide, room: int) -> int:
    """Zero if too few fit in `room` values."""
    wanted = max(_SHEET_CELLS // slide.size[2], _BOX_WINDOWS * slide.taps[1])
    for most in (wanted, wanted // 2, wanted // 4):
        lines = _even_share(slide.size[1], most, slide.stride[1])
        if _scratch_map(params, slide, lines).end <= room:
            return lines
    return 0


def _boxes(planes: int, slide: Slide, box_lines: int, device: Device) -> Boxes:
    """Over (planes, sheets, lines). A box has several planes only if it has all their sheets."""
    sheets, lines, _ = slide.size
    share = planes * sheets * lines // (_BOXES_PER_CORE * device.compute_units)
    wanted = max(share // box_lines, _BOX_WINDOWS * slide.taps[0])
    size = (max(wanted // sheets, 1), _even_share(sheets, wanted, slide.stride[0]), box_lines)
    return Boxes.of((planes, sheets, lines), size)


def _even_share(length: int, most: int, stride: int) -> int:
    return min(round_up(ceil_div(length, ceil_div(length, most)), stride), length)


def _scratch_map(params: SweepParams, slide: Slide, lines: int) -> ScratchMap:
    width, stride, lanes = slide.size[2], slide.stride[2], params.lanes
    # Holds the padding, and whatever a vector strays to before or after an array.
    margin = max(lanes, sliding.MAX_UNROLLED)
    row_windows = round_up(ceil_div(width + slide.low[2], stride), lanes)
    row_pitch = round_up(max(row_windows * stride, width + margin), lanes)
    sheet_pitch = row_pitch * (ceil_div(lines - 1, slide.stride[1]) + params.covers[1])
    single = sheet_pitch + margin if params.ties == "first" else 0
    ring = sheet_pitch * params.covers[0] + margin
    maxima, keys, marks, sums, end = accumulate((single, single, ring, ring), initial=margin)
    end = round_up(end, _SCRATCH_STEP)
    return ScratchMap(row_windows, row_pitch, sheet_pitch, maxima, keys, marks, sums, end)
