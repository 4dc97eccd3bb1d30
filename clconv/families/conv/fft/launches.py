"""The launches that take blocks to their spectra and back; see the templates in conv/fft."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from math import isqrt, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.device import Device
from clconv.core.elements import ElementType, element, sum_type
from clconv.core.epilogue import IDENTITY, Epilogue
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Argument, Launch, Plan, Pointer, Real, needs_wide
from clconv.families.conv.fft.blocks import Blocks, lanes_for, room_for
from clconv.families.conv.fft.problem import Array, Digit, Problem
from clconv.families.conv.fft.stages import as_pairs, frequencies, stage_tables
from clconv.schedules.vector import costs
from clconv.schedules.vector.workers import odd_lines, worker_plan

_GROUP_ITEMS = 256
_LEAST_PART = 32
#: A CPU's task takes neighbouring columns up to so many bytes, and so many vectors, at once.
_TASK_BYTES, _MOST_ACROSS = 256 * 1024, 32
_TASKS_PER_CORE = 3
#: A rough count for each vector of a task, which only decides how many cores are woken.
_VECTOR_CYCLES = 30


@dataclass(frozen=True)
class FftParams:
    dtype: ElementType
    target_dtype: ElementType
    lanes: int
    #: The complex points that a GPU's group holds; zero on a CPU.
    room: int

    @property
    def real(self) -> ElementType:
        return self.dtype.real


class BlockAxis(NamedTuple):
    """An `ArrayAxis` in `blocks` that start `step` cells apart. Each has `places` that count."""

    size: int = 1
    pitch: int = 0
    start: int = 0
    spacing: int = 1
    mode: int = 0
    blocks: int = 1
    step: int = 0
    places: int = 1


class Blocked(NamedTuple):
    """Spectrum i is of item ``first + i`` of (the first digit, the blocks, the other digits)."""

    digits: tuple[Digit, ...] = (Digit(),) * 3
    axes: tuple[BlockAxis, ...] = (BlockAxis(),) * 3
    first: int = 0
    first_axis: int = 0


class Columns(NamedTuple):
    """Pitches count vectors. A task is `across` neighbouring columns of pairs of vectors."""

    length: int
    pitch: int
    #: On the other outer axis.
    others: int
    other_pitch: int
    columns: int
    across: int
    spectrum_pitch: int
    #: The cells of a row, and whether the rows are parts of one line.
    row_length: int
    is_line: int
    stages: int
    is_inverse: int
    #: Whether it reads the image, or if it is the inverse writes the result.
    is_outermost: int


class Factor(NamedTuple):
    """The spectra by which a factor of a product moves: with the target's digits, and each term."""

    pitches: Shape = (0, 0, 0)
    term: int = 0


class Product(NamedTuple):
    """``target[i, j, k] = the sum of terms of a * conjugate(b)``, added to its old value or not."""

    counts: Shape
    terms: int = 0
    a: Factor = Factor()
    b: Factor = Factor()
    adds: int = 0
    #: So many terms are summed apart.
    part: int = 0


class Rows(NamedTuple):
    length: int
    #: Of one spectrum: its groups of a vector's rows, the vectors in a row, and in all.
    groups: int
    pitch: int
    spectrum_pitch: int
    #: The groups in a task.
    together: int
    stages: int
    #: Whether the target is first transformed, and then takes the place of `a`.
    is_forward: int
    is_inverse: int


