"""Winograd for GPUs: transform, one matrix product for each point, transform back.

The tiles of the images go through in chunks, so their scratch stops growing with the image.
"""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

from clconv.core.builder import PlanBuilder
from clconv.core.correlation import Correlation
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.epilogue import IDENTITY
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Candidate, Plan, Pointer
from clconv.families.conv.correlation import correlation
from clconv.families.conv.direct.tiled import candidates as direct
from clconv.families.conv.direct.tiled import passes
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed
from clconv.families.conv.winograd.accuracy import longest_sum, tiles
from clconv.families.conv.winograd.matrices import Tile, tile_name
from clconv.families.conv.winograd.tiled.grid import tile_count, tile_grid
from clconv.families.conv.winograd.tiled.guard import Guard
from clconv.families.conv.winograd.tiled.transform import Transform
from clconv.families.gemm import tiled as gemm
from clconv.families.gemm.job import Product
from clconv.families.gemm.plain import product_candidates
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.split import LONGEST_RUN
from clconv.schedules.tiled.walks import Digit, Digits, View, bounds_of, count

#: How many tiles are costed in full.
_SHORTLIST = 4
#: A chunk's rows fill the product's tallest group tiles if they can, and whole vectors always.
_TALLEST_TILE, _VECTOR_ROWS = 128, 4
#: The rows of the product's smallest group tile.
_SHORTEST_TILE = 32
#: Two transforms and a product.
_CHUNK_LAUNCHES = 3


class _Windows(NamedTuple):
    """One starts at each element of `view`, and extends along `cells`."""

    view: View
    cells: Digits


def _longest_run(tile: Tile, gather: Correlation) -> int:
    return min(longest_sum(tile, gather.dtype), LONGEST_RUN)


def _windows(gather: Correlation, tile: Tile, of_source: bool) -> _Windows:
    """The source or the target with a row for each tile, and the cells of its patch or its own."""
    tensor, grid = gather.source if of_source else gather.target, tile_grid(gather, tile)
    firsts = [phase.shifts[0] * of_source for phase in gather.phases[0]]
    lengths = [axis.points if of_source else axis.outputs for axis in tile]
    reach = [
        (first, first + on.remainders - 1 + on.dilation * ((on.tiles - 1) * axis.outputs + n - 1))
        for first, n, axis, on in zip(firsts, lengths, tile, grid)
    ]
    bounds = bounds_of(tensor, reach, gather.mode * of_source)
    origins = [
        digit
        for i, (axis, on) in enumerate(zip(tile, grid))
        for digit in (
            bounds.digit(i, on.tiles, on.dilation * axis.outputs),
            bounds.digit(i, on.remainders, 1),
        )
    ]
    view = View(
        Pointer(gather.source_name, gather.dtype)
        if of_source
        else Pointer(gather.target_name, gather.target_dtype),
        passes.positions(gather, tensor, origins),
        (Digit(tensor.channels, tensor.channel_pitch),),
        start=bounds.place(firsts),
        bounds=bounds,
    )
    cells = tuple(bounds.digit(i, lengths[i], grid[i].dilation) for i in _active(tile))
    return _Windows(view, cells)


def _filters(gather: Correlation, tile: Tile) -> _Windows:
    """The weights with a row for each target channel, and the taps of one filter."""
    (phase,) = gather.phases
    view = View(
        Pointer("w", gather.dtype),
        (Digit(gather.width, gather.width_pitch), Digit(gather.groups, gather.group_pitch)),
        (Digit(gather.depth, gather.depth_pitch),),
        start=passes.first_tap(gather, phase),
    )
    taps = passes.tap_digits(gather, phase)
    return _Windows(view, tuple(taps[i] for i in _active(tile)))


def _active(tile: Tile) -> Shape:
    return tuple(i for i, axis in enumerate(tile) if axis.points > 1)


