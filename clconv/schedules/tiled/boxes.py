"""A product on tensor cores, a box at a time, so that its repacked operands keep to a workspace."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.epilogue import IDENTITY
from clconv.core.pieces import Axis, Block, Partition, largest_blocks
from clconv.core.plan import Launch, Plan
from clconv.schedules.tiled import costs
from clconv.schedules.tiled.atoms import Atom
from clconv.schedules.tiled.product import Contraction, TiledProduct
from clconv.schedules.tiled.repacking import Repack
from clconv.schedules.tiled.split import PARTS
from clconv.schedules.tiled.tensor_cores import tensor_atoms

#: With more, the boxes are mostly halo, and multiply-adds serve better.
_MOST_BOXES = 4096


class Box(NamedTuple):
    """Some operands' copies, each to a buffer of its own, and the products that then read them."""

    repacks: Sequence[Repack]
    #: Only one, if boxes add to the same result.
    contractions: Sequence[Contraction]


class Boxes:
    """The first is the largest."""

    def __init__(self, blocks: Partition, box_of: Callable[[Block], Box], device: Device) -> None:
        self._blocks, self._box_of, self._device = blocks, box_of, device

    @classmethod
    def whole(cls, contractions: Sequence[Contraction], device: Device) -> "Boxes":
        """For operands that are read where they lie."""
        return cls(Partition((), ()), lambda _: Box((), contractions), device)

    @classmethod
    def cut(
        cls, axes: Sequence[Axis], box_of: Callable[[Block], Box], device: Device
    ) -> "Boxes | None":
        """The largest whose scratch fits, from cutting the first axes first; None if none does."""

        def fits(blocks: Partition) -> bool:
            return _largest_buffer(blocks, box_of(blocks.block(0))) <= costs.workspace_bytes(device)

        whole = Partition(tuple(axes), tuple(axis.length for axis in axes))
        blocks = whole if fits(whole) else largest_blocks(whole.axes, fits)
        return cls(blocks, box_of, device) if blocks and blocks.total <= _MOST_BOXES else None

    @cached_property
    def _first(self) -> Box:
        return self._box(0)

    def _box(self, number: int) -> Box:
        return self._box_of(self._blocks.block(number))

    def estimates(self) -> Iterator[tuple[Atom, float]]:
        """Each atom that fits, and its seconds."""
        device, (repacks, contractions) = self._device, self._first
        repacking = sum(repack.seconds(device) for repack in repacks)
        for atom in tensor_atoms(contractions[0].a.pointer.dtype, device):
            products = [TiledProduct(one, atom, device) for one in contractions]
            if all(one.fits for one in products):
                yield atom, self._blocks.total * (repacking + sum(one.seconds for one in products))

    def plan(self, label: str, atom: Atom) -> Plan:
        device, blocks = self._device, self._blocks
        builder = PlanBuilder(label, device)
        for repack in self._first.repacks:
            builder.scratch(repack.buffer, repack.scratch)
        for first in range(0, blocks.total, blocks.terms):
            box, *further = map(self._box, range(first, first + blocks.terms))
            if further:
                builder.call(self._summed(label, [box, *further], atom))
                continue
            builder.launch(*(repack.launch(device) for repack in box.repacks))
            for contraction in box.contractions:
                builder.call(TiledProduct(contraction, atom, device).plan(label))
        return builder.build()

    def _summed(self, label: str, boxes: Sequence[Box], atom: Atom) -> Plan:
        """Each box adds to the first one's parts, so the sum is finished and rounded once."""
        device, launches = self._device, list[Launch]()
        first = TiledProduct(boxes[0].contractions[0], atom, device)
        for number, (repacks, (contraction,)) in enumerate(boxes):
            parts = first.split.partial(IDENTITY.adding(number > 0))
            launches += (repack.launch(device) for repack in repacks)
            launches.append(TiledProduct(contraction, atom, device, first.run).launch(parts))
        return Plan(label, (*launches, first.split.launch(device)), {PARTS: first.split.scratch})


def _largest_buffer(blocks: Partition, box: Box) -> int:
    sizes = [repack.scratch.nbytes for repack in box.repacks]
    if blocks.terms > 1:
        sizes.append(box.contractions[0].split(1).scratch.nbytes)
    return max(sizes, default=0)
