"""For each kind of job, the axes on which it can be cut and the smaller job of a block."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import singledispatch
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.geometry.conv import PASSES, BiasGradJob, ConvJob
from clconv.geometry.gemm import GemmJob
from clconv.geometry.job import Job, sum_type
from clconv.geometry.patches import PatchJob
from clconv.geometry.pieces import (
    Axis,
    Block,
    Line,
    Region,
    adjoint_cut,
    as_slice,
    folding_cut,
    forward_cut,
    lines,
    windows_over,
    with_lines,
)
from clconv.geometry.pool import KINDS, PoolJob

WHOLE = slice(None)


class Piece(NamedTuple):
    job: Any
    #: For each of the job's inputs and outputs, the part of the whole job's array.
    regions: Mapping[str, Region]
    #: The part of the result that is right, if the job makes more than its region.
    keep: tuple[slice, ...] | None = None
    #: Turns the piece's later outputs, which are positions, into the whole job's.
    renumber: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray


class Cutter(NamedTuple):
    axes: tuple[Axis, ...]
    piece: Callable[[Block], Piece]


@singledispatch
def cutter(job: Job) -> Cutter | None:
    """None for a job that cannot be cut."""
    return None


def as_term(job: Any, first: bool) -> Any:
    """A piece as one term of a sum: it is made in the sum's type, and adds to those before it."""
    adds = job.reads_output or not first
    if isinstance(job, ConvJob):
        problem = replace(job.problem, dtype=sum_type(job.problem.dtype))
        return replace(job, problem=problem, accumulate=adds)
    return replace(job, dtype=sum_type(job.dtype), reads_output=adds)


@cutter.register
def _conv(job: ConvJob) -> Cutter:
    """In the order of memory, and last across the result's channels within a group."""
    problem, layout = job.problem, job.problem.layout
    adjoint, summed = job.kind == "grad_input", job.kind == "grad_weight"
    whole = lines(problem.window)
    spatial = tuple(line.axis(adjoint, summed) for line in whole)
    width = problem.group_channels if adjoint else problem.group_filters
    axes = layout.join(Axis(problem.batch, summed=summed), Axis(problem.groups), spatial)

    def piece(block: Block) -> Piece:
        batch, groups, cells = layout.split(block[:-1])
        channels = block[-1] if adjoint else range(problem.group_channels)
        filters = range(problem.group_filters) if adjoint else block[-1]
        own, keep = tuple(map(as_slice, cells)), None
        if not adjoint:
            cuts = (forward_cut(*axis, problem.padding_mode) for axis in zip(whole, cells))
            cut, read = zip(*cuts)
        elif problem.padding_mode == "zeros":
            cut, read = zip(*map(adjoint_cut, whole, cells))
        else:
            cut, read, kept = zip(*map(folding_cut, whole, cells))
            keep = layout.join(WHOLE, WHOLE, kept)
        x_channels = _in_groups(groups, channels, problem.group_channels)
        y_channels = _in_groups(groups, filters, problem.group_filters)
        regions = {
            "x": layout.join(as_slice(batch), x_channels, own if adjoint else read),
            "y": layout.join(as_slice(batch), y_channels, read if adjoint else own),
            "w": layout.join(y_channels, as_slice(channels), (WHOLE,) * len(whole)),
        }
        regions["bias"] = (layout.split(regions[PASSES[job.kind][2]])[1],)
        part = replace(
            problem,
            batch=len(batch),
            channels=len(groups) * len(channels),
            filters=len(groups) * len(filters),
            groups=len(groups),
            window=with_lines(problem.window, cut),
        )
        return Piece(replace(job, problem=part), regions, keep)

    return Cutter((*axes, Axis(width)), piece)


def _in_groups(groups: range, members: range, per_group: int) -> slice:
    """Groups are cut down to one before their members are cut, so this is a run."""
    return slice(groups[0] * per_group + members.start, groups[-1] * per_group + members.stop)


@cutter.register
def _bias_grad(job: BiasGradJob) -> Cutter:
    spatial = tuple(Axis(length, summed=True) for length in job.size)

    def piece(block: Block) -> Piece:
        batch, filters, cells = job.layout.split(block)
        part = replace(job, batch=len(batch), filters=len(filters), size=tuple(map(len, cells)))
        return Piece(part, {"y": tuple(map(as_slice, block)), "bias": (as_slice(filters),)})

    return Cutter(job.layout.join(Axis(job.batch, summed=True), Axis(job.filters), spatial), piece)


