"""Winograd's transforms as passes over a tile; see kernels/vector/lib/transform.mako."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import prod
from typing import NamedTuple

from clconv.algorithms.vector import costs
from clconv.algorithms.vector.workers import RegisterTile
from clconv.algorithms.winograd_matrices import (
    AxisTile,
    Matrix,
    Tile,
    axis_tiles,
    points_of,
    transposed,
)
from clconv.geometry.layout import dense_pitches
from clconv.geometry.options import Shape

#: The matrices of the two factors and of the result, by name. A trailing "'" transposes.
GATHER_ROLES = ("image", "filter", "result")
WEIGHT_ROLES = ("image", "result'", "filter'")


class AxisPass(NamedTuple):
    """One matrix along one axis. Pitches are of that axis, then of the outer and the inner one."""

    matrix: int
    counts: Shape
    source: Shape
    target: Shape


class Transform(NamedTuple):
    length: int
    passes: tuple[AxisPass, ...]


class Program(NamedTuple):
    """A matrix as C expressions in v0, v1 and so on."""

    name: str
    inputs: int
    shared: tuple[tuple[str, str], ...]
    outputs: tuple[str, ...]
    operations: int


@dataclass(frozen=True)
class WinogradTile(RegisterTile):
    """A register tile, and the matrices of every axis tile of a window's lengths."""

    lengths: Shape = ()
    roles: tuple[str, ...] = ()

    @property
    def line(self) -> int:
        return min(self.panel, costs.LINE_BYTES // self.itemsize)

    @property
    def keys(self) -> list[tuple[AxisTile, str]]:
        axes = [axis for taps in self.lengths for axis in axis_tiles(taps)]
        return [(axis, role) for axis in axes for role in self.roles]

    @property
    def matrices(self) -> list[Program]:
        return [program(axis, role, self.real) for axis, role in self.keys]

    def transform(self, tile: Tile, role: str, source: Shape, target: Shape) -> Transform:
        """From a tile with `source` pitches to one with `target` pitches."""
        shapes = [_matrix(axis, role) for axis in tile]
        lengths = [len(matrix[0]) for matrix in shapes]
        temp = tuple(self.line * pitch for pitch in dense_pitches(points_of(tile)))
        order, passes = _order(tile, role), []
        for axis in order:
            outer, inner = (other for other in range(3) if other != axis)
            reads = source if axis == order[0] else temp
            writes = target if axis == order[-1] else temp
            passes.append(
                AxisPass(
                    self.keys.index((tile[axis], role)),
                    (lengths[outer], lengths[inner]),
                    (reads[axis], reads[outer], reads[inner]),
                    (writes[axis], writes[outer], writes[inner]),
                )
            )
            lengths[axis] = len(shapes[axis])
        return Transform(len(passes), (*passes, *passes[:1] * (3 - len(passes))))

    def cycles(self, tile: Tile, role: str) -> float:
        """For one line of channels of one tile."""
        return _cycles(tile, role, self.line // self.lanes)


def _order(tile: Tile, role: str) -> list[int]:
    """The axes to pass over. A pass that shrinks the tile is best made first."""
    axes = [axis for axis in (2, 1, 0) if tile[axis].points > 1]
    return axes[::-1] if role in ("result", "filter'") else axes


@cache
def _cycles(tile: Tile, role: str, vectors: int) -> float:
    lengths, total = [len(_matrix(axis, role)[0]) for axis in tile], 0.0
    for axis in _order(tile, role):
        steps = program(tile[axis], role, "float32")
        lines = prod(lengths) // lengths[axis]
        lengths[axis] = len(steps.outputs)
        total += 25 + lines * vectors * max(steps.operations / 2, len(steps.outputs) * 1.2, 2)
    # Loads and address arithmetic keep a pass from its peak.
    return 1.3 * total


def _matrix(axis: AxisTile, role: str) -> Matrix:
    matrix: Matrix = getattr(axis, role.rstrip("'"))
    return transposed(matrix) if role.endswith("'") else matrix


@cache
def program(axis: AxisTile, role: str, real: str) -> Program:
    """Points come in pairs of opposite sign, whose rows or columns share half of their work."""
    rows = [{f"v{j}": value for j, value in enumerate(row)} for row in _matrix(axis, role)]
    inputs = len(rows[0])
    shared: list[tuple[str, Mapping[str, Fraction | int]]] = []
    for low, high in _mirrored(transposed(_matrix(axis, role))):
        shared += [(f"sum{low}", {f"v{low}": 1, f"v{high}": 1})]
        shared += [(f"difference{low}", {f"v{low}": 1, f"v{high}": -1})]
        for row in rows:
            first, second = row.pop(f"v{low}"), row.pop(f"v{high}")
            row[f"sum{low}" if first == second else f"difference{low}"] = first
    for low, high in _mirrored([tuple(row.values()) for row in rows]):
        halves: list[dict[str, Fraction]] = []
        for name, sign in ((f"even{low}", 1), (f"odd{low}", -1)):
            part = {key: v for key, v in rows[low].items() if v and v == sign * rows[high][key]}
            scale = list(part.values())[-1]
            if len(part) > 1:
                shared.append((name, {key: value / scale for key, value in part.items()}))
            halves.append({name: scale} if len(part) > 1 else part)
        rows[low] = halves[0] | halves[1]
        rows[high] = halves[0] | {key: -value for key, value in halves[1].items()}
    sums = [terms for _, terms in shared] + rows
    operations = sum(
        sum(map(bool, terms.values())) - any(abs(v) == 1 for v in terms.values()) for terms in sums
    )
    return Program(
        f"F({axis.outputs}, {axis.taps}) {role}",
        inputs,
        tuple((name, _expression(terms, real)) for name, terms in shared),
        tuple(_expression(terms, real) for terms in rows),
        operations,
    )


def _mirrored(vectors: Sequence[Sequence[Fraction]]) -> list[tuple[int, int]]:
    """Neighbours that agree in some entries and are opposite in all the others."""
    pairs: list[tuple[int, int]] = []
    for low in range(len(vectors) - 1):
        entries = [pair for pair in zip(vectors[low], vectors[low + 1]) if any(pair)]
        signs = {"same" if a == b else "opposite" if a == -b else "other" for a, b in entries}
        if signs == {"same", "opposite"} and not (pairs and pairs[-1][1] == low):
            pairs.append((low, low + 1))
    return pairs


def _expression(terms: Mapping[str, Fraction | int], real: str) -> str:
    """Plain terms come first, so that each of the others is one fused multiply-add."""
    text = ""
    for name, value in sorted(terms.items(), key=lambda term: abs(term[1]) != 1):
        if value:
            number = repr(float(abs(value))) + ("f" if real == "float32" else "")
            text += (
                f" {'-' if value < 0 else '+'} {name if abs(value) == 1 else f'{number} * {name}'}"
            )
    return text.strip().removeprefix("+ ")
