"""The passes on tensor cores, which read their operands in aligned chunks.

An image that does not lie so is repacked, a box at a time: channels last, with each group's
channels filled out to whole chunks, and with its padding written out. So are the
filters, unless they lie in chunks and serve few positions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import gcd
from typing import NamedTuple

from clconv.core.correlation import Correlation, Phase
from clconv.core.device import Device
from clconv.core.layout import LAYOUTS
from clconv.core.options import Shape, round_up
from clconv.core.pieces import Axis, Block, Line, as_slice
from clconv.core.plan import Candidate, Plan, Pointer
from clconv.families.conv.direct.tiled import passes
from clconv.families.conv.direct.tiled.packing import FILTERS, with_packing
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed
from clconv.schedules.tiled import costs
from clconv.schedules.tiled.atoms import Atom
from clconv.schedules.tiled.boxes import Box, Boxes
from clconv.schedules.tiled.copiers import chunk_length, is_chunked
from clconv.schedules.tiled.product import Contraction, RowRuns
from clconv.schedules.tiled.repacking import Repack
from clconv.schedules.tiled.walks import Digit, View, bounds_of, count

_SOURCE, _TARGET = "repacked source", "repacked target"
#: With fewer weights for each tap and group, tensor cores would multiply little but zeros.
_FEWEST_WEIGHTS = 16


def candidates(job: ConvJob, gather: Correlation, device: Device) -> Iterator[Candidate]:
    """One for each atom that fits."""
    # A lone filter would gain nothing either, and `clconv.ndimage` relies on its not being rounded.
    is_thin = gather.depth * gather.width < _FEWEST_WEIGHTS or job.problem.filters == 1
    if is_thin or not device.tensor_format(gather.dtype):
        return
    filters: Sequence[Repack] = ()
    if job.kind == "grad_weight":
        boxes = _weight_gradient(job, gather, device)
    else:
        filters, boxes = _gathers(gather, device)
    if not boxes:
        return

    def plan(label: str, atom: Atom) -> Plan:
        if job.kind == "grad_weight":
            return boxes.plan(label, atom)
        builder = with_packing(label, filters, device)
        builder.call(boxes.plan(label, atom))
        return completed(job, gather, builder.build(), device)

    packing = sum(one.seconds(device) for one in filters if not job.keeps_filters)
    for atom, seconds in boxes.estimates():
        label = f"direct/{atom.name}"
        seconds += packing + costs.build_penalty(job.problem.flops)
        yield Candidate(label, seconds, partial(plan, label, atom))


def _padded_depth(gather: Correlation) -> int:
    return round_up(gather.depth, chunk_length(gather.dtype))


def _as_repacked(gather: Correlation, batch: int = 1, size: Shape = (1, 1, 1)) -> Correlation:
    """With a repacked source, whose layout decides the order of the positions and of the terms."""
    source = LAYOUTS["channels_last"].tensor(batch, gather.groups * _padded_depth(gather), size)
    return replace(gather, source_name=_SOURCE, source=source, mode=0)


def _positions(gather: Correlation, summed: bool) -> list[Axis]:
    """The axes of a box: the images, and then the cells of a phase."""
    halos = (max(one.shifts[-1] - one.shifts[0] for one in axis) for axis in gather.axis_phases)
    spatial = (
        Line(0, halo + 1, step, 0, 0, cells).axis(summed=summed)
        for cells, halo, step in zip(gather.grid, halos, gather.source_step)
    )
    return [Axis(gather.source.batch, summed=summed), *spatial]


class _Reach(NamedTuple):
    """The source cells that a box reads on one axis. A stride and a dilation that have a common
    factor leave gaps, which are not copied."""

    first: int
    spacing: int
    cells: int


def _reach(gather: Correlation, axis: int, cells: range) -> _Reach:
    step, shifts = gather.source_step[axis], [one.shifts for one in gather.axis_phases[axis]]
    least, most = min(one[0] for one in shifts), max(one[-1] for one in shifts)
    spacing = gcd(step, *(shift - least for one in shifts for shift in one[:2]))
    extent = (len(cells) - 1) * step + most - least
    return _Reach(cells.start * step + least, spacing, extent // spacing + 1)


class _Source:
    """The repacked cells that a box reads."""

    def __init__(self, gather: Correlation, block: Block) -> None:
        source, (images, *self._cells) = gather.source, block
        self._gather = gather
        self._reach = reach = [_reach(gather, *pair) for pair in enumerate(self._cells)]
        ends = ((one.first, one.first + (one.cells - 1) * one.spacing) for one in reach)
        bounds = bounds_of(source, ends, gather.mode)
        spatial = [bounds.digit(axis, one.cells, one.spacing) for axis, one in enumerate(reach)]
        view = View(
            Pointer(gather.source_name, gather.dtype),
            (*reversed(spatial), Digit(len(images), source.batch_pitch)),
            (Digit(gather.depth, source.channel_pitch),),
            start=bounds.place([one.first for one in reach], images.start * source.batch_pitch),
            bounds=bounds,
        )
        groups = Digit(gather.groups, gather.depth * source.channel_pitch)
        self.repack = Repack(view, _SOURCE, groups=groups)
        self._repacked = replace(
            _as_repacked(gather, len(images), tuple(one.cells for one in reach)),
            depth=self.repack.columns,
            source_step=tuple(s // one.spacing for s, one in zip(gather.source_step, reach)),
        )

    def windows(self, phase: Phase) -> View:
        axes = []
        for axis, cells, step, reach in zip(
            phase, self._cells, self._gather.source_step, self._reach
        ):
            first = (cells.start * step + axis.shifts[0] - reach.first) // reach.spacing
            gap = max(axis.shifts.step // reach.spacing, 1)
            shifts = range(first, first + gap * len(axis.shifts), gap)
            axes.append(axis._replace(cells=len(range(axis.cells)[as_slice(cells)]), shifts=shifts))
        return passes.windows(self._repacked, tuple(axes))


def _lies_in_chunks(gather: Correlation) -> bool:
    """Whether the source serves as it is."""
    is_whole = gather.depth == _padded_depth(gather)
    return is_whole and all(is_chunked(passes.windows(gather, one)) for one in gather.phases)


def _packed(weights: View, groups: int, offset: int) -> tuple[Repack, View]:
    """The filters with their terms along memory, and each tap's channels in whole chunks."""
    channel, *taps = weights.columns
    rows = (*taps, *weights.rows, Digit(groups, weights.batch_pitch[1]))
    repack = Repack(replace(weights, rows=rows, columns=(channel,)), FILTERS, offset)
    filters, terms = count(weights.rows), count(tuple(taps)) * repack.columns
    view = View(repack.pointer, (Digit(filters, terms),), (Digit(terms, 1),), (0, filters * terms))
    return repack, view


