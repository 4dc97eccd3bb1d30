"""Register tiles, a worker's scratch, and the launch that all vector kernels share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clconv.algorithms.steps import sum_parts, weight_blend
from clconv.algorithms.vector.costs import LINE_BYTES, Estimate
from clconv.geometry.conv import ConvJob
from clconv.geometry.correlation import Correlation
from clconv.geometry.device import Device
from clconv.geometry.job import DType, Operand, sum_type
from clconv.geometry.options import Shape, ceil_div, round_up
from clconv.geometry.plan import Argument, Launch, Plan, Pointer, Real

INDEX = np.dtype(np.int64)


@dataclass(frozen=True)
class Vectors:
    """The types that a kernel compiles in."""

    dtype: str
    target_dtype: str
    lanes: int

    #: The length of a row of the table of phases.
    PHASE_FIELDS: ClassVar[int] = 6

    @property
    def real(self) -> str:
        return "float64" if self.dtype == "float64" else "float32"

    @property
    def itemsize(self) -> int:
        return 8 if self.dtype == "float64" else 4


@dataclass(frozen=True)
class RegisterTile(Vectors):
    """`rows` of the image times `columns` of filters; see kernels/vector/lib/tile.mako."""

    rows: int
    columns: int
    #: What a vector's lanes are: "filters", "neighbours in the image", or, when each group is one
    #: channel and one filter, "groups".
    lanes_are: str = "filters"
    #: Whether the hot loop fetches ahead, which pays if it reads a large source in place.
    fetches: bool = False

    @property
    def image_vectors(self) -> bool:
        return self.lanes_are != "filters"

    @property
    def filter_vectors(self) -> bool:
        return self.lanes_are in ("filters", "groups")

    @property
    def depthwise(self) -> bool:
        return self.lanes_are == "groups"

    @property
    def panel(self) -> int:
        """The filters in a tile."""
        return self.columns * self.lanes if self.filter_vectors else self.columns

    @property
    def name(self) -> str:
        return f"{self.lanes_are.split()[0]} {self.rows}x{self.columns}"


def lanes_of(dtype: DType, device: Device) -> int:
    return device.vector_bytes // sum_type(dtype).itemsize


def matrix_tile(dtype: DType, target_dtype: DType, device: Device) -> RegisterTile:
    """The tile for wide products: it fills the registers, and a panel is one or two cache lines."""
    wide = device.vector_bytes == 64
    shape = (6, 2) if device.vector_registers < 32 else (10, 2) if wide else (6, 4)
    return RegisterTile(dtype.name, target_dtype.name, lanes_of(dtype, device), *shape)


def direct_tiles(gather: Correlation, device: Device) -> list[RegisterTile]:
    """One tile for each way of filling the lanes. None depends on the image, to keep builds few."""
    wide, width = matrix_tile(gather.dtype, gather.target_dtype, device), gather.width
    types = (wide.dtype, wide.target_dtype, wide.lanes)
    shapes = [(8, 1), (6, 2), (4, 3), (3, 4)]
    if device.vector_registers >= 32:
        shapes = [(8, 1), (8, 2), (8, 3), (6, 4)]
    tiles = [
        wide if width > wide.lanes else RegisterTile(*types, 8, 1),
        RegisterTile(*types, *shapes[min(width, 4) - 1], "neighbours in the image"),
    ]
    if gather.depth == width == 1 < gather.groups:
        tiles[0] = RegisterTile(*types, 8, 1, "groups")
    return tiles


class Boxes(NamedTuple):
    """A grid of (images, three axes) cut into boxes."""

    grid: Shape
    size: Shape
    counts: Shape
    total: int

    @classmethod
    def of(cls, grid: Shape, size: Shape) -> "Boxes":
        counts = tuple(map(ceil_div, grid, size))
        return cls(grid, size, counts, prod(counts))


class Multiply(NamedTuple):
    """For kernels/vector/lib/matrix.mako: the one pitch of each matrix that is not compiled in."""

    a: int
    b: int
    c: int


class Share(NamedTuple):
    """One task's share of a weight gradient."""

    boxes: int
    channels: int
    channel_ranges: int
    filters: int
    filter_ranges: int
    #: The size of the whole gradient.
    weights: int

    @classmethod
    def of(
        cls, job: ConvJob, gather: Correlation, boxes: int, channels: int, filters: int
    ) -> "Share":
        channel_ranges, filter_ranges = (
            ceil_div(gather.depth, channels),
            ceil_div(gather.width, filters),
        )
        return cls(boxes, channels, channel_ranges, filters, filter_ranges, job.outputs["w"].size)