class Transforms:
    def __init__(self, problem: Problem, blocks: Blocks, device: Device) -> None:
        self._blocks, self._device = blocks, device
        made = problem.filters if problem.makes_filters else problem.result
        self._source, self._target = problem.image.pointer, made.pointer._replace(writes=True)
        self._real, self._lanes = sum_type(self._source.dtype), lanes_for(problem, device)
        self._is_cpu = device.schedule == "vector"
        room = 0 if self._is_cpu else room_for(problem, device)
        types = element(self._source.dtype), element(self._target.dtype)
        self._params = FftParams(*types, self._lanes, room)
        first, middle, row = blocks.points
        row_pitch = odd_lines(2 * row, self._real.itemsize) if self._is_cpu else 2 * row
        self._row_pitch = round_up(row_pitch, self._lanes) // self._lanes
        self._pitch = first * middle * self._row_pitch
        arrays = (problem.image, problem.filters, problem.result)
        coordinates = max(axis.size + abs(axis.start) for axis in problem.image.axes)
        self._reach = max(array.reach for array in arrays) + 2 * (coordinates + max(blocks.lengths))
        self._spectra = 0
        self._tables = cache(self._tables_for)

    def spectra(self, count: int) -> Operand:
        """Room for so many."""
        self._spectra = max(self._spectra, count)
        return Operand((count * self._pitch * self._lanes,), self._real)

    def blocked(self, array: Array, places: Shape, first: int = 0) -> Blocked:
        """Of an image or a result. `first` counts blocks."""
        blocks = self._blocks
        axes = zip(array.axes, blocks.counts, blocks.steps, places)
        each = prod(digit.size for digit in array.digits[1:])
        cut = tuple(BlockAxis(*axis, *rest) for axis, *rest in axes)
        return Blocked(array.digits, cut, first * each, blocks.first_axis)

    def whole(self, filters: Array) -> Blocked:
        axes = tuple(BlockAxis(*axis, places=axis.span) for axis in filters.axes)
        return Blocked(filters.digits, axes, 0, self._blocks.first_axis)

    def forward(self, source: Array, blocked: Blocked, spectra: str, count: int) -> list[Plan]:
        """All but the pass along the rows."""
        given = {"source": source.pointer, "outside": Real(source.outside, self._real)}
        first = self._columns(0, spectra, count, blocked, False, given)
        return [first, *self._middle(spectra, count, blocked, False)]

    def inverse(self, spectra: str, count: int, blocked: Blocked, epilogue: Epilogue) -> list[Plan]:
        """All but the pass along the rows."""
        finish = epilogue.arguments(self._source.dtype, self._source.buffer)
        last = self._columns(0, spectra, count, blocked, True, {"target": self._target, **finish})
        return [*self._middle(spectra, count, blocked, True), last]

    def _middle(self, spectra: str, count: int, blocked: Blocked, is_inverse: bool) -> list[Plan]:
        is_there = self._blocks.points[1] > 1
        return [self._columns(1, spectra, count, blocked, is_inverse, {})] if is_there else []

    def _columns(
        self, axis: int, spectra: str, count: int, blocked: Blocked, is_inverse: bool,
        given: Mapping[str, Argument],
    ) -> Plan:  # fmt: skip
        points, lanes, is_line = self._blocks.points, self._lanes, self._blocks.first_axis == 2
        length, others, columns = points[axis], points[1 - axis], points[2] // lanes
        if is_inverse and not is_line:
            # The places that wrapped around are not wanted.
            columns = min(columns, ceil_div(blocked.axes[2].places, lanes))
            others = min(others, blocked.axes[1].places) if axis == 0 else others
        across = self._across(length, columns, count * others)
        pitches = (points[1] * self._row_pitch, self._row_pitch)
        stages, tables = self._tables(length, axis == 0)
        lines = Columns(
            length, pitches[axis], others, pitches[1 - axis], columns, across, self._pitch,
            points[2], is_line, stages, is_inverse, axis == 0,
        )  # fmt: skip
        # Buffers that a pass does not use have a table for a stand-in, so that all share a build.
        arguments: dict[str, Argument] = {
            "spectra": Pointer(spectra, self._real, writes=True),
            "source": Pointer("roots", self._source.dtype),
            "outside": Real(0, self._real),
            "target": Pointer("roots", self._target.dtype, writes=True),
            **IDENTITY.arguments(self._source.dtype, "roots"),
            **given,
            **{
                name: Pointer(name if axis == 0 else "roots", self._real)
                for name in ("twists", "turns")
            },
            "blocked": blocked,
            "lines": lines,
        }
        tasks = count * others * ceil_div(columns, across)
        return self._plan("conv/fft/columns", arguments, tasks, length * across, tables)

    def _across(self, length: int, columns: int, planes: int) -> int:
        """The columns of one task."""
        most = self._params.room // length
        if self._is_cpu:
            pair_bytes = 2 * self._lanes * self._real.itemsize
            shared = columns * planes // (_TASKS_PER_CORE * self._device.compute_units)
            most = max(min(_TASK_BYTES // (length * pair_bytes), _MOST_ACROSS, shared), 2)
        return ceil_div(columns, ceil_div(columns, most))

    def rows(
        self, target: str, product: Product, factors: tuple[str, str] = ("roots", "roots"),
        is_forward: bool = False, is_inverse: bool = False,
    ) -> Plan:  # fmt: skip
        """The pass along the rows, with the product between its two directions."""
        first, middle, length = self._blocks.points
        groups = first * middle // self._lanes
        together = 1 if self._is_cpu else min(self._params.room // length, groups)
        stages, tables = self._tables(length, False)
        a, b = (Pointer(name, self._real) for name in factors)
        arguments: dict[str, Argument] = {
            "target": Pointer(target, self._real, writes=True),
            "a": a,
            "b": b,
            "scale": Real(1 / prod(self._blocks.points), self._real),
            "product": product._replace(part=max(isqrt(product.terms), _LEAST_PART)),
            "rows": Rows(
                length,
                groups,
                self._row_pitch,
                self._pitch,
                together,
                stages,
                is_forward,
                is_inverse,
            ),
        }
        tasks = prod(product.counts) * ceil_div(groups, together)
        return self._plan("conv/fft/rows", arguments, tasks, length * together, tables)

    def _tables_for(self, length: int, is_first: bool) -> tuple[int, dict[str, NDArray[Any]]]:
        """The count of stages, and the tables."""
        stages, roots = stage_tables(length, self._real)
        tables = {"stage_table": np.array([*stages, (0, 0, 0)], np.int32).ravel(), "roots": roots}
        if is_first:
            twists = np.exp(0.5j * np.pi * np.arange(length) / length)
            tables["twists"] = tables["turns"] = as_pairs(twists, 1, self._real)
        if is_first and self._blocks.first_axis == 2:
            # Between the two halves of a line's transform; with each column's part of the twist.
            row = self._blocks.points[2]
            turns = np.outer(0.25 - frequencies(length), np.arange(row)) / (length * row)
            tables["turns"] = as_pairs(np.exp(2j * np.pi * turns), self._lanes, self._real)
        return len(stages), tables

    def _plan(
        self, template: str, arguments: dict[str, Argument], tasks: int, points: int,
        tables: dict[str, NDArray[Any]],
    ) -> Plan:  # fmt: skip
        """A task holds so many `points`."""
        device, params, real = self._device, self._params, self._real
        arguments["stage_table"] = Pointer("stage_table", np.dtype(np.int32))
        arguments.update(roots=Pointer("roots", real), points=points)
        if self._is_cpu:
            scratch = Operand((2 * points * self._lanes,), real)
            estimate = costs.Estimate(tasks, points * _VECTOR_CYCLES, scratch.nbytes)
            plan = worker_plan(
                template, template, params, arguments, estimate, device, scratch=scratch
            )
            return replace(plan, tables={**plan.tables, **tables})
        wide = needs_wide(self._reach, self._spectra * self._pitch)
        items, nbytes = min(_GROUP_ITEMS, device.max_items), 2 * params.room * real.itemsize
        launch = Launch(template, params, arguments, (tasks,), items, wide, nbytes)
        return Plan(template, (launch,), tables=tables)
