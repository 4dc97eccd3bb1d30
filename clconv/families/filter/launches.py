"""What all the kernels of a stencil share: as few axes as possible, and their first arguments."""

from copy import copy
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import ElementType, element
from clconv.core.options import Shape
from clconv.core.plan import Argument, Launch, Plan, Pointer, needs_wide
from clconv.core.window import PADDING_MODES
from clconv.families.filter import codes
from clconv.families.filter.stencil import Pass, Stencil
from clconv.families.filter.views import View

#: One build serves images of up to this many axes, once those that are not filtered are merged.
_USUAL_AXES = 3
#: Last axes with more cells than this fill vectors by themselves.
_WIDEST_INNER = 64
#: A row of up to so many cells costs more to find than to fold.
SHORT_ROW = 15


@dataclass(frozen=True)
class StencilParams:
    #: "sum", "least", "shifted" (the least of each cell plus its weight) or "rank".
    fold: str
    source: ElementType
    value: ElementType
    target: ElementType
    ndim: int
    #: The count of taps and the rank, if a sorting network is compiled in.
    network: tuple[int, int] | None = None
    lanes: int = 1
    #: The values that a group holds in local memory.
    room: int = 0

    @property
    def is_keyed(self) -> bool:
        return not self.value.is_float


class ImageAxis(NamedTuple):
    """Result u reads `taps` cells from ``u - low`` on."""

    size: int = 1
    out: int = 1
    taps: int = 1
    low: int = 0
    mode: int = 0
    source_pitch: int = 0
    target_pitch: int = 0


class Image(NamedTuple):
    #: The source's cells are neighbours along the last, unless a kernel has reordered them.
    axes: tuple[ImageAxis, ...]
    #: The cells at each coordinate of the last axis, such as a pixel's colours.
    inner: int
    #: They are neighbours in the source, and so far apart in the target.
    inner_pitch: int


class TileAxis(NamedTuple):
    length: int
    tiles: int


class Taps(NamedTuple):
    """A pass on the launch's axes."""

    footprint: NDArray[np.bool_]
    #: Those within the footprint.
    weights: NDArray[np.float64]
    smooths: bool
    is_line: bool


