"""The copy of the filters that the direct kernels read."""

from collections.abc import Sequence
from typing import NamedTuple

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Launch, Plan, Pointer
from clconv.schedules.items import Types
from clconv.schedules.launches import group_items, launch
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.repacking import Repack
from clconv.schedules.tiled.walks import Digit, View, count, matrix

_ITEMS, _REGISTERS = 128, 32
#: The digits of a row or a term of the weights; pack.mako declares as many.
_DIGITS = 5
#: The scratch buffer of the copy.
FILTERS = "filters"


class Packed(NamedTuple):
    """A dense copy of the filters in the type of the sums, with zeros that round up its rows.

    The rows of the view are the fastest, so one vector load gives a term for several of them.
    """

    source: View
    groups: int
    #: Where it starts in `FILTERS`.
    offset: int = 0
    multiple: int = 4

    @property
    def pitch(self) -> int:
        return round_up(count(self.source.rows), self.multiple)

    @property
    def size(self) -> int:
        return self.groups * self.pitch * count(self.source.columns)

    @property
    def scratch(self) -> Operand:
        """A buffer that ends with it."""
        return Operand((self.offset + self.size,), self.view.pointer.dtype)

    @property
    def view(self) -> View:
        terms = count(self.source.columns)
        return View(
            Pointer(FILTERS, sum_type(self.source.pointer.dtype), self.offset),
            (Digit(self.pitch, 1),),
            (Digit(terms, self.pitch),),
            (0, self.pitch * terms),
        )

    def seconds(self, device: Device) -> float:
        return costs.Demand(
            groups=ceil_div(self.size, _ITEMS),
            items=_ITEMS,
            instructions=rates.PACK_INSTRUCTIONS,
            waits=rates.PACK_WAITS,
            registers=_REGISTERS,
            traffic=self.size * rates.PACK_BYTES,
        ).seconds(device)

    def launch(self, device: Device) -> Launch:
        source, items = self.source, group_items(device, _ITEMS)
        arguments: dict[str, Argument] = {
            "w": source.pointer,
            "packed": self.view.pointer._replace(writes=True),
            "from": matrix(source, _DIGITS),
            "pitch": self.pitch,
            "count": self.size,
        }
        params, reach = Types.of(source.pointer.dtype), [source.reach((1, self.groups))]
        return launch(
            "conv/direct/tiled/pack", params, arguments, ceil_div(self.size, items), items, reach
        )


def with_packing(label: str, packs: Sequence[Packed | Repack], device: Device) -> PlanBuilder:
    """A plan whose preparation makes `packs`, which lie one after another."""
    builder = PlanBuilder(label, device)
    if packs:
        builder.scratch(FILTERS, packs[-1].scratch)
        builder.prepare(Plan(label, tuple(pack.launch(device) for pack in packs)))
    return builder
