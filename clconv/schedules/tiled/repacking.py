"""Copying an operand into whole chunks, where tensor cores cannot read it as it lies."""

from dataclasses import dataclass
from typing import NamedTuple

from clconv.core.device import Device
from clconv.core.elements import ElementType, element
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Launch, Pointer
from clconv.schedules.launches import group_items, launch
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.copiers import chunk_length
from clconv.schedules.tiled.walks import Digit, View, count, merged, walk

_ITEMS, _REGISTERS = 128, 32
#: The filters have the most: three taps, three phases, the filter and the group.
_DIGITS = 8
#: The chunks of a row that a pair of items share.
_SPAN = 8


@dataclass(frozen=True)
class RepackParams:
    bits: ElementType
    digits: int = _DIGITS
    span: int = _SPAN


class Repack(NamedTuple):
    """A dense copy by row, group and column. Zeros fill out each group's columns to whole chunks.

    The columns of the source are one digit, and its rows may be padding in any mode.
    """

    source: View
    #: The scratch buffer, and where the copy starts in it.
    buffer: str
    offset: int = 0
    groups: Digit = Digit(1, 0)

    @property
    def pointer(self) -> Pointer:
        return Pointer(self.buffer, self.source.pointer.dtype, self.offset)

    @property
    def columns(self) -> int:
        """Of one group, with the zeros."""
        return round_up(count(self.source.columns), chunk_length(self.pointer.dtype))

    @property
    def size(self) -> int:
        return count(self.source.rows) * self.groups.length * self.columns

    @property
    def scratch(self) -> Operand:
        """A buffer that ends with it."""
        return Operand((self.offset + self.size,), self.pointer.dtype)

    @property
    def _chunks(self) -> int:
        return self.columns // chunk_length(self.pointer.dtype)

    @property
    def _items(self) -> int:
        return 2 * count(self.source.rows) * self.groups.length * ceil_div(self._chunks, _SPAN)

    def seconds(self, device: Device) -> float:
        each = self.size / self._items
        return costs.Demand(
            groups=ceil_div(self._items, _ITEMS),
            items=_ITEMS,
            instructions=rates.PACK_INSTRUCTIONS + each * rates.REPACK_ELEMENT_INSTRUCTIONS,
            waits=rates.PACK_WAITS,
            registers=_REGISTERS,
            traffic=2 * self.size * self.pointer.dtype.itemsize,
        ).seconds(device)

    def launch(self, device: Device) -> Launch:
        source, items = self.source, group_items(device, _ITEMS)
        bits, (columns,) = element(source.pointer.dtype).bits, merged(source.columns)
        arguments: dict[str, Argument] = {
            "source": source.pointer._replace(dtype=bits.dtype),
            "copy": self.pointer._replace(dtype=bits.dtype, writes=True),
            "start": source.start,
            "rows": walk(source.rows, _DIGITS),
            "columns": columns,
            "groups": self.groups,
            "bounds": source.bounds,
            "chunks": self._chunks,
            "count": self._items,
        }
        reach = [source.reach((1, 1)) + self.groups.length * abs(self.groups.pitch), self.size]
        groups = ceil_div(self._items, items)
        return launch("tiled/repack", RepackParams(bits), arguments, groups, items, reach)
