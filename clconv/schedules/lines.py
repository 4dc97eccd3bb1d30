"""Kernels that fold each line of cells along one axis, and then write it: see lib/lines.mako."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, prod
from typing import Literal, NamedTuple, Protocol, TypeAlias

from clconv.core.axes import merged_axes
from clconv.core.device import Device
from clconv.core.elements import DType, ElementType, element
from clconv.core.options import Shape, ceil_div
from clconv.core.plan import Argument, Launch, Pointer, needs_wide
from clconv.schedules.lanes import CACHE_LINE, STREAM_FROM, lanes_of, power_below
from clconv.schedules.launches import WARP, group_items

#: One build serves up to this many other axes, once neighbours are merged.
_USUAL_RANK = 3
#: Vector schedule: the cells that an item writes, and the most vectors that it holds.
_TASK_CELLS, _HELD_VECTORS = 2**15, 512
#: Tiled schedule: a group's items, and the cells that are worth one more member of a team.
_ITEMS, _MEMBER_CELLS = 256, 8
#: So many neighbouring cells of float32 fill the least that a GPU reads from memory.
_SECTOR_CELLS = 8
#: A tile's longest side.
_TILE = 4

#: How the cells of a vector's lanes lie: as neighbours, apart, or apart but in dense lines.
Access: TypeAlias = Literal["dense", "apart", "tiles"]


class LineJob(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def axis(self) -> int: ...
    @property
    def source_pitches(self) -> Shape: ...
    @property
    def target_pitches(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


@dataclass(frozen=True)
class LineParams:
    dtype: ElementType
    rank: int
    #: On a CPU, lanes lie along a line or across neighbouring lines. On a GPU a team shares a line.
    walk: Literal["along", "across", "teams"]
    items: int = 1
    lanes: int = 1
    reads: Access = "dense"
    writes: Access = "dense"
    #: The cells of each line in a tile, if there are tiles.
    tile: int = 0
    #: Whether the cells stay in private memory from the first pass on.
    holds: bool = False

    held_vectors = _HELD_VECTORS


class Axis(NamedTuple):
    length: int
    source_pitch: int
    target_pitch: int

    @property
    def spacing(self) -> tuple[float, int]:
        """The least for the axis that is densest in the target, and then in the source."""
        return abs(self.target_pitch) if self.length > 1 else inf, abs(self.source_pitch)


_SINGLE = Axis(1, 0, 0)


class Others(NamedTuple):
    """The axes that number the lines. If lanes lie across the first, it counts their vectors."""

    rank: int
    total: int
    axis: tuple[Axis, ...]


class Team(NamedTuple):
    """The items that share a line, and how far apart its members, and the teams, lie in a group."""

    members: int
    member_pitch: int
    team_pitch: int


class Lines(NamedTuple):
    """The walk of a job's lines, from its "source" to its "target"."""

    params: LineParams
    arguments: Mapping[str, Argument]
    groups: int
    wide: bool

    def launch(self, template: str, params: Hashable, **more: Argument) -> Launch:
        """`params` has this walk's as its field ``lines``."""
        own = self.params
        local_bytes = 2 * own.items * own.dtype.loaded.itemsize if own.walk == "teams" else 0
        arguments = {**self.arguments, **more}
        return Launch(
            template, params, arguments, (self.groups,), own.items, self.wide, local_bytes
        )


def lines_of(job: LineJob, device: Device) -> Lines:
    axes = list(map(Axis, job.shape, job.source_pitches, job.target_pitches))
    wide = needs_wide(*(sum(n * abs(pitches[i]) for n, *pitches in axes) for i in (0, 1)))
    line = axes.pop(job.axis)
    axes.sort(key=lambda axis: axis.spacing)
    merged = merged_axes((axis.length, axis[1:]) for axis in axes)
    others = [Axis(axis.length, *axis.pitches) for axis in merged] or [_SINGLE]
    params = LineParams(element(job.dtype), max(len(others), _USUAL_RANK), "teams")
    arguments: dict[str, Argument] = {
        "source": Pointer("source", job.dtype),
        "target": Pointer("target", job.dtype, writes=True),
        "line": line,
    }
    if device.schedule == "tiled":
        params = replace(params, items=group_items(device, _ITEMS))
        arguments["team"] = team = _team(line, others, params.items)
        share = params.items // team.members
    else:
        params, others = _with_lanes(params, line, others, lanes_of(params.dtype, device))
    together = params.lanes if params.walk == "across" else 1
    count = ceil_div(others[0].length, together) * prod(axis.length for axis in others[1:])
    if device.schedule != "tiled":
        share = ceil_div(_TASK_CELLS, line.length * together)
        arguments["streams"] = int(_streams(params, line, others))
    padding = [_SINGLE] * (params.rank - len(others))
    arguments |= {"others": Others(len(others), count, (*others, *padding)), "share": share}
    return Lines(params, arguments, ceil_div(count, share), wide)


def _team(line: Axis, others: Sequence[Axis], items: int) -> Team:
    """Neighbouring items write neighbouring cells, be they of one line or of several."""
    members = power_below(line.length // _MEMBER_CELLS)
    if line.spacing <= others[0].spacing:
        members = min(max(members, power_below(min(line.length, _SECTOR_CELLS))), items)
        return Team(members, 1, members)
    neighbours = power_below(min(2 * prod(axis.length for axis in others) - 1, WARP))
    members = min(members, max(items // neighbours, 1))
    return Team(members, items // members, 1)


def _with_lanes(
    params: LineParams, line: Axis, others: list[Axis], lanes: int
) -> tuple[LineParams, list[Axis]]:
    """The lanes lie along the densest axis that fills them. It comes first, if it is no line."""
    filling = [axis for axis in (line, *others) if axis.length >= lanes]
    axis = min(filling, key=lambda axis: axis.spacing, default=line)
    lanes = lanes if filling else 1
    steps = ceil_div(line.length, lanes) if axis is line else line.length
    holds = steps <= _HELD_VECTORS

    def access(lane_pitch: int, line_pitch: int) -> Access:
        if lanes == 1 or lane_pitch == 1:
            return "dense"
        return "tiles" if holds and line_pitch == 1 and line.length > 1 else "apart"

    reads = access(axis.source_pitch, line.source_pitch)
    writes = access(axis.target_pitch, line.target_pitch)
    params = replace(
        params,
        walk="along" if axis is line else "across",
        lanes=lanes,
        reads=reads,
        writes=writes,
        tile=min(power_below(line.length), lanes, _TILE) if "tiles" in (reads, writes) else 0,
        holds=holds,
    )
    return params, sorted(others, key=lambda other: other is not axis)


def _streams(params: LineParams, line: Axis, others: Sequence[Axis]) -> bool:
    """Whether the target is too large for the cache, and each vector fills one of its lines."""
    lane_axis, *rest = (line, *others) if params.walk == "along" else (*others, line)
    steps = (lane_axis.length, *(axis.target_pitch for axis in rest if axis.length > 1))
    return (
        params.lanes * params.dtype.itemsize == CACHE_LINE
        and prod(axis.length for axis in (line, *others)) * params.dtype.itemsize >= STREAM_FROM
        and all(step % params.lanes == 0 for step in steps)
    )
