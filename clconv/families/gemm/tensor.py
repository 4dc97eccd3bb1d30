"""The matrix product on tensor cores. A matrix that is not in aligned chunks is repacked."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from clconv.core.device import Device
from clconv.core.options import Shape, ceil_div
from clconv.core.pieces import Axis, Block
from clconv.core.plan import Candidate
from clconv.families.gemm.job import Product
from clconv.families.gemm.tiled import contraction
from clconv.schedules.tiled import costs
from clconv.schedules.tiled.boxes import Box, Boxes
from clconv.schedules.tiled.copiers import is_chunked
from clconv.schedules.tiled.product import Contraction
from clconv.schedules.tiled.repacking import Repack
from clconv.schedules.tiled.walks import Digit, View, count

#: Matrices are cut at multiples of this, which keeps chunks whole.
_UNIT = 32
#: A box with fewer rows or columns than this many units reads the other matrix too often.
_LEAST_UNITS = 64


def candidates(product: Product, device: Device) -> Iterator[Candidate]:
    """One for each atom that fits."""
    if not device.tensor_format(product.a.dtype):
        return
    whole = contraction(product)
    if not (boxes := _boxes(whole, device)):
        return
    for atom, seconds in boxes.estimates():
        label = f"gemm/{atom.name}"
        seconds += costs.build_penalty(whole.flops)
        yield Candidate(label, seconds, partial(boxes.plan, label, atom))


def _repacked(view: View, batch: Shape, buffer: str) -> tuple[Repack, View]:
    """With its terms along memory. A matrix that is broadcast is copied once."""
    outer, inner = (Digit(n if p else 1, p) for n, p in zip(batch, view.batch_pitch))
    repack = Repack(replace(view, rows=(*view.rows, inner, outer)), buffer)
    rows, terms = count(view.rows), repack.columns
    pitches = (inner.length * rows * terms * (outer.length > 1), rows * terms * (inner.length > 1))
    return repack, View(repack.pointer, (Digit(rows, terms),), (Digit(terms, 1),), pitches)


def _boxes(whole: Contraction, device: Device) -> Boxes | None:
    in_place = {"a": is_chunked(whole.a), "b": is_chunked(whole.b)}
    if all(in_place.values()):
        return Boxes.whole([whole], device)

    def box_of(block: Block) -> Box:
        matrices = block[:2]
        rows, columns, terms = (range(_UNIT * one.start, _UNIT * one.stop) for one in block[2:])
        batch = tuple(map(len, matrices))
        views = {
            "a": whole.a.cut(matrices, rows, terms),
            "b": whole.b.cut(matrices, columns, terms),
        }
        repacks = []
        for name in (name for name in views if not in_place[name]):
            repack, views[name] = _repacked(views[name], batch, f"repacked {name}")
            repacks.append(repack)
        result = replace(whole.result, view=whole.result.view.cut(matrices, rows, columns))
        return Box(repacks, [Contraction(views["a"], views["b"], result, batch)])

    rows, columns, depth = (ceil_div(length, _UNIT) for length in whole.shape)
    axes = [
        *map(Axis, whole.batch),
        # Cutting a matrix that is not copied would gain nothing.
        Axis(rows, rows if in_place["a"] else _LEAST_UNITS),
        Axis(columns, columns if in_place["b"] else _LEAST_UNITS),
        Axis(depth, _LEAST_UNITS, summed=True),
    ]
    return Boxes.cut(axes, box_of, device)
