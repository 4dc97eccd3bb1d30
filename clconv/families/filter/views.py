"""Where a region of an image lies in a plan's buffers."""

from typing import NamedTuple

from clconv.core.job import Operand
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape
from clconv.core.pieces import Block
from clconv.core.plan import Pointer


class View(NamedTuple):
    #: At the region's first cell.
    pointer: Pointer
    region: Block
    pitches: Shape

    @classmethod
    def dense(cls, pointer: Pointer, region: Block, order: Shape | None = None) -> "View":
        """`order` has the axes as they lie in memory, if that is not their own order."""
        order = order or tuple(range(len(region)))
        pitches = dict(zip(order, dense_pitches(tuple(len(region[axis]) for axis in order))))
        return cls(pointer, region, tuple(pitches[axis] for axis in range(len(region))))

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.region))

    @property
    def operand(self) -> Operand:
        return Operand(self.shape, self.pointer.dtype)

    @property
    def span(self) -> int:
        """The elements from its first cell to its last."""
        return 1 + sum((length - 1) * pitch for length, pitch in zip(self.shape, self.pitches))

    def within(self, region: Block) -> "View":
        starts = (new.start - old.start for new, old in zip(region, self.region))
        offset = self.pointer.offset + sum(n * pitch for n, pitch in zip(starts, self.pitches))
        return View(self.pointer._replace(offset=offset), region, self.pitches)
