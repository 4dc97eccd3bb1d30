"""Winograd's method on CPUs: candidates for the few tiles that promise most."""

from collections.abc import Iterator
from math import prod

from clconv.core.device import Device
from clconv.core.options import round_up
from clconv.core.plan import Candidate
from clconv.families.conv.job import ConvJob
from clconv.families.conv.winograd.accuracy import tiles
from clconv.families.conv.winograd.matrices import Tile, points_of
from clconv.families.conv.winograd.vector.gather import WinogradGather
from clconv.families.conv.winograd.vector.grad_weight import WinogradWeights
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.conv.winograd.vector.tiling import WinogradPass
from clconv.schedules.vector import costs, rates

#: How many tiles get a full search of their blocking.
_SHORTLIST = 4
#: Under dilation the least box is a tile for every remainder; this bounds their points' bytes.
_MOST_BOX_BYTES = 2**28
#: Before a box is chosen, it is taken to hold so many values at each point.
_TYPICAL_BOX_VALUES = 4096
#: Transformed filters grow up to elevenfold. A network's deep layers would take hundreds of MB.
_MOST_KEPT_BYTES = 2**23


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    layer, for_weights = WinogradLayer(job, device), job.kind == "grad_weight"
    params, phases = layer.params, layer.phases
    depth, width = round_up(phases.depth, params.line), round_up(phases.width, params.panel)

    def rough_cycles(tile: Tile) -> float:
        """Products, transforms and a trip through the cache for every point."""
        whole = WinogradPass(layer, tile)
        points = whole.tiling.points * whole.share
        point_bytes = points * params.itemsize
        trip = costs.traffic(2 * point_bytes, _TYPICAL_BOX_VALUES * point_bytes, device)
        image, second, third = (whole.transform_cycles[role] + trip for role in params.roles)
        result, filters = (second, third) if for_weights else (third, second)
        products = points * phases.depth * width / (rates.PRODUCTS_PER_CYCLE * params.lanes)
        return whole.tiles * (products + depth * image + width * result) + depth * width * filters

    def least_box_bytes(tile: Tile) -> int:
        return prod(points_of(tile)) * prod(layer.dilation) * params.line * params.itemsize

    accurate = tiles(layer.taps, job.problem.dtype, 1 if for_weights else phases.depth)
    fitting = [tile for tile in accurate if least_box_bytes(tile) <= _MOST_BOX_BYTES]
    if not fitting and job.algorithm == "winograd":
        raise ValueError(
            f"algorithm 'winograd' cannot serve this problem: with dilation "
            f"{job.problem.window.dilation} each core would need over {_MOST_BOX_BYTES:,} bytes"
        )
    for tile in sorted(fitting, key=rough_cycles)[:_SHORTLIST]:
        if for_weights:
            yield WinogradWeights(layer, tile).candidate()
            continue
        shared = WinogradGather(layer, tile, own_filters=False)
        is_too_large = job.is_frugal and shared.filters.nbytes > _MOST_KEPT_BYTES
        if not is_too_large:
            yield shared.candidate()
        if is_too_large or (not job.keeps_filters and shared.filters.nbytes > device.cache_bytes):
            yield WinogradGather(layer, tile, own_filters=True).candidate()
