"""How a group gets a view into local memory for tensor cores: by asynchronous copies of *chunks*,
16 aligned bytes each. tiled/lib/copier.mako is the device's half.

A panel is lines of four chunks. A line runs as the view does in global memory, so no copy
transposes; the atom does that as it reads.

    along the terms: a line for each row       along the rows: a line for each term of `depth` rows
            terms ->                                    rows ->
    row 0  | 0 | 1 | 2 | 3 |                   term 0  | 0 | 1 | 2 | 3 |
    row 1  | 0 | 1 | 2 | 3 |                   term 1  | 0 | 1 | 2 | 3 |
    row 2  | 2 | 3 | 0 | 1 |                   term 2  | 2 | 3 | 0 | 1 |

The chunks of a line are *swizzled*, so that the same chunk of eight lines covers all 32 banks.
"""

from dataclasses import dataclass

from clconv.core.elements import DType, ElementType, element
from clconv.schedules.tiled import rates
from clconv.schedules.tiled.tiles import Tile
from clconv.schedules.tiled.walks import DIGITS, View, count, merged

_CHUNK_BYTES = 16
LINE_CHUNKS = 4


def chunk_length(dtype: DType) -> int:
    return _CHUNK_BYTES // dtype.itemsize


def is_chunked(view: View) -> bool:
    """Whether a copier can read it where it lies."""
    return not view.bounds.mode and view.is_aligned(chunk_length(view.pointer.dtype))


@dataclass(frozen=True)
class Copier:
    """An item copies one chunk of several lines, all at the same term; so it keeps one counter."""

    dtype: ElementType
    rows: int
    items: int
    along_rows: bool
    #: How many digits the counter has.
    digits: int
    #: Whether a chunk may be padding.
    checks: bool
    #: Whether rows share elements, as windows do, so that the nearest cache is of use.
    overlaps: bool

    @property
    def chunks(self) -> int:
        """For each item, each step."""
        return self.rows * LINE_CHUNKS // self.items

    @property
    def panel_bytes(self) -> int:
        return self.rows * LINE_CHUNKS * _CHUNK_BYTES

    @property
    def is_read_in_words(self) -> bool:
        """In place of ldmatrix, which transposes only 16-bit elements."""
        return self.along_rows and self.dtype.fills_lane

    @property
    def instructions(self) -> float:
        """For each item, each step."""
        each = rates.COPIER_CHUNK_INSTRUCTIONS + self.checks * rates.COPIER_CHECK_INSTRUCTIONS
        return self.chunks * each + self.digits * rates.LOADER_DIGIT_INSTRUCTIONS


def copier(view: View, rows: int, tile: Tile) -> Copier:
    """For `rows` rows at a time of a view that `is_chunked`."""
    # A copy that is not aligned ends a GPU's context.
    assert is_chunked(view)
    digits = len(merged(view.columns))
    return Copier(
        element(view.pointer.dtype),
        rows,
        tile.items,
        view.along_rows,
        DIGITS if digits > 2 else digits,
        checks=bool(view.bounds.guards),
        overlaps=digits > 1 and view.span() + 1 < count(view.rows) * count(view.columns),
    )
