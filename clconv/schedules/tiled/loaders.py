"""How a group gets a view into local memory. tiled/lib/loader.mako is the device's half."""

from dataclasses import dataclass
from functools import cache, cached_property

from clconv.core.elements import ElementType, element, sum_type
from clconv.schedules.launches import BANKS
from clconv.schedules.tiled import rates
from clconv.schedules.tiled.tiles import Tile
from clconv.schedules.tiled.walks import DIGITS, View, merged

#: The widest load or store.
_VECTOR_BYTES = 16


@dataclass(frozen=True)
class Loader:
    """How a group copies `rows` x `depth` elements of a view to local memory.

    There the panel holds one term of all its rows after another, `pitch` apart.
    An item serves one term, or one vector of terms, of several rows; so it keeps one counter.
    """

    dtype: ElementType
    rows: int
    depth: int
    items: int
    #: Whether neighbouring items take neighbouring rows, not terms.
    along_rows: bool
    lanes: int = 1
    #: Whether a vector lies across that direction. It then takes a load for each lane, but still
    #: only one bounds check.
    gathers: bool = False
    #: How many digits the counter has. With all of them, the loads also check their bounds.
    digits: int = DIGITS
    #: Whether a cell outside the image may stand for one inside.
    repeats: bool = True

    @cached_property
    def checks(self) -> bool:
        return self.digits == DIGITS

    @cached_property
    def loads(self) -> int:
        """For each vector."""
        return self.lanes if self.gathers else 1

    @property
    def load_registers(self) -> tuple[int, int]:
        """The bytes of each register that one load fills, and how many there are."""
        itemsize = self.dtype.itemsize
        nbytes = itemsize * self.lanes // self.loads
        # Halves stay packed in pairs.
        size = min(max(itemsize, 4), nbytes)
        return size, nbytes // size

    @property
    def row_lanes(self) -> int:
        return self.lanes if self.along_rows != self.gathers else 1

    @cached_property
    def term_lanes(self) -> int:
        return self.lanes // self.row_lanes

    @property
    def term_items(self) -> int:
        return self.depth // self.term_lanes

    @property
    def row_items(self) -> int:
        return self.items // self.term_items

    @property
    def row_step(self) -> int:
        """The rows between an item's vectors."""
        return self.row_items * self.row_lanes

    @cached_property
    def vectors(self) -> int:
        """For each item, each step."""
        return self.rows // self.row_step

    @property
    def pitch(self) -> int:
        """Between terms in local memory: such that a warp's stores fall in different banks."""
        if not self.along_rows:
            return self.rows + 4
        covered = self.row_step % BANKS
        return self.rows + (covered // self.term_lanes - self.rows) % (BANKS // self.term_lanes)

    @cached_property
    def panel_bytes(self) -> int:
        return self.depth * self.pitch * self.dtype.real.itemsize

    @property
    def instructions(self) -> float:
        """For each item, each step."""
        each = (
            rates.LOADER_VECTOR_INSTRUCTIONS
            + self.loads * rates.LOADER_LOAD_INSTRUCTIONS
            + self.term_lanes * rates.LOADER_STASH_INSTRUCTIONS
            + self.checks * rates.LOADER_CHECK_INSTRUCTIONS
            + self.repeats * rates.LOADER_REPEAT_INSTRUCTIONS
        )
        return self.vectors * each + self.digits * rates.LOADER_DIGIT_INSTRUCTIONS


#: Few are distinct, and each works out its geometry once.
_shared = cache(Loader)


def loader(view: View, rows: int, tile: Tile, most_digits: int = DIGITS) -> Loader:
    """The fastest that the view allows, for `rows` of its rows at a time."""
    dtype, shape = view.pointer.dtype, (rows, tile.depth, tile.items)
    if tile.generic:
        return _shared(element(dtype), *shape, along_rows=False, digits=most_digits)
    lanes = min(_VECTOR_BYTES // sum_type(dtype).itemsize, rows * tile.depth // tile.items)
    digits = len(merged(view.columns))
    digits = DIGITS if view.bounds.guards or digits > 2 else digits
    across = merged(view.columns if view.along_rows else view.rows)[0]
    aligned = view.is_aligned(lanes)
    gathers = not aligned and lanes > 1 and across.length % lanes == 0 and not across.code
    lanes = lanes if aligned or gathers else 1
    return _shared(
        element(dtype), *shape, view.along_rows, lanes, gathers, digits, view.bounds.mode != 0
    )
