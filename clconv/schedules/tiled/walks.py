"""Index maps as data: how a flat index finds its element, and whether that is inside the image.

An index is a mixed-radix number. A step of one of its digits moves a *place*, which is an offset in
memory and a *code*. The code packs a cell's coordinates, so that one addition moves them all and
one test checks them all. Each axis on which a kernel can leave the image has a field in it:

      high bits                                low bits
    +-------+---------+-------+---------+-------+---------+
    | guard |    W    | guard |    H    | guard |    D    |    a field is sign + coordinate
    +-------+---------+-------+---------+-------+---------+

`sign` is the value of the guard bit, which is therefore set while the coordinate is not negative.
In ``mirror - code`` a field is ``sign + (size - 1 - coordinate)``, whose guard bit is set while the
coordinate is below the size. Fields are wide enough that neither borrows from its neighbour. So a
cell is inside if ``code & (mirror - code) & guards == guards``.

Take 5 x 6 cells, a 3 x 3 window and a padding of one. H goes from -1 to 5 and W from -1 to 6, so
each takes three bits and a guard, and D takes none. `guards` is 1000 1000. A step along H adds
0000 0001 to the code, and a step along W adds 0001 0000.

    (h, w)     code        mirror - code   both, at the guards
                W    H       W    H          W    H
    (0, 0)     1000 1000   1101 1100       1000 1000   inside
    (4, 5)     1101 1100   1000 1000       1000 1000   inside
    (-1, 2)    1010 0111   1011 1101       1000 0000   h is negative
    (4, 6)     1110 1100   0111 1000       0000 1000   w is past the end

The columns of a result have no bounds, and use the code for the index of their bias.
tiled/lib/walks.mako is the device's half.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from math import gcd, inf, prod
from typing import NamedTuple

from clconv.core.axes import merged_axes
from clconv.core.layout import Tensor
from clconv.core.options import Shape
from clconv.core.pieces import as_slice
from clconv.core.plan import Pointer

#: The digits of a walk, unless a kernel asks for more.
DIGITS = 4
#: The elements by which a walk's spread is judged, and those in a 32-byte sector of memory.
_SAMPLE, _SECTOR = 16, 8


class Digit(NamedTuple):
    """One digit of a mixed-radix index. A step moves by `pitch` elements and adds `code`."""

    length: int
    pitch: int
    code: int = 0


#: The fastest digit first.
Digits = tuple[Digit, ...]


class Place(NamedTuple):
    offset: int = 0
    code: int = 0


class Walk(NamedTuple):
    """Digits as kernels take them: a fixed number, which lead to `total` places."""

    total: int
    digits: Digits


class Stride(NamedTuple):
    """A fixed step along a walk, prepared so that a kernel takes it without dividing."""

    move: Place
    #: For each digit but the slowest: its share of the step, and the move when it wraps round.
    digits: Shape
    carries: tuple[Place, ...]


class Bounds(NamedTuple):
    """The fields of a code, as drawn above, and the image that they describe."""

    guards: int
    mirror: int
    #: For each axis: the lowest bit of its field, and the value of its guard bit within the field.
    #: An axis that is never left has no field, and a `sign` of zero.
    shift: Shape
    sign: Shape
    size: Shape
    pitch: Shape
    #: An index into PADDING_MODES.
    mode: int

    @property
    def origin(self) -> int:
        """The code of coordinates (0, 0, 0)."""
        return self.guards

    @property
    def fits(self) -> bool:
        """Whether codes fit a 64-bit index."""
        return self.mirror < 2**62

    @property
    def repeat_pitches(self) -> Shape:
        """A cell outside the image stands for one that is some multiples of these away."""
        return tuple(pitch for pitch, sign in zip(self.pitch, self.sign) if sign and self.mode)

    def digit(self, axis: int, length: int, step: int) -> Digit:
        """The digit that moves `step` cells along an axis."""
        code = step << self.shift[axis] if self.sign[axis] else 0
        return Digit(length, step * self.pitch[axis], code)

    def place(self, at: Sequence[int], offset: int = 0) -> Place:
        """Of the cell with coordinates `at`."""
        moves = [self.digit(axis, 1, coordinate) for axis, coordinate in enumerate(at)]
        return Place(
            offset + sum(move.pitch for move in moves),
            self.origin + sum(move.code for move in moves),
        )


UNBOUNDED = Bounds(0, 0, (0, 0, 0), (0, 0, 0), (1, 1, 1), (0, 0, 0), 0)


def bounds_of(tensor: Tensor, reach: Iterable[tuple[int, int]], mode: int = 0) -> Bounds:
    """For a kernel whose coordinates go from the first to the second of each pair of `reach`."""
    guards = mirror = shift = 0
    shifts, signs = [], []
    for size, (least, most) in zip(tensor.size, reach):
        shifts.append(shift)
        if least >= 0 and most < size:
            signs.append(0)
            continue
        # Both the coordinate and its mirror image, of either sign, must fit below the guard.
        bits = max(size - 1 - least, most, -least, size - 1).bit_length()
        sign = 1 << bits
        signs.append(sign)
        guards += sign << shift
        mirror += (2 * sign + size - 1) << shift
        shift += bits + 1
    mode = mode if guards else 0
    return Bounds(guards, mirror, tuple(shifts), tuple(signs), tensor.size, tensor.pitch, mode)


def count(digits: Digits) -> int:
    return prod([digit.length for digit in digits])


@lru_cache(maxsize=1024)
def merged(digits: Digits) -> Digits:
    """The same walk in the fewest digits; at least one."""
    axes = merged_axes((length, (pitch, code)) for length, pitch, code in digits)
    return tuple(Digit(length, *pitches) for length, pitches in axes) or (Digit(1, 0),)


def walk(digits: Digits, places: int = DIGITS) -> Walk:
    """Filled out to `places` digits, so that one build takes many shapes."""
    fewest = merged(digits)
    assert len(fewest) <= places
    return Walk(count(digits), fewest + (Digit(1, 0),) * (places - len(fewest)))


def stride(along: Walk, step: int, places: int) -> Stride:
    """`step` indices along a walk of which the kernel counts `places` digits."""
    digits, shares = along.digits, []
    for digit in digits[: places - 1]:
        step, share = divmod(step, digit.length)
        shares.append(share)
    moves = list(zip([*shares, step], digits))
    move = Place(sum(n * d.pitch for n, d in moves), sum(n * d.code for n, d in moves))
    carries = tuple(
        Place(slower.pitch - digit.length * digit.pitch, slower.code - digit.length * digit.code)
        for digit, slower in pairwise(digits)
    )
    return Stride(move, (*shares, *(0,) * (len(carries) - len(shares))), carries)


class _Spread(NamedTuple):
    """How far apart the first few elements of a walk lie; less is better for a warp."""

    sectors_each: float
    pitch: int


@lru_cache(maxsize=1024)
def _spread(digits: Digits) -> _Spread:
    offsets, fewest = [0], merged(digits)
    for digit in fewest:
        steps = range(min(digit.length, _SAMPLE))
        offsets = [n * abs(digit.pitch) + low for n in steps for low in offsets][:_SAMPLE]
    sectors = len({offset // _SECTOR for offset in offsets})
    return _Spread(sectors / len(offsets) if len(offsets) > 1 else inf, abs(fewest[0].pitch))


@dataclass(frozen=True)
class View:
    """A batch of matrices in a buffer. Element (i, j) of matrix (p, q) is at `start`, plus
    ``(p, q) . batch_pitch``, plus where i leads along `rows` and j along `columns`."""

    pointer: Pointer
    rows: Digits
    columns: Digits
    batch_pitch: Shape = (0, 0)
    start: Place = Place()  # noqa: RUF009
    bounds: Bounds = UNBOUNDED

    @cached_property
    def along_rows(self) -> bool:
        """Whether neighbouring rows are closer in memory than neighbouring columns."""
        return _spread(self.rows) < _spread(self.columns)

    def is_aligned(self, lanes: int) -> bool:
        """Whether, in the closer direction, every `lanes` elements make one aligned vector."""
        return self._alignment is not None and self._alignment % lanes == 0

    @cached_property
    def _alignment(self) -> int | None:
        near, far = (self.rows, self.columns) if self.along_rows else (self.columns, self.rows)
        first, *rest = merged(near)
        if first.pitch != 1 or (first.code and self.bounds.guards):
            return None
        pitches = [digit.pitch for digit in (*rest, *merged(far))]
        lengths = (first.length, self.pointer.offset, self.start.offset, *self.batch_pitch)
        return gcd(*lengths, *pitches, *self.bounds.repeat_pitches)

    @property
    def transposed(self) -> "View":
        return replace(self, rows=self.columns, columns=self.rows)

    def span(self, batch: Shape = (1, 1)) -> int:
        """From the least offset to the greatest, with the cells outside the image."""
        digits = (*self.rows, *self.columns, *map(Digit, batch, self.batch_pitch))
        return sum((digit.length - 1) * abs(digit.pitch) for digit in digits)

    def reach(self, batch: Shape) -> int:
        """A bound on the offsets."""
        return abs(self.start.offset) + self.span(batch)

    def cut_rows(self, kept: Sequence[range]) -> "View":
        """The rows whose digits lie in those ranges, which may pass the digits' ends."""
        pairs = [(digit, range(digit.length)[as_slice(one)]) for digit, one in zip(self.rows, kept)]
        start = Place(
            self.start.offset + sum(digit.pitch * steps.start for digit, steps in pairs),
            self.start.code + sum(digit.code * steps.start for digit, steps in pairs),
        )
        rows = tuple(digit._replace(length=len(steps)) for digit, steps in pairs)
        return replace(self, rows=rows, start=start)

    def cut(self, matrices: Sequence[range], rows: range, columns: range) -> "View":
        """A block of some of the matrices, whose rows and columns have one digit each."""
        view = self.cut_rows([rows]).transposed.cut_rows([columns]).transposed
        skipped = sum(one.start * pitch for one, pitch in zip(matrices, self.batch_pitch))
        return replace(view, start=view.start._replace(offset=view.start.offset + skipped))


class Matrix(NamedTuple):
    """A `View` as kernels take it."""

    start: Place
    batch_pitch: Shape
    rows: Walk
    columns: Walk


def matrix(view: View, places: int = DIGITS) -> Matrix:
    return Matrix(view.start, view.batch_pitch, walk(view.rows, places), walk(view.columns, places))
