"""A stencil makes each result from a window of an image, in passes over different axes.

A Gaussian of a volume, for one, is three passes: ``image -> axis 0 -> axis 1 -> axis 2 -> result``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import DType, Floats
from clconv.core.options import Shape

Kind: TypeAlias = Literal["sum", "min", "max", "rank"]


class Reach(NamedTuple):
    """On one axis, how many cells before and after a result's own it reads, and the padding."""

    low: int = 0
    high: int = 0
    #: One of PADDING_MODES; "zeros" pads with the stencil's `cval`.
    mode: str = "zeros"

    @property
    def taps(self) -> int:
        return self.low + self.high + 1


@dataclass(frozen=True)
class Pass:
    """One window. Its arrays are kept as bytes, because a job must be hashable.

    A sum multiplies each cell by its weight, or without weights is the mean. An extreme adds each
    weight to its cell, if it has any.
    """

    reach: tuple[Reach, ...]
    #: Empty if every tap counts.
    footprint_bytes: bytes = field(default=b"", repr=False)
    weight_bytes: bytes = field(default=b"", repr=False)
    #: Whether its weights sum to one, so that a window of equal cells must give their value.
    smooths: bool = False

    @classmethod
    def of(
        cls, reach: Sequence[Reach], footprint: NDArray[Any] | None = None,
        weights: NDArray[Any] | None = None,
    ) -> "Pass":  # fmt: skip
        marks = b"" if footprint is None or footprint.all() else (footprint != 0).tobytes()
        return cls(tuple(reach), marks, b"" if weights is None else weights.astype(float).tobytes())

    @property
    def taps(self) -> Shape:
        return tuple(one.taps for one in self.reach)

    @property
    def count(self) -> int:
        """Of the taps within the footprint."""
        return prod(self.taps) - self.footprint_bytes.count(0)

    @property
    def axes(self) -> list[int]:
        """Those that it filters."""
        return [axis for axis, taps in enumerate(self.taps) if taps > 1]

    @property
    def pads_with_cval(self) -> bool:
        return any(self.reach[axis].mode == "zeros" for axis in self.axes)

    @property
    def is_line(self) -> bool:
        """Whether it is an unbroken run on one axis, with all its cells alike."""
        return len(self.axes) == 1 and not (self.footprint_bytes or self.weight_bytes)

    @property
    def footprint(self) -> NDArray[np.bool_]:
        if not self.footprint_bytes:
            return np.ones(self.taps, bool)
        return np.frombuffer(self.footprint_bytes, bool).reshape(self.taps)

    @property
    def weights(self) -> Floats:
        if not self.weight_bytes:
            return np.full(self.taps, 1 / prod(self.taps))
        return np.frombuffer(self.weight_bytes).reshape(self.taps)

    def transposed(self, order: Shape) -> "Pass":
        return Pass(
            tuple(self.reach[axis] for axis in order),
            self.footprint_bytes and self.footprint.transpose(order).tobytes(),
            self.weight_bytes and self.weights.transpose(order).tobytes(),
            self.smooths,
        )


@dataclass(frozen=True)
class Stencil:
    """Pads every axis, then runs the passes. No two share an axis, so their order is free."""

    kind: Kind
    passes: tuple[Pass, ...]
    #: Unless there is a `working` type, the source's type holds it.
    cval: float = 0.0
    #: The floating type in which it computes. With None it compares cells as they are, and the
    #: result has the source's type.
    working: DType | None = None
    #: Multiplies each sum before it is stored.
    gain: float = 1.0
    #: For "rank": the result's place, from zero, among the window's cells in ascending order.
    rank: int = 0
    #: Whether a NaN counts as the least value, and not as the greatest.
    nan_is_least: bool = False
    #: For "sum": the passes of up to two further stencils, whose results are added. Each reaches
    #: as far as its counterpart in `passes`, and none smooths.
    others: tuple[tuple[Pass, ...], ...] = ()
    #: For "sum", with one pass on one to three axes: whether the FFT makes the sums.
    by_fft: bool = False

    @property
    def terms(self) -> list["Stencil"]:
        return [replace(self, passes=one, others=()) for one in (self.passes, *self.others)]

    def reach(self, axis: int) -> Reach:
        return max((one.reach[axis] for one in self.passes), key=lambda reach: reach.taps)

    def transposed(self, order: Shape) -> "Stencil":
        passes, *others = (
            tuple(sorted((one.transposed(order) for one in term), key=lambda one: one.axes))
            for term in (self.passes, *self.others)
        )
        return replace(self, passes=passes, others=tuple(others))

    def only(self, first: int, stop: int) -> "Stencil":
        """Those passes, for what the earlier ones leave."""
        cval = self.cval
        if self.kind == "sum" and cval:
            cval *= prod(float(one.weights.sum()) for one in self.passes[:first] if not one.smooths)
        gain = self.gain if stop == len(self.passes) else 1.0
        return replace(self, passes=self.passes[first:stop], cval=cval, gain=gain)
