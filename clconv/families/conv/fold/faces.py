"""The tables of conv/fold/border.mako: what each axis's pads read, and where that is added."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from clconv.families.conv.correlation import padded_size
from clconv.families.conv.fold.copies import Copies, copies_of
from clconv.families.conv.job import ConvProblem
from clconv.schedules.vector.workers import Arena


class FaceAxis(NamedTuple):
    """One of the two axes that run along a face."""

    size: int
    low: int
    padded: int
    out: int
    stride: int
    taps: int
    dilation: int
    x_pitch: int
    y_pitch: int
    tap_pitch: int
    #: In the table, pairs of a coordinate in the pads and the one that it is added to.
    moves: int
    moves_end: int


class Face(NamedTuple):
    """The share of one axis's pads."""

    rows: FaceAxis
    cells: FaceAxis
    #: In the table, the offsets of the slices of "y" that meet the pads.
    slices: int
    slice_count: int
    #: In the table, a record for each slice of "x" that has copies: its offset, a count, and so
    #: many pairs of a slice of "y" and the offset of the tap that joins them.
    targets: int
    targets_end: int
    #: In the scratch, in cells: the first staged slice, and the pitch to the next.
    staged: int
    slice_pitch: int


class FaceLister:
    """`across` says that the weights are packed. The kernel reads `spill` cells past a slice."""

    def __init__(self, problem: ConvProblem, across: bool, arena: Arena, spill: int) -> None:
        self._problem, self._window = problem, problem.window.as_3d()
        self._across, self._arena, self._spill = across, arena, spill
        self._copies, self._padded = copies_of(problem), padded_size(self._window)
        self._x, self._y, self._w = map(problem.tensor, "xyw")
        self.table: list[int] = []

    def face(self, axis: int) -> Face:
        """Adds its lists to `table`, and its slices to the arena."""
        problem, table, copies = self._problem, self.table, self._copies
        # Where two pads meet, the later axis has the cell, and folds the earlier one's pads too.
        rows, cells = (
            self._face_axis(other, copies[other] if other < axis else None)
            for other in range(3)
            if other != axis
        )
        slots: dict[int, int] = {}
        targets: dict[int, list[int]] = {}
        tap_pitch = self._tap_pitch(axis)
        for cell, output, tap in self._terms(axis):
            slot = slots.setdefault(output, len(slots))
            targets.setdefault(cell, []).extend((slot, tap * tap_pitch))
        first_slice = len(table)
        table += (output * self._y.pitch[axis] for output in slots)
        first_target = len(table)
        for cell, pairs in targets.items():
            table += (cell * self._x.pitch[axis], len(pairs) // 2, *pairs)
        # The zeros that end one slice are those that the next one's taps reach back into.
        pitch = rows.padded * cells.padded
        lead = (rows.taps - 1) * rows.dilation * cells.padded + (cells.taps - 1) * cells.dilation
        staged = self._arena.take(
            len(slots) and lead + len(slots) * problem.group_filters * pitch + self._spill
        )
        return Face(
            rows, cells, first_slice, len(slots), first_target, len(table), staged + lead, pitch
        )

    def _terms(self, axis: int) -> Iterator[tuple[int, int, int]]:
        """For each tap of a window that lies in the pads: its cell, the window and the tap."""
        window, copies = self._window, self._copies[axis]
        shifts = np.arange(window.taps[axis]) * window.dilation[axis]
        outputs, apart = np.divmod(copies.coordinates[:, None] - shifts, window.stride[axis])
        copy, tap = np.nonzero((apart == 0) & (outputs >= 0) & (outputs < window.out[axis]))
        return zip(copies.cells[copy].tolist(), outputs[copy, tap].tolist(), tap.tolist())

    def _tap_pitch(self, axis: int) -> int:
        """In the packed weights, or else in "w", where a flip runs it backwards."""
        problem = self._problem
        if self._across:
            return prod(self._window.taps[axis + 1 :])
        return self._w.pitch[axis] * (-1 if problem.flip else 1)

    def _face_axis(self, axis: int, folded: Copies | None) -> FaceAxis:
        window, table, first = self._window, self.table, len(self.table)
        if folded is not None:
            for coordinate, cell in zip(folded.coordinates.tolist(), folded.cells.tolist()):
                table += (coordinate, cell + window.low[axis])
        return FaceAxis(
            size=window.size[axis],
            low=window.low[axis],
            padded=self._padded[axis],
            out=window.out[axis],
            stride=window.stride[axis],
            taps=window.taps[axis],
            dilation=window.dilation[axis],
            x_pitch=self._x.pitch[axis],
            y_pitch=self._y.pitch[axis],
            tap_pitch=self._tap_pitch(axis),
            moves=first,
            moves_end=len(table),
        )
