"""Winograd's transforms as passes over a tile; see conv/winograd/vector/lib/transform.mako."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import prod
from typing import NamedTuple

from clconv.core.elements import FLOAT32, element
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape
from clconv.families.conv.winograd.emit import Program, matrix_of, program
from clconv.families.conv.winograd.matrices import (
    AxisTile,
    Tile,
    axis_tiles,
    points_of,
)
from clconv.schedules.vector import costs, rates
from clconv.schedules.vector.workers import RegisterTile

#: The matrices of the two factors and of the result, by name. A trailing "'" transposes.
GATHER_ROLES = ("image", "filter", "result")
WEIGHT_ROLES = ("image", "result'", "filter'")


class PassPitches(NamedTuple):
    """Along the axis of a pass, and along the two others; and to the last cell of a line."""

    along: int
    outer: int
    inner: int
    last: int


class ShortBits(NamedTuple):
    """For each length of a pass, the bit of the axis whose shortness takes one from it, or zero."""

    inputs: int
    outputs: int
    outer: int
    inner: int


class AxisPass(NamedTuple):
    """One matrix along one axis."""

    #: An index into `WinogradParams.matrices`.
    matrix: int
    #: The lengths of the two other axes.
    outer: int
    inner: int
    source: PassPitches
    target: PassPitches
    bits: ShortBits


class Transform(NamedTuple):
    length: int
    passes: tuple[AxisPass, ...]


@dataclass(frozen=True)
class WinogradParams(RegisterTile):
    """A register tile, and the matrices of every axis tile of a window's lengths."""

    lengths: Shape = ()
    roles: tuple[str, ...] = ()

    def __hash__(self) -> int:
        # Taken many times for each new shape.
        return hash((self.rows, self.lanes, self.lengths, self.roles))

    @cached_property
    def line(self) -> int:
        return min(self.panel, costs.LINE_BYTES // self.itemsize)

    @cached_property
    def keys(self) -> list[tuple[AxisTile, str]]:
        axes = [axis for taps in self.lengths for axis in axis_tiles(taps)]
        return [(axis, role) for axis in axes for role in self.roles]

    @property
    def matrices(self) -> list[Program]:
        return [program(axis, role, self.real) for axis, role in self.keys]

    @lru_cache(maxsize=1024)  # noqa: B019
    def transform(self, tile: Tile, role: str, source: Shape, target: Shape) -> Transform:
        """From a tile with `source` pitches to one with `target` pitches."""
        temp = tuple(self.line * pitch for pitch in dense_pitches(points_of(tile)))
        order, passes = _passes(tile, role), []
        for one in order:
            axis, outer, inner = one.axes
            reads = source if one is order[0] else temp
            writes = target if one is order[-1] else temp
            passes.append(
                AxisPass(
                    self.keys.index((tile[axis], role)),
                    *one.others,
                    PassPitches(
                        reads[axis], reads[outer], reads[inner], reads[axis] * (one.inputs - 1)
                    ),
                    PassPitches(
                        writes[axis], writes[outer], writes[inner], writes[axis] * (one.outputs - 1)
                    ),
                    one.bits,
                )
            )
        return Transform(len(passes), (*passes, *passes[:1] * (3 - len(passes))))

    @costs.rated_cache
    def cycles(self, tile: Tile, role: str) -> float:
        """For one line of channels of one tile."""
        vectors, total = self.line // self.lanes, 0.0
        for one in _passes(tile, role):
            line = max(
                one.operations / rates.TRANSFORM_OPERATIONS_PER_CYCLE,
                one.outputs * rates.TRANSFORM_STORE_CYCLES,
                rates.TRANSFORM_LOOP_CYCLES,
            )
            total += rates.TRANSFORM_PASS_CYCLES + prod(one.others) * vectors * line
        return rates.TRANSFORM_SLOWDOWN * total


class _Pass(NamedTuple):
    #: Its own axis and the two others, and the lengths of those at that time.
    axes: Shape
    others: tuple[int, int]
    #: Of one line.
    inputs: int
    outputs: int
    operations: int
    bits: ShortBits


@cache
def _passes(tile: Tile, role: str) -> list[_Pass]:
    """A pass that shrinks the tile is best made first."""
    order = [axis for axis in (2, 1, 0) if tile[axis].points > 1]
    lengths, bits, passes = [len(matrix_of(axis, role)[0]) for axis in tile], [1, 2, 4], []
    for axis in order[::-1] if role in ("result", "filter'") else order:
        outer, inner = (other for other in range(3) if other != axis)
        steps = program(tile[axis], role, element(FLOAT32))
        # A short phase has all of its results.
        lengths[axis], bits[axis] = len(steps.outputs), bits[axis] * (role != "result")
        own = ShortBits(1 << axis, bits[axis], bits[outer], bits[inner])
        sizes = (steps.inputs, len(steps.outputs), steps.operations)
        passes.append(_Pass((axis, outer, inner), (lengths[outer], lengths[inner]), *sizes, own))
    return passes
