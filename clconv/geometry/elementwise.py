"""One formula on every cell of strided arrays, and the launch that computes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from clconv.geometry.device import Device
from clconv.geometry.job import FLOAT16, FLOAT32, DType, Operand
from clconv.geometry.options import Shape, ceil_div
from clconv.geometry.plan import Argument, Launch, Plan, Pointer, Real, needs_wide

SOURCE_NAMES = ("a", "b")
#: One build serves every array of up to this many axes, once neighbouring axes are merged.
_USUAL_RANK = 6
#: The cells that one work-item owns on a CPU, and the side of that tile in a transposition.
_TILE_CELLS = 16384
_TRANSPOSED_SIDE = 64


class Strided(NamedTuple):
    """An operand's type and its pitches in elements; None for a scalar that is an argument."""

    dtype: DType
    pitches: Shape | None


@dataclass(frozen=True)
class MapJob:
    """``target = formula(a, b)``, with the sources converted to `dtype` first."""

    #: A C expression of ``a`` and ``b``.
    formula: str
    dtype: DType
    shape: Shape
    target: Strided
    sources: tuple[Strided, ...]
    reads_output = False

    @property
    def inputs(self) -> dict[str, Operand]:
        return {n: Operand(self.shape, one.dtype) for n, one in zip(SOURCE_NAMES, self.sources)}

    @property
    def outputs(self) -> dict[str, Operand]:
        return {"target": Operand(self.shape, self.target.dtype)}


@dataclass(frozen=True)
class MapParams:
    formula: str
    dtype: str
    target: str
    #: The name and stored type of each source that is an array.
    arrays: tuple[tuple[str, str], ...]
    rank: int
    #: Whether an item owns many cells, so that dense rows deserve loops of their own.
    runs: bool


class Walk(NamedTuple):
    """The axes, the innermost first, and the tile of the first two that one item owns."""

    rank: int
    size: Shape
    tile: Shape
    tiles: Shape


class Pitches(NamedTuple):
    along: Shape


class _Axis(NamedTuple):
    size: int
    #: The target's pitch, then each source array's.
    pitches: Shape


def arithmetic_type(dtype: DType) -> DType:
    return FLOAT32 if dtype == FLOAT16 else dtype


def plans(job: MapJob, device: Device) -> Iterator[Plan]:
    named = {"target": job.target, **dict(zip(SOURCE_NAMES, job.sources))}
    pitches = {name: one.pitches for name, one in named.items() if one.pitches is not None}
    axes = _merged_axes(job.shape, list(pitches.values()))
    runs = device.schedule == "vector"
    axes, tile = _tiled(axes) if runs else (axes, (1, 1))
    rank = len(axes)
    axes += [_Axis(1, (0,) * len(pitches))] * (_USUAL_RANK - rank)
    size = tuple(axis.size for axis in axes)
    tiles = tuple(map(ceil_div, size, tile))
    count = prod(tiles) * prod(size[2:])

    dtype = arithmetic_type(job.dtype)
    arguments: dict[str, Argument] = {}
    for name, one in named.items():
        # The kernel converts halves from their bits.
        stored = np.dtype("uint16") if one.dtype == FLOAT16 else one.dtype
        if name in pitches:
            arguments[f"{name}_cells"] = Pointer(name, stored, writes=name == "target")
        else:
            arguments[name] = Real(name, dtype)
    for index, name in enumerate(pitches):
        arguments[f"{name}_pitch"] = Pitches(tuple(axis.pitches[index] for axis in axes))
    arguments.update(walk=Walk(rank, size, tile, tiles), count=count)

    arrays = tuple((name, named[name].dtype.name) for name in pitches if name != "target")
    params = MapParams(job.formula, dtype.name, job.target.dtype.name, arrays, len(axes), runs)
    span = sum(axis.size * max(map(abs, axis.pitches)) for axis in axes)
    items = 1 if runs else min(device.max_items, 256)
    wide = needs_wide(span, prod(size))
    launch = Launch("elementwise/map", params, arguments, (ceil_div(count, items),), items, wide)
    yield Plan("elementwise", (launch,))


def _merged_axes(shape: Shape, pitches: Sequence[Shape]) -> list[_Axis]:
    """The axes in the order of the target's memory, joined where every operand allows it."""
    axes = [_Axis(size, along) for size, along in zip(shape, zip(*pitches)) if size > 1]
    merged: list[_Axis] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.pitches[0])):
        if merged and axis.pitches == tuple(merged[-1].size * p for p in merged[-1].pitches):
            merged[-1] = _Axis(merged[-1].size * axis.size, merged[-1].pitches)
        else:
            merged.append(axis)
    return merged + [_Axis(1, (0,) * len(pitches))] * (2 - len(merged))


def _tiled(axes: list[_Axis]) -> tuple[list[_Axis], Shape]:
    """Puts a transposed source's own dense axis second, so that a tile uses whole cache lines."""
    widest = _TILE_CELLS
    for source, pitch in enumerate(axes[0].pitches):
        dense = [at for at, axis in enumerate(axes) if abs(axis.pitches[source]) == 1]
        if abs(pitch) > 1 and dense:
            axes = [axes[0], axes[dense[0]], *axes[1 : dense[0]], *axes[dense[0] + 1 :]]
            widest = max(_TRANSPOSED_SIDE, _TRANSPOSED_SIDE**2 // axes[1].size)
            break
    columns = min(axes[0].size, widest)
    return axes, (columns, _TILE_CELLS // columns)
