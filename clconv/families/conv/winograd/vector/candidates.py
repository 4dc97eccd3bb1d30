"""Winograd's method on CPUs: candidates for the few tiles that promise most."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

from clconv.core.device import Device
from clconv.core.options import Shape, round_up
from clconv.core.plan import Candidate
from clconv.families.conv.job import ConvJob
from clconv.families.conv.winograd.accuracy import tiles
from clconv.families.conv.winograd.guard import worth_offering
from clconv.families.conv.winograd.matrices import Tile, axis_tiles
from clconv.families.conv.winograd.vector.filters import transformed_bytes
from clconv.families.conv.winograd.vector.gather import WinogradGather
from clconv.families.conv.winograd.vector.grad_weight import WinogradWeights
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.conv.winograd.vector.phases import Phases
from clconv.families.conv.winograd.vector.tiling import label_of, tile_work
from clconv.families.conv.winograd.vector.transforms import WEIGHT_ROLES, WinogradParams
from clconv.schedules.vector import costs, rates
from clconv.schedules.vector.costs import VectorCandidate
from clconv.schedules.vector.search import Once

#: How many tiles are offered, and how many of those are priced with a box. The others, which only
#: a timing would choose, are priced in proportion.
_SHORTLIST, _PRICED = 4, 2
#: Under dilation the least box is a tile for every remainder; this bounds their points' bytes.
_MOST_BOX_BYTES = 2**28
#: Before a box is chosen, it is taken to hold so many values at each point.
_TYPICAL_BOX_VALUES = 4096
#: Transformed filters grow up to elevenfold. A network's deep layers would take hundreds of MB.
_MOST_KEPT_BYTES = 2**23


class _Rough(NamedTuple):
    """A tile's cycles before a box is chosen: for each tile of the image, and for the filters."""

    tile: Tile
    outputs: Shape
    each: float
    once: float


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    layer = WinogradLayer(job, device)
    fitting = _fitting(layer)
    if not fitting and job.algorithm == "winograd":
        raise ValueError(
            f"algorithm 'winograd' cannot serve this problem: with dilation "
            f"{job.problem.window.dilation} each core would need over {_MOST_BOX_BYTES:,} bytes"
        )
    offered = worth_offering(fitting, job, layer.phases.summed)
    planes, rows, cells = (
        {one.outputs: layer.tiles_along(axis, one.outputs) for one in axis_tiles(taps)}
        for axis, taps in enumerate(layer.taps)
    )
    cycles = [
        layer.grid[0] * planes[i] * rows[j] * cells[k] * each + once
        for _, (i, j, k), each, once in offered
    ]
    best = sorted(range(len(cycles)), key=cycles.__getitem__)[:_SHORTLIST]
    last = 0.0
    for rank, number in enumerate(best):
        tile = offered[number].tile
        for own_filters in _variants(layer, tile):
            if rank < _PRICED:
                yield (priced := _candidate(layer, tile, own_filters))
                last = max(last, priced.seconds)
            else:
                seconds = last * cycles[number] / cycles[best[_PRICED - 1]]
                yield _unpriced(layer, tile, own_filters, seconds)


def named(job: ConvJob, device: Device, label: str) -> Candidate | None:
    """For a tuning file, whose winner may have a tile that is not on today's shortlist."""
    layer, may_own = WinogradLayer(job, device), job.kind != "grad_weight"
    for one in _fitting(layer):
        for own_filters in {*_variants(layer, one.tile), may_own}:
            if label_of(one.tile, own_filters) == label:
                return _candidate(layer, one.tile, own_filters)
    return None


def _variants(layer: WinogradLayer, tile: Tile) -> list[bool]:
    """Whether each task transforms its own filters, for each way that is worth a try."""
    job, nbytes = layer.job, transformed_bytes(layer, tile)
    if job.kind == "grad_weight":
        return [False]
    if job.is_frugal and nbytes > _MOST_KEPT_BYTES:
        return [True]
    return [False, True] if not job.keeps_filters and nbytes > layer.device.cache_bytes else [False]


def _candidate(layer: WinogradLayer, tile: Tile, own_filters: bool) -> VectorCandidate:
    if layer.job.kind == "grad_weight":
        return WinogradWeights(layer, tile).candidate()
    return WinogradGather(layer, tile, own_filters).candidate()


def _unpriced(layer: WinogradLayer, tile: Tile, own_filters: bool, seconds: float) -> Candidate:
    made = Once(partial(_candidate, layer, tile, own_filters))
    label = label_of(tile, own_filters)
    return VectorCandidate(label, seconds, lambda: made().plan(), lambda: made().reprice())


def _fitting(layer: WinogradLayer) -> list[_Rough]:
    return _rough(layer.params, layer.phases, prod(layer.dilation), layer.device)


@costs.rated_cache
def _rough(
    params: WinogradParams, phases: Phases, interleaved: int, device: Device
) -> list[_Rough]:
    """The tiles that are accurate and fit: products, transforms and a trip through the cache."""
    depth, width = round_up(phases.depth, params.line), round_up(phases.width, params.panel)
    for_weights, found = params.roles == WEIGHT_ROLES, []
    for tile in tiles(phases.window, params.dtype.dtype, 1 if for_weights else phases.depth):
        work = tile_work(params, phases, tile)
        if work.points * interleaved * params.line * params.itemsize > _MOST_BOX_BYTES:
            continue
        points = work.points * work.share
        point_bytes = points * params.itemsize
        trip = costs.traffic(2 * point_bytes, _TYPICAL_BOX_VALUES * point_bytes, device)
        image, second, third = (work.cycles[role] + trip for role in params.roles)
        result, filters = (second, third) if for_weights else (third, second)
        products = points * phases.depth * width / (rates.PRODUCTS_PER_CYCLE * params.lanes)
        each = products + depth * image + width * result
        found.append(_Rough(tile, work.outputs, each, depth * width * filters))
    return found
