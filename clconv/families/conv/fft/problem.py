"""A correlation as the transforms see it: three arrays with any pitches."""

from typing import NamedTuple

from clconv.core.options import Shape
from clconv.core.plan import Pointer


class Digit(NamedTuple):
    size: int = 1
    pitch: int = 0


class ArrayAxis(NamedTuple):
    """Cell ``start + i`` stands at place ``i * spacing``."""

    size: int
    pitch: int
    start: int = 0
    spacing: int = 1
    #: What lies outside the array: an index into PADDING_MODES.
    mode: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.spacing + 1


class Array(NamedTuple):
    #: At cell zero of each axis. A pitch may be negative.
    pointer: Pointer
    #: For images: the batch, the groups, and a group's channels. For filters: the groups, a group's
    #: filters, and its channels.
    digits: tuple[Digit, Digit, Digit]
    axes: tuple[ArrayAxis, ...]
    #: What stands for the zeros of the first padding mode.
    outside: float = 0.0

    @property
    def reach(self) -> int:
        """No offset is larger."""
        digits = sum(abs(digit.pitch) * digit.size for digit in self.digits)
        return digits + sum(abs(axis.pitch) * axis.size for axis in self.axes)


class Problem(NamedTuple):
    """``result[n, g, f, u] = the sum over c and t of filters[g, f, c, t] * image[n, g, c, u + t]``,
    where u and t are places on three axes.

    For the weight gradient, `result` is given and `filters` are made.
    """

    image: Array
    filters: Array
    result: Array
    makes_filters: bool = False
    #: Whether the filters' spectrum is made once for many calls.
    keeps_filters: bool = False

    @property
    def span(self) -> Shape:
        return tuple(axis.span for axis in self.filters.axes)

    @property
    def out(self) -> Shape:
        return tuple(axis.size for axis in self.result.axes)

    @property
    def batch(self) -> int:
        return self.image.digits[0].size

    @property
    def counts(self) -> Shape:
        """The groups, and a group's filters and channels."""
        return tuple(digit.size for digit in self.filters.digits)
