"""Register tiles, a worker's scratch, and the launch that all vector kernels share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clconv.core.device import Device
from clconv.core.elements import DType, ElementType, element, sum_type
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Argument, Launch, Plan, Pointer
from clconv.schedules.vector.costs import LINE_BYTES, Estimate

INDEX = np.dtype(np.int64)


@dataclass(frozen=True)
class Vectors:
    """The types that a kernel compiles in."""

    dtype: ElementType
    target_dtype: ElementType
    lanes: int

    @property
    def real(self) -> ElementType:
        return self.dtype.real

    @cached_property
    def itemsize(self) -> int:
        return self.dtype.loaded.itemsize


@dataclass(frozen=True)
class RegisterTile(Vectors):
    """`rows` of the image times `columns` of filters; see vector/lib/micro_kernel.mako."""

    rows: int
    columns: int
    #: What a vector's lanes are: "filters", "neighbours in the image", or, when each group is one
    #: channel and one filter, "groups".
    lanes_are: str = "filters"
    #: Whether the micro-kernel fetches ahead, which pays if it reads a large source in place.
    fetches: bool = False

    @property
    def image_vectors(self) -> bool:
        return self.lanes_are != "filters"

    @cached_property
    def filter_vectors(self) -> bool:
        return self.lanes_are in ("filters", "groups")

    @property
    def depthwise(self) -> bool:
        return self.lanes_are == "groups"

    @cached_property
    def panel(self) -> int:
        """The filters in a tile."""
        return self.columns * self.lanes if self.filter_vectors else self.columns

    @property
    def sums(self) -> list[tuple[int, int]]:
        """The row and column of each vector."""
        return list(product(range(self.rows), range(self.columns)))

    @property
    def elements(self) -> int:
        return self.rows * self.columns * self.lanes

    @property
    def name(self) -> str:
        return f"{self.lanes_are.split()[0]} {self.rows}x{self.columns}"


def lanes_of(dtype: DType, device: Device) -> int:
    return device.vector_bytes // sum_type(dtype).itemsize


def matrix_tile(dtype: DType, target_dtype: DType, device: Device) -> RegisterTile:
    """The tile for wide products: it fills the registers, and a panel is one or two cache lines."""
    wide = device.vector_bytes == 64
    shape = (6, 2) if device.vector_registers < 32 else (10, 2) if wide else (6, 4)
    return RegisterTile(element(dtype), element(target_dtype), lanes_of(dtype, device), *shape)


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


def joined_row(box: Shape, grid: Shape) -> int:
    """The cells that are copied at once: a box's rows join if they span the grid."""
    *_, rows, cells = box
    return rows * cells if cells == grid[-1] else cells


class Multiply(NamedTuple):
    """For vector/lib/matrix.mako: the one pitch of each matrix that is not compiled in."""

    a: int
    b: int
    c: int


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


def record_table(record: type[NamedTuple], **columns: ArrayLike) -> NDArray[np.int64]:
    """A long table of `record`s, from an array for each field."""
    return np.stack([np.asarray(columns[name], INDEX) for name in record._fields], axis=1)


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
    """One launch of workers, which are groups of one item. `scratch` and `lists` are each one's.

    A table holds indices, or NamedTuples of them, which the template declares with
    ``worker.declare_record`` and reads by name.
    """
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
