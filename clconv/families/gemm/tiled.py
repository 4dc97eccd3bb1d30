"""The matrix product of strided views."""

from collections.abc import Iterator

from clconv.core.device import Device
from clconv.core.plan import Candidate, Pointer
from clconv.families.gemm.job import Matrices, Product
from clconv.schedules.tiled import product as tiled
from clconv.schedules.tiled.results import Result
from clconv.schedules.tiled.split import LONGEST_RUN
from clconv.schedules.tiled.tiles import TILES
from clconv.schedules.tiled.walks import Digit, View

_TALLEST = max(tile.rows for tile in TILES)


def candidates(
    product: Product, device: Device, longest_run: int = LONGEST_RUN
) -> Iterator[Candidate]:
    """By multiply-adds."""
    return tiled.candidates(contraction(product, longest_run), device, "gemm")


def contraction(product: Product, longest_run: int = LONGEST_RUN) -> tiled.Contraction:
    def view(matrices: Matrices, rows: Digit, columns: Digit) -> View:
        pointer = Pointer(matrices.buffer, matrices.dtype, matrices.offset)
        pitches = tuple(pitch * (n > 1) for pitch, n in zip(matrices.batch_pitch, product.batch))
        return View(pointer, (rows,), (columns,), pitches)

    rows, columns, depth = product.rows, product.columns, product.depth
    a, b, c = product.a, product.b, product.c
    left = view(a, Digit(rows, a.row_pitch), Digit(depth, a.column_pitch))
    right = view(b, Digit(columns, b.column_pitch), Digit(depth, b.row_pitch))
    sides = Digit(rows, c.row_pitch), Digit(columns, c.column_pitch)
    if rows < min(columns, _TALLEST):
        # The oblong tiles are tall, so make the transpose of a wide result.
        left, right, sides = right, left, sides[::-1]
    result = Result(view(c, *sides), left.pointer, product.epilogue)
    return tiled.Contraction(left, right, result, product.batch, longest_run)
