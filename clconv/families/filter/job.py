"""A filter as a list of steps, each of which makes an image from earlier ones.

A top-hat, for one, is ``image, its minimum, the maximum of that, the image less that maximum``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from clconv.core.elements import DType
from clconv.core.job import Operand
from clconv.core.options import Shape
from clconv.core.pieces import Block
from clconv.families.filter.stencil import Pass, Stencil


@dataclass(frozen=True)
class Given:
    """One of the job's inputs."""

    name: str


@dataclass(frozen=True)
class Cells:
    """A C expression of the sources ``a`` to ``c``, cell by cell."""

    formula: str
    computed: DType
    #: Whether the sources' bits are taken for `computed` values, and not converted.
    raw: bool = False


@dataclass(frozen=True)
class Spread:
    """Carries `truth` from cell to cell of the first source, as far as the second source is true.

    A cell takes it from those in its window. It is a short cut for many dilations, and goes as far
    as the device and the block allow; so only what it leads to in the end is always the same. The
    sources' bytes must be zero or one.
    """

    window: Pass
    truth: bool

    def transposed(self, order: Shape) -> "Spread":
        return Spread(self.window.transposed(order), self.truth)


class Step(NamedTuple):
    operation: Given | Stencil | Cells | Spread
    #: The numbers of earlier steps.
    sources: Shape
    dtype: DType


#: The last one is the result, and depends on all the others.
Steps: TypeAlias = tuple[Step, ...]


class Halo(NamedTuple):
    """How far the result reads on an axis, each way, and how the steps pad it."""

    cells: int
    modes: frozenset[str]


def halo_of(steps: Steps, axis: int) -> Halo:
    depths: list[int] = []
    modes = set()
    for operation, sources, _ in steps:
        own = 0
        if isinstance(operation, Stencil) and (reach := operation.reach(axis)).taps > 1:
            own = max(reach.low, reach.high)
            modes.add(reach.mode)
        depths.append(own + max((depths[source] for source in sources), default=0))
    return Halo(depths[-1], frozenset(modes))


def transposed(steps: Steps, order: Shape) -> Steps:
    """The same filter, for images whose axes have been put in that order."""
    return tuple(
        step._replace(operation=step.operation.transposed(order))
        if isinstance(step.operation, Stencil | Spread)
        else step
        for step in steps
    )


def region_read(step: Step, region: Block, shape: Shape) -> Block:
    """The cells of its sources that a step needs for `region`.

    The halo is as long on both sides, so that a mirror finds its cells within it. Under circular
    padding it may pass the image's ends, and then stands for the cells at the other end.
    """
    if not isinstance(stencil := step.operation, Stencil):
        return region
    read = []
    for axis, (cells, size) in enumerate(zip(region, shape)):
        low, high, mode = stencil.reach(axis)
        start, stop = cells.start - max(low, high), cells.stop + max(low, high)
        if low == high == 0 or (mode == "circular" and cells != range(size)):
            read.append(range(start, stop))
        else:
            read.append(range(max(start, 0), min(stop, size)))
    return tuple(read)


@dataclass(frozen=True)
class FilterJob:
    """The cells `block` of a filtered image of `shape`. Each input holds its step's region."""

    steps: Steps
    shape: Shape
    block: Block
    #: The result's axes as they lie in memory, the outermost first.
    order: Shape
    reads_output = False

    @cached_property
    def regions(self) -> list[Block]:
        """What each step has to make."""
        found = {len(self.steps) - 1: self.block}
        for number in reversed(range(len(self.steps))):
            read = region_read(self.steps[number], found[number], self.shape)
            for source in self.steps[number].sources:
                found[source] = tuple(
                    range(min(a.start, b.start), max(a.stop, b.stop))
                    for a, b in zip(read, found.get(source, read))
                )
        return [found[number] for number in range(len(self.steps))]

    @property
    def inputs(self) -> dict[str, Operand]:
        return {
            step.operation.name: Operand(tuple(map(len, region)), step.dtype)
            for step, region in zip(self.steps, self.regions)
            if isinstance(step.operation, Given)
        }

    @property
    def outputs(self) -> dict[str, Operand]:
        shape = tuple(len(self.block[axis]) for axis in self.order)
        return {"filtered": Operand(shape, self.steps[-1].dtype)}
