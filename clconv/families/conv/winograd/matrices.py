"""Winograd's minimal filtering along one axis, derived exactly, and what it costs in accuracy.

Along an axis, ``outputs`` results of a ``taps``-wide correlation are
``result @ ((filter @ w) * (image @ x))``. More axes nest the same step.
"""

from fractions import Fraction
from functools import cache
from math import prod, sqrt
from typing import NamedTuple

from clconv.core.options import Shape

Matrix = tuple[tuple[Fraction, ...], ...]
#: Where the polynomials are evaluated, besides infinity; by how many points there are in all.
_POINTS = {
    3: "0 1",
    4: "0 1 -1",
    5: "0 1 -1 1/2",
    6: "0 2/3 -2/3 3/2 -3/2",
    7: "0 1 -1 1/2 -1/2 2",
    8: "0 1 -1 2 -2 1/2 -1/2",
}
MAX_POINTS = max(_POINTS)


class AxisTile(NamedTuple):
    """F(outputs, taps). With one output it is the direct sum."""

    outputs: int
    taps: int

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1

    @property
    def image(self) -> Matrix:
        """points x points."""
        return _matrices(self.outputs, self.taps)[0]

    @property
    def filter(self) -> Matrix:
        """points x taps."""
        return _matrices(self.outputs, self.taps)[1]

    @property
    def result(self) -> Matrix:
        """outputs x points."""
        return _matrices(self.outputs, self.taps)[2]

    @property
    @cache  # noqa: B019
    def gain(self) -> float:
        """How much larger the products are than their sum, in the mean, on random data."""
        power = [
            sum(v * v for v in image_row) * sum(v * v for v in filter_row)
            for image_row, filter_row in zip(self.image, self.filter)
        ]
        total = sum(v * v * weight for row in self.result for v, weight in zip(row, power))
        return sqrt(total / (self.outputs * self.taps))


Tile = tuple[AxisTile, ...]


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


@cache
def axis_tiles(taps: int) -> tuple[AxisTile, ...]:
    outputs = [m for m in (2, 3, 4, 6) if taps > 1 and m + taps - 1 <= MAX_POINTS]
    return tuple(AxisTile(m, taps) for m in (1, *outputs) if m + taps - 1 <= MAX_POINTS)


@cache
def points_of(tile: Tile) -> Shape:
    return tuple(axis.points for axis in tile)


def tile_name(tile: Tile) -> str:
    return "x".join(str(axis.outputs) for axis in tile)


@cache
def _matrices(outputs: int, taps: int) -> tuple[Matrix, Matrix, Matrix]:
    count = outputs + taps - 1
    one, zero = Fraction(1), Fraction(0)
    if outputs == 1:
        identity = tuple(tuple(one if i == j else zero for j in range(taps)) for i in range(taps))
        return identity, identity, ((one,) * taps,)
    points = [Fraction(text) for text in _POINTS[count].split()]

    def evaluation(terms: int) -> Matrix:
        finite = (tuple(point**power for power in range(terms)) for point in points)
        return (*finite, (zero,) * (terms - 1) + (one,))

    # Lagrange's basis, with its divisors moved to the filters, which are transformed least often.
    others = [[other for other in points if other != point] for point in points]
    image = (*((*_polynomial(roots), zero) for roots in others), _polynomial(points))
    divisors = [
        prod((point - root for root in roots), start=one) for point, roots in zip(points, others)
    ]
    rows = zip(evaluation(taps), [*divisors, one])
    filters = tuple(tuple(value / divisor for value in row) for row, divisor in rows)
    return image, filters, transposed(evaluation(outputs))


def _polynomial(roots: list[Fraction]) -> tuple[Fraction, ...]:
    """The coefficients, lowest first, of the monic polynomial with these roots."""
    terms = [Fraction(1)]
    for root in roots:
        terms = [
            low - root * high for low, high in zip([Fraction(0), *terms], [*terms, Fraction(0)])
        ]
    return tuple(terms)