def _gathers(gather: Correlation, device: Device) -> tuple[list[Repack], Boxes | None]:
    """The forward pass or the input gradient: the filters to pack, and the products."""
    in_place, batch = _lies_in_chunks(gather), (1, gather.groups)
    if in_place and (lone := passes.unpacked(gather)) and is_chunked(lone.b):
        return [], Boxes.whole([lone], device)
    filters: list[Repack] = []
    products: list[tuple[Phase, View, View]] = []
    for phase, weights, cells in passes.products(gather if in_place else _as_repacked(gather)):
        repack, view = _packed(weights, gather.groups, filters[-1].scratch.size if filters else 0)
        filters.append(repack)
        products.append((phase, view, cells))

    def contraction(windows: View, weights: View, cells: View) -> Contraction:
        return Contraction(windows, weights, passes.target_result(gather, cells), batch)

    if in_place:
        whole = [contraction(passes.windows(gather, phase), *rest) for phase, *rest in products]
        return filters, Boxes.whole(whole, device)

    def box_of(block: Block) -> Box:
        source = _Source(gather, block)
        parts = ((phase, w, cells.cut_rows(block[::-1])) for phase, w, cells in products)
        # A phase may end before the last box.
        found = [contraction(source.windows(p), w, c) for p, w, c in parts if count(c.rows)]
        return Box([source.repack], found)

    axes = _positions(gather, False)
    # Codes have a limit, and all the phases together reach further than any one.
    everything = _Source(gather, tuple(range(axis.length) for axis in axes)).repack.source
    return filters, Boxes.cut(axes, box_of, device) if everything.bounds.fits else None


def _weight_gradient(job: ConvJob, gather: Correlation, device: Device) -> Boxes | None:
    in_place = _lies_in_chunks(gather)
    whole = passes.weight_gradient(job, gather)
    if in_place and is_chunked(whole.b):
        return Boxes.whole([whole], device)
    # Only chunks of channels survive any cut, and a box counts its images last.
    in_place &= whole.a.along_rows and not passes.batch_inside(gather)
    ((phase, weights, cells),) = passes.products(gather if in_place else _as_repacked(gather))
    result = passes.weight_result(job, weights.transposed)
    runs = RowRuns(gather.depth, _padded_depth(gather))
    one_image = cells.cut_rows([*map(range, gather.grid[::-1]), range(1)])
    keeps_images = is_chunked(cells.transposed) and is_chunked(one_image.transposed)

    def box_of(block: Block) -> Box:
        if in_place:
            repacks, windows = [], passes.windows(gather, phase).cut_rows(block[::-1])
        else:
            source = _Source(gather, block)
            repacks, windows = [source.repack], source.windows(phase)
        target = cells.cut_rows(block[::-1])
        if not (keeps_images and tuple(map(len, block[1:])) == gather.grid):
            repack, target = _repacked_target(target, gather.groups)
            repacks.append(repack)
        a, b = windows.transposed, target.transposed
        return Box(repacks, [Contraction(a, b, result, whole.batch, row_runs=runs)])

    return Boxes.cut(_positions(gather, True), box_of, device)


def _repacked_target(cells: View, groups: int) -> tuple[Repack, View]:
    repack = Repack(cells, _TARGET, groups=Digit(groups, cells.batch_pitch[1]))
    rows, columns = Digit(count(cells.rows), groups * repack.columns), Digit(repack.columns, 1)
    return repack, View(repack.pointer, (rows,), (columns,), (0, repack.columns))