class WinogradPass:
    """One pass with one tile, which has an entry for each of three axes."""

    def __init__(self, job: ConvJob, tile: Tile, guard: Guard | None, device: Device) -> None:
        self._job, self._tile, self._guard, self._device = job, tile, guard, device
        self._gather = gather = correlation(job)
        axes = [tile[i] for i in _active(tile)]
        source, target = _windows(gather, tile, True), _windows(gather, tile, False)
        weights = _filters(gather, tile)
        self._source = Transform("source points", *source, axes, "image", device)
        self._sums_tiles = job.kind == "grad_weight"
        if self._sums_tiles:
            result = passes.weight_result(job, weights.view)
            self._target = Transform("target points", *target, axes, "result'", device)
            self._weights = Transform("filters", *weights, axes, "filter'", device, result)
        else:
            result = passes.target_result(gather, target.view)
            self._target = Transform("target points", *target, axes, "result", device, result)
            self._weights = Transform("filters", *weights, axes, "filter", device)
        self._points, self._run = prod(a.points for a in axes), _longest_run(tile, gather)
        self._tiles = round_up(count(source.view.rows), _VECTOR_ROWS)
        # The partial sums of a chunk must fit too.
        parts = gather.groups * gather.depth * gather.width / self._run
        per_tile = self._points * max(gather.source.channels, gather.target.channels, 2 * parts)
        room = int(costs.workspace_bytes(device) / (per_tile * sum_type(gather.dtype).itemsize))
        rows = room - room % _TALLEST_TILE or max(room - room % _VECTOR_ROWS, _VECTOR_ROWS)
        self._chunk = min(self._tiles, rows)
        self._best = min(self._products(self._chunk, True), key=lambda one: one.seconds)

    @property
    def fits(self) -> bool:
        return all(one.fits for one in (self._source, self._target, self._weights))

    @property
    def seconds(self) -> float:
        chunk, filters = self._chunk, self._gather.target.channels
        each = self._source.seconds(chunk) + self._best.seconds + self._target.seconds(chunk)
        launches = _CHUNK_LAUNCHES * rates.LAUNCH_SECONDS * (self._tiles % chunk > 0)
        once = 0 if self._job.keeps_filters else self._weights.seconds(filters)
        return each * self._tiles / chunk + launches + once

    def _products(self, rows: int, is_first: bool) -> list[Candidate]:
        gather = self._gather
        depth, width, batch = gather.depth, gather.width, (self._points, gather.groups)
        source = self._source.matrices(rows, group_columns=depth, transposed=self._sums_tiles)
        target = self._target.matrices(rows, group_columns=width)
        weights = self._weights.matrices(gather.target.channels, group_rows=width, transposed=True)
        product = Product(rows, width, depth, batch, source, weights, target)
        if self._sums_tiles:
            adds = IDENTITY.adding(not is_first)
            product = Product(depth, width, rows, batch, source, target, weights, adds)
        found = list(gemm.candidates(product, self._device, self._run))
        return [*found, *product_candidates(product, self._device)]

    def plan(self, label: str) -> Plan:
        builder, filters = PlanBuilder(label, self._device), self._gather.target.channels
        for transform, rows in (
            (self._weights, filters), (self._source, self._chunk), (self._target, self._chunk),
        ):  # fmt: skip
            builder.scratch(transform.name, transform.scratch(rows))
        weights = self._weights.launch(0, filters)
        if not self._sums_tiles:
            builder.prepare(Plan(label, (weights,)))
        products: dict[tuple[int, bool], Plan] = {}
        for first in range(0, self._tiles, self._chunk):
            rows = min(self._chunk, self._tiles - first)
            if (key := (rows, first == 0)) not in products:
                options = self._products(*key)
                products[key] = min(options, key=lambda one: one.label != self._best.label).plan()
            source, target = self._source.launch(first, rows), self._target.launch(first, rows)
            builder.launch(source, *([target] if self._sums_tiles else []))
            builder.call(products[key])
            builder.launch(*([] if self._sums_tiles else [target]))
        if self._sums_tiles:
            builder.launch(weights)
        if self._guard:
            builder.call(self._guard.plan(label, self._tile))
        return completed(self._job, self._gather, builder.build(), self._device)


def _shortlist(job: ConvJob, device: Device) -> list[Tile]:
    """The tiles with the least arithmetic and traffic among those that are accurate enough."""
    gather = correlation(job)
    channels, pairs = gather.depth + gather.width, gather.depth * gather.width
    # The flops in whose time memory moves a point.
    moving = rates.WINOGRAD_POINT_BYTES * (
        device.compute_units * device.unit_flops / device.bandwidth
    )

    def rough_cost(tile: Tile) -> float:
        rows = tile_count(gather, tile)
        flops = costs.FLOPS_PER_INSTRUCTION * round_up(rows, _SHORTEST_TILE) * pairs
        cost = flops + moving * (rows * channels + pairs)
        # A sum that is too long for its tile is split, at the price of writing each part.
        terms, results = (
            (rows, pairs) if job.kind == "grad_weight" else (gather.depth, rows * gather.width)
        )
        parts = moving * results * (ceil_div(terms, _longest_run(tile, gather)) - 1)
        return prod(axis.points for axis in tile) * (cost + parts)

    found = tiles(job.problem.window.as_3d().taps, gather.dtype)
    if costs.is_small(job.problem.flops):
        # One choice for every size, so that small problems share their builds.
        found.sort(key=lambda tile: sum(abs(axis.outputs - 2) for axis in tile))
        return found[:1] + sorted(found[1:], key=rough_cost)[: _SHORTLIST - 1]
    return sorted(found, key=rough_cost)[:_SHORTLIST]


def _has_tensor_rival(job: ConvJob, device: Device) -> bool:
    """Whether the best direct plan is on tensor cores."""
    rivals = direct.candidates(job, device) if device.tensor_format(job.problem.dtype) else ()
    best = min(rivals, key=lambda one: one.seconds, default=None)
    return best is not None and best.label.startswith("direct/tensor")


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    guard = None if job.kind == "grad_weight" else Guard(correlation(job), device)
    handicap = rates.WINOGRAD_HANDICAP if _has_tensor_rival(job, device) else 1
    for rank, tile in enumerate(_shortlist(job, device)):
        whole = WinogradPass(job, tile, guard, device)
        label = f"winograd/tiled {tile_name(tile[-job.problem.window.rank :])}"
        if whole.fits:
            penalty = costs.build_penalty(job.problem.flops) * (1 + rank)
            yield Candidate(label, handicap * whole.seconds + penalty, partial(whole.plan, label))
