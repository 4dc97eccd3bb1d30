"""Winograd's transforms: between windows of a tensor and dense matrices, one for each point."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from clconv.core.device import Device
from clconv.core.elements import element, sum_type
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div
from clconv.core.plan import Argument, Launch, Plan, Pointer
from clconv.families.conv.winograd.emit import Program, program
from clconv.families.conv.winograd.matrices import AxisTile
from clconv.families.conv.winograd.tiled.slots import Block, Slots
from clconv.families.conv.winograd.tiled.windows import Windows
from clconv.families.gemm.job import Matrices
from clconv.schedules.items import Types
from clconv.schedules.launches import BANKS, group_items, launch
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.results import Result
from clconv.schedules.tiled.walks import Digits, count, matrix

#: The digits of a tile's index: the image and, on each axis, the tile and its place in a dilation.
_DIGITS = 7
_ITEMS, _REGISTERS = 256, 40
#: The most local memory that a group should take, and the windows that it may own.
_LOCAL_BYTES, _LANES = 36 * 1024, (256, 128, 64, 32, 16, 8, 4, 2)
#: In local memory for each window: a bound on its place, its column and its offset.
_WINDOW_BYTES = 40
#: What a strided pass adds to that: the window's phase, its spread and its last cell.
_PHASE_BYTES = 24


class Sweep(NamedTuple):
    """One axis's matrix, applied to every line of a window."""

    axis: int
    matrix: Program
    #: The other axes, the fastest first, and their lengths at that time.
    others: tuple[tuple[int, int], ...]

    @property
    def meets_tensor(self) -> bool:
        return self.axis == 0


@dataclass(frozen=True)
class TransformParams:
    types: Types
    to_points: bool
    sweeps: tuple[Sweep, ...]
    #: On each axis.
    points: Shape
    items: int
    #: The windows of a group, and the distance between their points in local memory.
    lanes: int
    pitch: int
    #: Whether a window's last axis is contiguous in the tensor, so that items should follow it.
    follows_cells: bool
    repeats: bool
    #: Whether it takes `Phases` and their tables.
    strided: bool

    def point_step(self, axis: int) -> int:
        return prod(self.points[axis + 1 :])

    def meets_points(self, sweep: Sweep) -> bool:
        return sweep.axis == len(self.points) - 1

    def line_digits(self, sweep: Sweep) -> list[tuple[str, int]]:
        """The C name and the length of each digit of a line's index, the fastest first."""
        digits = [(f"at{axis}", length) for axis, length in sweep.others]
        digits.insert(sweep.meets_tensor and self.follows_cells, ("lane", self.lanes))
        return digits


class Dense(NamedTuple):
    """Element (row, column) of a point's matrix; the rows count from the view's row `first`."""

    first: int
    rows: int
    row_pitch: int
    column_pitch: int
    point_pitch: int
    along_rows: int


class Phases(NamedTuple):
    """The windows of a strided pass."""

    total: int
    #: So many are neighbours in the tensor, and go to neighbouring lanes.
    adjacent: int
    #: The columns of a group. In a point's matrix, they come once for each of its phases.
    columns: int