class Part:
    """One launch of a stencil. On an axis that it leaves alone, the two views have one region."""

    def __init__(self, stencil: Stencil, source: View, target: View) -> None:
        self.stencil, self.source, self.target = stencil, source, target
        self.value = codes.value_type(stencil, source.pointer.dtype)
        axes, numbers = _merged(stencil, source, target)
        inner, last = ImageAxis(target_pitch=1), axes[-1]
        widest = _WIDEST_INNER if last.target_pitch == 1 else SHORT_ROW
        is_joined = len(axes) > 1 and axes[-2].source_pitch == last.size
        if is_joined and last.taps == 1 and last.size <= widest:
            inner = axes.pop()
        # The first axis stays first, since kernels march along it.
        at = int(len(axes) > 1)
        for _ in range(_USUAL_AXES - len(axes)):
            axes.insert(at, ImageAxis())
            numbers.insert(at, None)
        self.image, self._numbers = (
            Image(tuple(axes), inner.size, inner.target_pitch),
            numbers[: len(axes)],
        )

    def reordered(self, order: Shape) -> "Part":
        """With the launch's axes in that order. The last must stay if it has inner cells."""
        moved = copy(self)
        moved.image = self.image._replace(axes=tuple(self.image.axes[axis] for axis in order))
        moved._numbers = [self._numbers[axis] for axis in order]
        return moved

    @property
    def fold(self) -> str:
        if self.stencil.kind in ("sum", "rank"):
            return self.stencil.kind
        return "shifted" if self.stencil.passes[0].weight_bytes else "least"

    @property
    def results(self) -> int:
        return prod(self.target.shape)

    @property
    def is_wide(self) -> bool:
        coordinates = max(2 * (axis.size + axis.taps) for axis in self.image.axes)
        return needs_wide(self.source.span, self.target.span, coordinates)

    def taps(self, term: int = 0) -> list[Taps]:
        def moved(one: Pass, array: NDArray[Any]) -> NDArray[Any]:
            kept = [number for number in self._numbers if number is not None]
            lengths = [1 if number is None else one.taps[number] for number in self._numbers]
            return np.moveaxis(array, kept, range(len(kept))).reshape(lengths)

        found = []
        for one in self.stencil.terms[term].passes:
            footprint = moved(one, one.footprint)
            weights = moved(one, one.weights)[footprint]
            found.append(Taps(footprint, weights, one.smooths, one.is_line))
        return found

    def params(self, **more: Any) -> StencilParams:
        source, target = (element(one.dtype) for one in self._pointers())
        value, ndim = element(self.value), len(self.image.axes)
        return StencilParams(self.fold, source, value, target, ndim, **more)

    def arguments(self) -> dict[str, Argument]:
        source, target = self._pointers()
        tables = {name: Pointer(name, self.value) for name in ("code_table", "weights")}
        own: dict[str, Argument] = {"source": source, "target": target._replace(writes=True)}
        return {**own, **tables, "image": self.image, "rank": self.stencil.rank}

    def completed(self, plan: Plan, weights: NDArray[Any]) -> Plan:
        """With the tables that `arguments` names."""
        dtype = self.source.pointer.dtype
        tables = {
            "code_table": codes.codes(self.stencil, dtype),
            # A buffer cannot be empty.
            "weights": codes.held_weights(self.stencil, dtype, np.append(weights, 0)),
        }
        return Plan(plan.label, plan.body, plan.scratch, {**plan.tables, **tables})

    def _pointers(self) -> tuple[Pointer, Pointer]:
        source, target = self.source.pointer, self.target.pointer
        if self.stencil.working:
            return source, target
        bits = codes.signed(source.dtype.itemsize)
        return source._replace(dtype=bits), target._replace(dtype=bits)


def index_tables(wide: bool, **tables: Any) -> tuple[dict[str, Argument], dict[str, NDArray[Any]]]:
    """Arguments and tables of ``index_t``, none of them empty."""
    index = np.dtype(np.int64 if wide else np.int32)
    arrays = {name: np.append(table, 0).astype(index) for name, table in tables.items()}
    return {name: Pointer(name, index) for name in arrays}, arrays


def one_launch(launch: Launch, tables: dict[str, NDArray[Any]]) -> Plan:
    return Plan(launch.template, (launch,), tables=tables)


def _merged(
    stencil: Stencil, source: View, target: View
) -> tuple[list[ImageAxis], list[int | None]]:
    """The axes, and for each that is filtered its number in the image."""
    axes: list[ImageAxis] = []
    numbers: list[int | None] = []
    for number, (read, made) in enumerate(zip(source.region, target.region)):
        reach = stencil.reach(number)
        low, mode = reach.low - (made.start - read.start), PADDING_MODES.index(reach.mode)
        pitches = source.pitches[number], target.pitches[number]
        axis = ImageAxis(len(read), len(made), reach.taps, low, mode, *pitches)
        if axis.taps == axis.size == 1:
            continue
        if axes and axis.taps == axes[-1].taps == 1 and _follows(axes[-1], axis):
            cells = axes[-1].size * axis.size
            axes[-1] = axis._replace(size=cells, out=cells)
        else:
            axes.append(axis)
            numbers.append(number if axis.taps > 1 else None)
    if not axes or axes[-1].source_pitch != 1:
        axes.append(ImageAxis(source_pitch=1, target_pitch=1))
        numbers.append(None)
    return axes, numbers


def _follows(outer: ImageAxis, inner: ImageAxis) -> bool:
    """Whether both images step from the end of one run of `inner` straight to the next."""
    pitches = (inner.size * inner.source_pitch, inner.out * inner.target_pitch)
    return (outer.source_pitch, outer.target_pitch) == pitches
