"""Batched matrix products over strided views."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clconv.core.axes import StridedAxis, merged_axes
from clconv.core.elements import DType
from clconv.core.epilogue import IDENTITY, Epilogue
from clconv.core.job import Operand
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape


class Matrices(NamedTuple):
    """Element (i, j) of matrix (p, q) is at ``offset + (p, q) . batch_pitch + i * row_pitch +
    j * column_pitch`` in the named buffer. A batch pitch of zero broadcasts."""

    buffer: str
    dtype: DType
    row_pitch: int
    column_pitch: int
    batch_pitch: Shape = (0, 0)
    offset: int = 0

    def transposed(self) -> "Matrices":
        return self._replace(row_pitch=self.column_pitch, column_pitch=self.row_pitch)


@dataclass(frozen=True)
class Product:
    """``c = epilogue(a @ b)`` over two batch axes; a is rows x depth.

    The epilogue has no bias. All lengths are positive, and sums are made in ``sum_type(a.dtype)``.
    """

    rows: int
    columns: int
    depth: int
    batch: Shape
    a: Matrices
    b: Matrices
    c: Matrices
    epilogue: Epilogue = IDENTITY

    def transposed(self) -> "Product":
        """The same sums, as ``c.T = b.T @ a.T``."""
        a, b, c = (one.transposed() for one in (self.b, self.a, self.c))
        return replace(self, rows=self.columns, columns=self.rows, a=a, b=b, c=c)


@dataclass(frozen=True)
class GemmJob:
    """The public product. A transposed operand is stored with its last two axes swapped."""

    a_shape: Shape
    b_shape: Shape
    a_transposed: bool
    b_transposed: bool
    dtype: DType
    reads_output: bool

    def __post_init__(self) -> None:
        if self.a_shape[-1] != self.b_shape[-2]:
            raise ValueError(
                f"a {self.a_shape} has {self.a_shape[-1]} columns, "
                f"but b {self.b_shape} has {self.b_shape[-2]} rows"
            )
        try:
            np.broadcast_shapes(self.a_shape[:-2], self.b_shape[:-2])
        except ValueError:
            raise ValueError(
                f"the leading axes of a {self.a_shape} and b {self.b_shape} do not broadcast"
            ) from None

    @property
    def batch(self) -> Shape:
        return np.broadcast_shapes(self.a_shape[:-2], self.b_shape[:-2])

    @property
    def inputs(self) -> dict[str, Operand]:
        return {
            "a": Operand(_swapped(self.a_shape, self.a_transposed), self.dtype),
            "b": Operand(_swapped(self.b_shape, self.b_transposed), self.dtype),
        }

    @property
    def outputs(self) -> dict[str, Operand]:
        return {"c": Operand((*self.batch, self.a_shape[-2], self.b_shape[-1]), self.dtype)}

    def products(self) -> list[Product]:
        """One product, unless broadcasting leaves more than two batch axes that cannot merge."""
        rank = len(self.batch)
        stored = {**self.inputs, **self.outputs}
        swaps = {"a": self.a_transposed, "b": self.b_transposed, "c": False}
        pitches = []
        for name, swap in swaps.items():
            shape = (1,) * (rank + 2 - len(stored[name].shape)) + stored[name].shape
            dense = dense_pitches(shape)
            leading = tuple(pitch * (length > 1) for pitch, length in zip(dense[:rank], shape))
            pitches.append(leading + _swapped(dense[rank:], swap))
        *outer, first, second = _batch_axes(self.batch, pitches)

        def view(which: int, name: str, index: Shape) -> Matrices:
            offset = sum(i * steps[which] for i, (_, steps) in zip(index, outer))
            row, column = pitches[which][-2:]
            return Matrices(
                name, self.dtype, row, column, (first[1][which], second[1][which]), offset
            )

        return [
            Product(
                self.a_shape[-2],
                self.b_shape[-1],
                self.a_shape[-1],
                (first[0], second[0]),
                view(0, "a", index),
                view(1, "b", index),
                view(2, "c", index),
                Epilogue(alpha="alpha", beta="beta" if self.reads_output else 0.0),
            )
            for index in np.ndindex(*(length for length, _ in outer))
        ]


def _swapped(shape: Shape, swap: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if swap else shape


def _batch_axes(batch: Shape, pitches: list[Shape]) -> list[StridedAxis]:
    """At least two (length, pitch in each operand) pairs that walk the batch."""
    axes = merged_axes(reversed(list(zip(batch, zip(*pitches)))))
    return [StridedAxis(1, (0, 0, 0))] * (2 - len(axes)) + sorted(axes)
