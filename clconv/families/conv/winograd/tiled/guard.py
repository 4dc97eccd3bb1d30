"""The guard on GPUs: sum the magnitudes, judge each result, and redo the doubted ones directly.

The last step is the direct product of each phase, whose groups return at once unless they own a
doubted row. A device that fits no product takes the plain kernel.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.builder import PlanBuilder
from clconv.core.correlation import Correlation, Phase
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div
from clconv.core.plan import Argument, Launch, Plan, Pointer
from clconv.families.conv.direct import plain
from clconv.families.conv.direct.tiled import passes
from clconv.families.conv.direct.tiled.packing import Packed, with_packing
from clconv.families.conv.steps import epilogue_arguments, phase_map
from clconv.families.conv.winograd.guard import trusted_range
from clconv.families.conv.winograd.matrices import Tile
from clconv.families.conv.winograd.split import split_axes
from clconv.families.conv.winograd.tiled.grid import AxisGrid, tile_count, tile_grid
from clconv.families.reduce import solver as reduce
from clconv.families.reduce.job import ReduceJob
from clconv.schedules.items import Types
from clconv.schedules.launches import group_items, launch
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.atoms import atoms
from clconv.schedules.tiled.product import Contraction, TiledProduct, ranked_products

#: The results that a work-group judges: at least those of the largest tile.
SLOTS = 256
_REGISTERS = 40
_MARKS = Pointer("marks", np.dtype(np.uint8))


class JudgeGrid(NamedTuple):
    axes: tuple[AxisGrid, ...]
    outputs: Shape
    tile_results: int
    groups: int
    #: The tiles of a work-group, and those of all images, groups and phases.
    per_group: int
    total: int
    range: int
    #: Those of the target, and the marks that each has room for.
    phases: int
    phase_marks: int
    batch_inside: int


class MarkRows(NamedTuple):
    """How the product numbers the cells of a phase."""

    total: int
    image_pitch: int
    cell_pitch: int


class Guard:
    """It follows the Winograd pass, and writes over its results."""

    def __init__(self, gather: Correlation, device: Device) -> None:
        self._gather, self._device, self._real = gather, device, sum_type(gather.dtype)
        self._splits, self._phases = split_axes(gather), gather.phases
        self._phase_marks = gather.groups * gather.target.batch * prod(gather.grid)

    @cached_property
    def seconds(self) -> float:
        """When nothing is doubted, and without packing the filters."""
        gather, device = self._gather, self._device
        cells = gather.source.elements // gather.depth
        traffic = gather.source.elements * gather.dtype.itemsize + cells * self._real.itemsize
        summing = traffic / device.bandwidth / rates.BANDWIDTH_SHARE
        taps = gather.tap_count / len(self._phases)
        judging = costs.Demand(
            groups=ceil_div(len(self._phases) * self._phase_marks, SLOTS),
            items=SLOTS,
            instructions=rates.JUDGE_SETUP_INSTRUCTIONS + taps * rates.JUDGE_TAP_INSTRUCTIONS,
            waits=rates.TRANSFORM_SETUP_WAITS,
            registers=_REGISTERS,
            traffic=cells * self._real.itemsize,
        ).seconds(device)
        return summing + judging + (1 + len(self._gathers)) * rates.LAUNCH_SECONDS

    @cached_property
    def packing_seconds(self) -> float:
        return sum(pack.seconds(self._device) for pack, _ in self._gathers)

    @cached_property
    def _gathers(self) -> list[tuple[Packed, Contraction]]:
        return list(passes.gathers(self._gather))

    def plan(self, label: str, tile: Tile) -> Plan:
        gather, source = self._gather, self._gather.source
        builder = PlanBuilder(label, self._device)
        shape = (source.batch, gather.groups, gather.depth, *source.size)
        group_pitch = gather.depth * source.channel_pitch
        pitches = (source.batch_pitch, group_pitch, source.channel_pitch, *source.pitch)
        summing = ReduceJob("sum", shape, pitches, (2,), gather.dtype, self._real, absolute=True)
        magnitudes = builder.scratch("magnitudes", summing.outputs["target"])
        builder.scratch("marks", Operand((len(self._phases), self._phase_marks), _MARKS.dtype))
        names = {"source": gather.source_name, "target": magnitudes.buffer}
        builder.call(reduce.plan(summing, self._device), names)
        builder.call(Plan(label, (self._judge(tile, magnitudes),), {}, {"phases": self._table()}))
        builder.call(self._direct(label))
        return builder.build()

    def _direct(self, label: str) -> Plan:
        gather, device = self._gather, self._device
        packs, contractions = zip(*self._gathers)
        # Phases that share a product have the same windows, and so the same marks.
        marked = [
            replace(contraction, marks=self._marks(phase))
            for contraction, (phase, _, _) in zip(contractions, passes.products(gather))
        ]
        if not (products := self._products(marked)):
            return Plan(label, tuple(map(self._plain, self._phases)))
        builder = with_packing(label, packs, device)
        for product in products:
            builder.call(product.plan(label))
        return builder.build()

    def _products(self, marked: Sequence[Contraction]) -> list[TiledProduct]:
        """All on the atom that suits the largest."""
        largest = max(marked, key=lambda one: one.flops)
        for best in ranked_products(largest, atoms(self._real), self._device):
            products = [TiledProduct(one, best.atom, self._device) for one in marked]
            if all(one.fits for one in products):
                return products
        return []

    def _plain(self, phase: Phase) -> Launch:
        batch, cells = self._gather.target.batch, prod(axis.cells for axis in phase)
        pitches = (1, batch) if passes.batch_inside(self._gather) else (cells, 1)
        rows = MarkRows(batch * cells, *pitches)
        marks: dict[str, Argument] = {"marks": self._marks(phase), "rows": rows}
        return plain.phase_launch(self._gather, phase, self._device, marks)

    def _marks(self, phase: Phase) -> Pointer:
        return _MARKS._replace(offset=self._phases.index(phase) * self._phase_marks)

    def _table(self) -> NDArray[np.int64]:
        """An `AxisPhase` of judge.mako for each phase and axis."""
        sources = [split.phases[0].source for split in self._splits]
        rows = [
            (axis.first, axis.cells, len(axis.taps), axis.shifts[0], axis.shifts[0] - source)
            for phase in self._phases
            for axis, source in zip(phase, sources)
        ]
        return np.array(rows, np.int64)

    def _judge(self, tile: Tile, magnitudes: Pointer) -> Launch:
        gather, outputs = self._gather, tuple(axis.outputs for axis in tile)
        summed = prod(len(split.phases) for split in self._splits) // len(self._phases)
        tiles = gather.target.batch * tile_count(self._splits, tile)
        grid = JudgeGrid(
            axes=tuple(tile_grid(self._splits, tile)),
            outputs=outputs,
            tile_results=prod(outputs),
            groups=gather.groups,
            per_group=SLOTS // prod(outputs),
            total=gather.groups * len(self._phases) * tiles,
            range=max(trusted_range(tile, gather.dtype, summed), 1),
            phases=len(self._phases),
            phase_marks=self._phase_marks,
            batch_inside=int(passes.batch_inside(gather)),
        )
        arguments: dict[str, Argument] = {
            "magnitudes": magnitudes,
            "marks": _MARKS._replace(writes=True),
            "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
            "from": gather.source,
            "to": gather.target,
            "map": phase_map(gather, self._phases[0]),
            "grid": grid,
            "phases": Pointer("phases", np.dtype(np.int64)),
            "width": gather.width,
            **epilogue_arguments(gather),
        }
        farthest = max(
            2 * step * on.dilation * on.tiles * axis.points
            for step, on, axis in zip(gather.source_step, grid.axes, tile)
        )
        return launch(
            "conv/winograd/tiled/judge",
            Types.of(gather.dtype, gather.target_dtype),
            arguments,
            ceil_div(grid.total, grid.per_group),
            group_items(self._device, SLOTS),
            (gather.source.span, gather.target.span, farthest, grid.phases * grid.phase_marks),
            (SLOTS + SLOTS // 2) * self._real.itemsize,
        )