@cutter.register
def _gemm(job: GemmJob) -> Cutter:
    # Thinner blocks would spend their time on moving the other matrix.
    least = 256
    axes = (
        *map(Axis, job.batch),
        Axis(job.a_shape[-2], least),
        Axis(job.b_shape[-1], least),
        Axis(job.a_shape[-1], least, summed=True),
    )

    def piece(block: Block) -> Piece:
        *batch, rows, columns, depth = block
        shapes, regions = {}, {"c": tuple(map(as_slice, block[:-1]))}
        for name, shape, matrix, swapped in (
            ("a", job.a_shape, (rows, depth), job.a_transposed),
            ("b", job.b_shape, (depth, columns), job.b_transposed),
        ):
            own = zip(shape[:-2], batch[len(block) - 1 - len(shape) :])
            leading = tuple(range(1) if length == 1 else cells for length, cells in own)
            shapes[name] = tuple(map(len, leading + matrix))
            regions[name] = tuple(map(as_slice, leading + (matrix[::-1] if swapped else matrix)))
        return Piece(replace(job, a_shape=shapes["a"], b_shape=shapes["b"]), regions)

    return Cutter(axes, piece)


@cutter.register
def _pool(job: PoolJob) -> Cutter:
    layout, whole = job.layout, lines(job.window)
    adjoint = KINDS[job.kind][1] == "dx"
    spatial = tuple(line.axis(adjoint) for line in whole)

    def piece(block: Block) -> Piece:
        batch, channels, cells = layout.split(block)
        own = tuple(map(as_slice, cells))
        cut, read, windows = zip(*map(_pool_adjoint_cut if adjoint else _pool_cut, whole, cells))
        images, pooled, written = (
            layout.join(as_slice(batch), as_slice(channels), axes) for axes in (read, windows, own)
        )
        regions = {name: images if name in ("x", "dx") else pooled for name in job.inputs}
        regions |= dict.fromkeys(job.outputs, written)
        window = with_lines(job.window, cut)
        part = replace(job, batch=len(batch), channels=len(channels), window=window)
        if adjoint:
            kept = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(own, read))
            return Piece(part, regions, layout.join(WHOLE, WHOLE, tuple(kept)))

        def renumber(indices: NDArray[Any]) -> NDArray[Any]:
            at = np.unravel_index(indices.ravel(), window.size)
            moved = [cell + run.start for cell, run in zip(at, read)]
            return np.reshape(np.ravel_multi_index(moved, job.window.size), indices.shape)

        return Piece(part, regions, None, renumber)

    return Cutter(layout.join(Axis(job.batch), Axis(job.channels), spatial), piece)


def _pool_cut(line: Line, outputs: range) -> tuple[Line, Any, slice]:
    return *forward_cut(line, outputs), as_slice(outputs)


def _pool_adjoint_cut(line: Line, inputs: range) -> tuple[Line, slice, slice]:
    """The windows over `inputs` with all their cells, on which a maximum or a count depends."""
    outputs = windows_over(line, inputs)
    start = outputs.start * line.stride - line.low
    reach = (len(outputs) - 1) * line.stride + line.span
    first, stop = max(start, 0), min(max(start + reach, inputs.stop), line.size)
    high = line.high if stop == line.size else 0
    cut = line._replace(size=stop - first, low=first - start, high=high, out=len(outputs))
    return cut, slice(first, stop), as_slice(outputs)


@cutter.register
def _patches(job: PatchJob) -> Cutter:
    """Each axis only once those before it are down to one, so that the patches are a run."""
    patches, window, adjoint = job.patches, job.patches.window, job.kind != "extract"
    *batch, channels = leading = patches.image_shape[: -window.rank]
    first, *others = lines(window)
    # Cells that wrap around belong to patches at both ends, which are not a run.
    slabs = Axis(1) if patches.wraps and adjoint else first.axis(adjoint)

    def piece(block: Block) -> Piece:
        *planes, slab = block
        if not adjoint:
            cut, cells = forward_cut(first, slab, "circular" if patches.wraps else "zeros")
        else:
            inputs = range(first.size) if patches.wraps else slab
            cut, cells = adjoint_cut(first, inputs)[0], as_slice(inputs)
            slab = range(first.out) if cut == first else windows_over(first, inputs)
        inner = prod(window.out[1:])
        positions = range(slab.start * inner, slab.stop * inner)
        region: Region
        if patches.as_rows:
            run = _in_groups(planes[0], planes[1], channels) if batch else as_slice(planes[0])
            region = (_in_groups(range(run.start, run.stop), positions, prod(window.out)), WHOLE)
        else:
            rows = _in_groups(planes[-1], range(window.tap_count), window.tap_count)
            region = (*map(as_slice, planes[:-1]), rows, as_slice(positions))
        part = with_lines(window, [cut, *others])
        smaller = replace(patches, image_shape=(*map(len, planes), *part.size), window=part)
        regions = {"image": (*map(as_slice, planes), cells), "patches": region}
        return Piece(replace(job, patches=smaller), regions)

    return Cutter((*map(Axis, leading), slabs), piece)
