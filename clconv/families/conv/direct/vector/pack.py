"""Packing filters into the panels that the direct gather reads; see conv/direct/vector/pack.mako.

Nothing here depends on the image, so that kept filters serve every size.
"""

from math import prod
from typing import NamedTuple

from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Plan, Pointer
from clconv.families.conv.steps import filters_of
from clconv.schedules.vector import rates
from clconv.schedules.vector.costs import Estimate
from clconv.schedules.vector.staging import weight_offsets
from clconv.schedules.vector.workers import RegisterTile, Vectors, worker_plan

#: Small groups share a task, until it has about this many weights.
_TASK_WEIGHTS = 4096


class Pack(NamedTuple):
    #: The filters in a panel, and the panels in a group.
    panel: int
    panels: int
    #: A task's groups.
    groups: int
    taps: int
    bias: int
    #: Whether several channels move at once, or several taps; if neither, weights move singly.
    by_channels: int
    by_taps: int


class PackedTap(NamedTuple):
    """In the order of w. Among the packed weights: its first row, and the pitch of its channels."""

    in_w: int
    first: int
    pitch: int


class TapRange(NamedTuple):
    """A phase's taps, among those of all phases laid end to end."""

    first: int
    length: int


def tap_ranges(gather: Correlation) -> list[TapRange]:
    ranges, first = [], 0
    for phase in gather.phases:
        ranges.append(TapRange(first, prod(len(axis.taps) for axis in phase)))
        first += ranges[-1].length
    return ranges


def _task_groups(gather: Correlation, tile: RegisterTile) -> int:
    return max(1, _TASK_WEIGHTS // (gather.depth * gather.tap_count * tile.panel))


def _vectors_along(gather: Correlation, tile: RegisterTile) -> str:
    """What moves in squares with a vector of filters: "channels", "taps" or nothing."""
    if min(tile.panel, gather.width) < tile.lanes:
        return ""
    if 1 in (gather.depth_pitch, gather.width_pitch) and gather.depth >= tile.lanes:
        return "channels"
    # Every tap of a filter must be in use, and they must lie on end.
    stored = min(gather.depth_pitch, gather.width_pitch)
    return "taps" if gather.tap_pitch[2] == 1 and gather.tap_count == stored >= tile.lanes else ""


def pack_estimate(gather: Correlation, tile: RegisterTile) -> Estimate:
    groups = min(_task_groups(gather, tile), gather.groups)
    step = rates.PACK_STEP_CYCLES + rates.PACK_WEIGHT_CYCLES * tile.panel
    if _vectors_along(gather, tile):
        step = rates.PACK_VECTOR_CYCLES * tile.panel / tile.lanes
    tasks = ceil_div(gather.width, tile.panel) * ceil_div(gather.groups, groups)
    return Estimate(tasks, groups * gather.depth * gather.tap_count * step, 0)


def pack_plan(label: str, gather: Correlation, tile: RegisterTile, device: Device) -> Plan:
    """Fills "packed" and "starts" from "w" and the bias."""
    real, along = sum_type(gather.dtype), _vectors_along(gather, tile)
    arguments: dict[str, Argument] = {
        "w": Pointer("w", gather.dtype),
        "bias": gather.epilogue.bias_pointer(gather.dtype, "w"),
        "packed": Pointer("packed", real, writes=True),
        "starts": Pointer("starts", real, writes=True),
        "filters": filters_of(gather),
        "pack": Pack(
            panel=tile.panel,
            panels=ceil_div(gather.width, tile.panel),
            groups=_task_groups(gather, tile),
            taps=gather.tap_count,
            bias=gather.epilogue.bias,
            by_channels=along == "channels",
            by_taps=along == "taps",
        ),
    }
    tap_size = gather.depth * round_up(gather.width, tile.panel)
    taps = sorted(
        PackedTap(in_w, own.first * tap_size + tap * tile.panel, own.length * tile.panel)
        for phase, own in zip(gather.phases, tap_ranges(gather))
        for tap, in_w in enumerate(weight_offsets(gather, phase).tolist())
    )
    return worker_plan(
        label,
        "conv/direct/vector/pack",
        Vectors(tile.dtype, tile.real, tile.lanes),
        arguments,
        pack_estimate(gather, tile),
        device,
        tables={"taps": taps},
    )