class Transform:
    """Between `windows` and their points.

    Args:
        name: The scratch buffer that holds the points.
        axes: One for each of the windows' `cells`, the slowest first.
        role: Which of an axis's matrices leads from the input's side to the output's.
        slots: In a strided pass, where the points lie; each group then has `group_columns`.
        result: What to do with the windows if they are written, not read.
    """

    def __init__(
        self, name: str, windows: Windows, axes: Sequence[AxisTile], role: str, device: Device,
        slots: Slots | None, group_columns: int, result: Result | None = None,
    ) -> None:  # fmt: skip
        self.name, self._windows, self._slots, self._device = name, windows, slots, device
        self._view, self._cells = view, cells = windows.view, windows.cells
        self._real, self._result = sum_type(view.pointer.dtype), result
        self._matrices = [program(axis, role, element(self._real)) for axis in axes]
        self._columns, self._along_rows = count(view.columns), view.along_rows
        self._points = tuple(axis.points for axis in axes)
        self._matrix_count = slots.total if slots else prod(self._points)
        adjacent = len(windows.firsts[-1]) if view.bounds.pitch[-1] == 1 else 1
        self._phases = Phases(prod(map(len, windows.firsts)), adjacent, group_columns)
        self._follows = len(cells) > 1 and abs(cells[-1].pitch) == adjacent
        room = min(device.local_bytes, _LOCAL_BYTES)
        self._lanes = next((n for n in _LANES if self._local(n) <= room), 1)
        self._items = group_items(device, _ITEMS)
        self.fits = self._local(self._lanes) <= device.local_bytes and view.bounds.fits

    def _pitch(self, lanes: int) -> int:
        """Where items follow the cells, a gap keeps a warp's points in different banks."""
        return lanes + (BANKS // self._cells[-1].length if self._follows and lanes >= 8 else 0)

    def _local(self, lanes: int) -> int:
        values = prod(self._points) * self._pitch(lanes) * (len(self._points) > 1)
        return (
            values * self._real.itemsize
            + (_WINDOW_BYTES + _PHASE_BYTES * bool(self._slots)) * lanes
        )

    def _dense(self, first: int, rows: int, phases: int = 1) -> Dense:
        columns = phases * self._columns
        pitches = (1, rows) if self._along_rows else (columns, 1)
        return Dense(first, rows, *pitches, rows * columns, self._along_rows)

    def scratch(self, rows: int) -> Operand:
        return Operand((self._matrix_count, rows, self._columns), self._real)

    def matrices(
        self, rows: int, block: int, group_rows: int = 0, transposed: bool = False
    ) -> Matrices:
        """A block's points, batched by point and by group. Each group is `group_rows` on, or else
        has columns of its own."""
        first, _, phases = self._slots.blocks[block] if self._slots else Block(0, 0, 1)
        dense = self._dense(0, rows, phases)
        group_pitch = group_rows * dense.row_pitch
        group_pitch = group_pitch or phases * self._phases.columns * dense.column_pitch
        pitches = (dense.row_pitch, dense.column_pitch)
        row, column = pitches[::-1] if transposed else pitches
        batch_pitch, offset = (dense.point_pitch, group_pitch), first * rows * self._columns
        return Matrices(self.name, self._real, row, column, batch_pitch, offset)

    def seconds(self, rows: int) -> float:
        points, windows = prod(self._points), rows * self._columns * self._phases.total
        stored = self.scratch(rows).size
        fetches = self._view.reach((1, 1)) * rates.TRANSFORM_CELL_FETCHES
        cells = min(count(self._cells) * windows, fetches, stored)
        share = ceil_div(points * self._lanes, self._items)
        products = rates.TRANSFORM_MULTIPLY_ADDS * costs.multiply_add(self._real, self._device)
        sweeps = len(self._points) * (rates.TRANSFORM_SWEEP_INSTRUCTIONS + products)
        each = rates.TRANSFORM_POINT_INSTRUCTIONS + sweeps
        if self._slots:
            each += rates.TRANSFORM_SLOT_INSTRUCTIONS / self._points[-1]
        return costs.Demand(
            groups=ceil_div(windows, self._lanes),
            items=self._items,
            instructions=share * each + rates.TRANSFORM_SETUP_INSTRUCTIONS,
            # The loads of a line along the slowest axis are on their way together.
            waits=share / self._points[0] + rates.TRANSFORM_SETUP_WAITS,
            registers=_REGISTERS,
            traffic=(stored + cells * rates.TRANSFORM_MISS_SHARE) * self._real.itemsize,
        ).seconds(self._device)

    def _sweeps(self) -> tuple[Sweep, ...]:
        """The tensor is met by the sweep along the slowest axis, whose lines lie side by side."""
        axes = range(len(self._matrices))
        lengths, sweeps = [one.inputs for one in self._matrices], []
        for axis in axes if self._result is None else reversed(axes):
            others = tuple((other, lengths[other]) for other in reversed(axes) if other != axis)
            sweeps.append(Sweep(axis, self._matrices[axis], others))
            lengths[axis] = len(self._matrices[axis].outputs)
        return tuple(sweeps)

    def plan(self, first: int, rows: int) -> Plan:
        """For `rows` rows from `first`. Those past the view's end give zeros and take nothing."""
        return Plan(self.name, (self._launch(first, rows),), {}, self._tables)

    @cached_property
    def _tables(self) -> dict[str, NDArray[Any]]:
        return {"starts": self._windows.table(), "slots": self._slots.table} if self._slots else {}

    def _launch(self, first: int, rows: int) -> Launch:
        view, result, lanes = self._view, self._result, self._lanes
        arguments: dict[str, Argument] = {
            **(result.arguments() if result else {"source": view.pointer}),
            "points": Pointer(self.name, self._real, writes=result is None),
            "tensor": matrix(view, _DIGITS),
            "cells": Cells(self._cells),
            "bounds": view.bounds,
            "dense": self._dense(first, rows),
            **({"phases": self._phases} if self._slots else {}),
            **{name: Pointer(name, table.dtype) for name, table in self._tables.items()},
        }
        params = TransformParams(
            result.types if result else Types.of(view.pointer.dtype),
            result is None,
            self._sweeps(),
            self._points,
            self._items,
            lanes,
            self._pitch(lanes),
            self._follows,
            view.bounds.mode != 0,
            bool(self._slots),
        )
        window = sum(digit.length * abs(digit.pitch) for digit in self._cells)
        window += sum(
            (max(own) - min(own)) * pitch
            for own, pitch in zip(self._windows.firsts, view.bounds.pitch)
        )
        windows = rows * self._columns * self._phases.total
        reach = (view.reach((1, 1)) + window, self.scratch(rows).size, windows + lanes)
        groups = ceil_div(windows, lanes)
        return launch(
            "conv/winograd/tiled/transform",
            params,
            arguments,
            groups,
            self._items,
            reach,
            self._local(lanes),
        )


class Cells(NamedTuple):
    axes: Digits