def odd_lines(elements: int, itemsize: int) -> int:
    """A pitch of an odd number of cache lines, which spreads its rows over all the cache's sets."""
    line = LINE_BYTES // itemsize
    return (ceil_div(elements, line) | 1) * line


class Arena:
    """Lays the regions of a worker's scratch end to end, each on a cache line."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, elements: int) -> int:
        start = self.size
        self.size += round_up(elements, 16)
        return start


def worker_plan(
    label: str,
    template: str,
    params: Hashable,
    arguments: Mapping[str, Argument],
    estimate: Estimate,
    device: Device,
    *,
    scratch: Operand | None = None,
    lists: int = 0,
    tables: Mapping[str, ArrayLike] | None = None,
) -> Plan:
    """One launch of workers, which are groups of one item. `scratch` and `lists` are each one's."""
    tasks, workers = estimate.tasks, estimate.workers(device)
    own: dict[str, Argument] = {"ticket": Pointer("ticket", np.dtype(np.int32), writes=True)}
    arrays: dict[str, Any] = {"ticket": np.zeros(1, np.int32)}
    buffers = {}
    if scratch:
        buffers["scratch"] = Operand((workers, *scratch.shape), scratch.dtype)
        own["scratch"] = Pointer("scratch", scratch.dtype, writes=True)
    if lists:
        buffers["lists"] = Operand((workers, lists), INDEX)
        own["lists"] = Pointer("lists", INDEX, writes=True)
    for name, table in (tables or {}).items():
        arrays[name] = np.ascontiguousarray(table, INDEX).ravel()
        own[name] = Pointer(name, INDEX)
    launch = Launch(template, params, {**arguments, **own, "tasks": tasks}, (workers,), wide=True)
    return Plan(label, (launch,), buffers, arrays)


def weight_parts(job: ConvJob, splits: int, device: Device) -> tuple[dict[str, Argument], Plan]:
    """Where a weight gradient's kernel writes, and the plan that follows it, which may be empty."""
    w = job.outputs["w"]
    real = sum_type(w.dtype)
    scale, beta = weight_blend(job).values()
    if splits == 1 and w.dtype == real and not job.accumulate:
        return {"parts": Pointer("w", real, writes=True), "scale": scale}, Plan("", ())
    target = Pointer("w", w.dtype, writes=True)
    total = sum_parts(Pointer("parts", real), splits, target, w.size, scale, beta, device)
    after = Plan("", (total,), {"parts": Operand((splits, w.size), real)})
    return {"parts": Pointer("parts", real, writes=True), "scale": Real(1.0, real)}, after


def split_cost(job: ConvJob, splits: int, device: Device) -> float:
    """Seconds to add up the parts of a weight gradient."""
    if splits == 1:
        return 0.0
    cycles = job.outputs["w"].size * (3 + 1.5 * splits)
    return Estimate(device.compute_units, cycles / device.compute_units, 0).seconds(device)


def split_counts(boxes: int, splits: int) -> tuple[int, int]:
    """About `splits` splits, and the boxes in each; few enough to keep a sum's rounding small."""
    share = min(ceil_div(boxes, splits), 256)
    return ceil_div(boxes, share), share


def split_ladder(device: Device) -> Shape:
    return tuple(sorted({1, *(device.compute_units * count for count in (1, 2, 4, 8))}))
