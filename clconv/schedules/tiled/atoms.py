"""The multiply inside the tiled product, apart from its main loop and its epilogue."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar, TypeAlias

from clconv.core.device import Device
from clconv.core.elements import DType, ElementType, element
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.copiers import Copier
from clconv.schedules.tiled.loaders import Loader, loader
from clconv.schedules.tiled.tiles import TILES, Tile
from clconv.schedules.tiled.walks import View

#: What gets one operand into local memory.
Feeder: TypeAlias = Loader | Copier


@dataclass(frozen=True)
class Atom(ABC):
    """How a group multiplies one stage of local memory into the sums of its tile.

    An item keeps its sums as *fragments*: vectors of `lanes` neighbouring results. The main loop
    and the epilogue know nothing else of them.
    """

    #: The main loop that feeds it.
    template: ClassVar[str]
    lanes: ClassVar[int]

    tile: Tile
    #: The type of the sums.
    real: ElementType
    #: Whether a fragment is several rows of one column, not several columns of one row.
    along_rows: bool = False
    #: Of local memory: one is multiplied while the others are filled.
    stages: int = 2

    @property
    @abstractmethod
    def name(self) -> str:
        """In a plan's label."""

    @property
    @abstractmethod
    def staged(self) -> ElementType:
        """The type of the operands in local memory."""

    @property
    def fragments(self) -> int:
        """For each item."""
        return self.tile.own // self.lanes

    @property
    @abstractmethod
    def registers(self) -> int:
        """For each item: the sums, the factors, and what its feeders hold."""

    @abstractmethod
    def feeders(self, a: View, b: View, b_digits: int) -> tuple[Feeder, Feeder]:
        """The terms of `b` have at most `b_digits` digits."""

    @abstractmethod
    def instructions(self, device: Device, others: float) -> float:
        """The time of an item's step, in which the main loop issues so many `others`."""

    @abstractmethod
    def facing(self, along_rows: bool) -> "Atom":
        """The same with its fragments in that direction, if it can turn them."""


@dataclass(frozen=True)
class MultiplyAdds(Atom):
    """For each term, an item adds the outer product of its own rows and its own columns."""

    template = "tiled/product"
    lanes = 4

    @property
    def name(self) -> str:
        return f"tiled {self.tile.name}"

    @property
    def staged(self) -> ElementType:
        return self.real

    @cached_property
    def _factor_words(self) -> int:
        return (self.tile.own_rows + self.tile.own_columns) * self.real.words

    @property
    def registers(self) -> int:
        tile = self.tile
        on_its_way = tile.depth * (tile.rows + tile.columns) // tile.items
        # The next term's factors are read while this term's are multiplied.
        return (tile.own + on_its_way) * self.real.words + 2 * self._factor_words

    def feeders(self, a: View, b: View, b_digits: int) -> tuple[Loader, Loader]:
        tile = self.tile
        return loader(a, tile.rows, tile), loader(b, tile.columns, tile, b_digits)

    def instructions(self, device: Device, others: float) -> float:
        products = self.tile.own * costs.multiply_add(self.real.dtype, device)
        issued = products + self._factor_words * rates.LOCAL_READ_INSTRUCTIONS
        term = max(issued, self._factor_words * rates.LOCAL_WORD_INSTRUCTIONS)
        return self.tile.depth * term + others

    def facing(self, along_rows: bool) -> Atom:
        return self if self.tile.generic else replace(self, along_rows=along_rows)


@cache
def atoms(real: DType) -> tuple[Atom, ...]:
    """Each way to make sums of that type by multiply-adds."""
    return tuple(MultiplyAdds(tile, element(real)) for tile in TILES)
