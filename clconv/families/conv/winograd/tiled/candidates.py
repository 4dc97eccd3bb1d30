"""Winograd for GPUs: transform, one matrix product for each point, transform back.

The tiles of the images go through in chunks, so their scratch stops growing with the image.
The phases of a stride are further channels of "x", and take a product for each block of slots.py.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.epilogue import IDENTITY
from clconv.core.options import round_up
from clconv.core.plan import Candidate, Plan
from clconv.families.conv.correlation import correlation
from clconv.families.conv.direct.tiled import candidates as direct
from clconv.families.conv.direct.tiled import passes
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed
from clconv.families.conv.winograd.matrices import Tile, tile_name
from clconv.families.conv.winograd.split import split_axes
from clconv.families.conv.winograd.tiled import windows
from clconv.families.conv.winograd.tiled.grid import tile_count
from clconv.families.conv.winograd.tiled.guard import Guard
from clconv.families.conv.winograd.tiled.shortlist import longest_run, shortlist
from clconv.families.conv.winograd.tiled.slots import Slots
from clconv.families.conv.winograd.tiled.transform import Transform
from clconv.families.gemm import tiled as gemm
from clconv.families.gemm.job import Product
from clconv.families.gemm.plain import product_candidates
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.atoms import Atom, atoms
from clconv.schedules.tiled.product import TiledProduct, ranked_products

#: Under "auto", no further tile is costed once one takes so many times the best direct plan's time.
_HOPELESS = 2.0
#: How many of the first tile's best atoms the other tiles try.
_KEPT_ATOMS = 3
#: A chunk's rows fill the product's tallest group tiles if they can, and whole vectors always.
_TALLEST_TILE, _VECTOR_ROWS = 128, 4
#: Those of a chunk, besides its products.
_TRANSFORM_LAUNCHES = 2


class WinogradPass:
    """One pass with one tile, which has an entry for each of three axes.

    Its products take the best of `options`, or of all atoms; `atoms` ranks them.
    """

    def __init__(
        self, job: ConvJob, tile: Tile, guard: Guard | None, device: Device,
        options: Sequence[Atom] = (),
    ) -> None:  # fmt: skip
        self._job, self._tile, self._guard, self._device = job, tile, guard, device
        self._gather = gather = correlation(job)
        self._sums_tiles, self._run = job.kind == "grad_weight", longest_run(tile, gather.dtype)
        splits, problem = split_axes(gather), job.problem
        slots, shared = Slots(splits, tile), Slots(splits, tile, is_shared=True)
        self._blocks, self._real = slots.blocks, sum_type(gather.dtype)
        is_strided = max(problem.window.stride) > 1
        of_x = (slots if is_strided else None, problem.group_channels)
        of_y = (shared if is_strided else None, problem.group_filters)
        of_source, of_target = (of_y, of_x) if job.kind == "grad_input" else (of_x, of_y)
        source = windows.source_windows(gather, splits, tile)
        target = windows.target_windows(gather, splits, tile)
        weights = windows.filter_windows(problem, splits, tile)
        axes = [tile[i] for i in windows.active_axes(tile)]
        self._source = Transform("source points", source, axes, "image", device, *of_source)
        if self._sums_tiles:
            result = passes.weight_result(job, weights.view)
            self._target = Transform("target points", target, axes, "result'", device, *of_target)
            self._weights = Transform("filters", weights, axes, "filter'", device, *of_x, result)
        else:
            result = passes.target_result(gather, target.view)
            self._target = Transform(
                "target points", target, axes, "result", device, *of_target, result
            )
            self._weights = Transform("filters", weights, axes, "filter", device, *of_x)
        self._tiles = round_up(problem.batch * tile_count(splits, tile), _VECTOR_ROWS)
        # The partial sums of a chunk must fit too.
        parts = slots.total * gather.groups * gather.depth * gather.width / self._run
        per_tile = max(slots.total * problem.channels, shared.total * problem.filters, 2 * parts)
        room = int(costs.workspace_bytes(device) / (per_tile * self._real.itemsize))
        rows = room - room % _TALLEST_TILE or max(room - room % _VECTOR_ROWS, _VECTOR_ROWS)
        self._chunk = min(self._tiles, rows)
        # The largest block chooses the atom for all, so that they share a build.
        largest, *others = sorted(
            self._products(self._chunk, True),
            key=lambda one: -prod(one.batch) * one.rows * one.columns * one.depth,
        )
        contraction = gemm.contraction(largest, self._run)
        ranked = ranked_products(contraction, options or atoms(self._real), device)
        self.atoms = [one.atom for one in ranked]
        seconds, self._atom = self._multiplied(largest, None).seconds, None
        if ranked and ranked[0].seconds <= seconds:
            seconds, self._atom = ranked[0].seconds, ranked[0].atom
        self._product_seconds = seconds + sum(
            self._multiplied(one, self._atom).seconds for one in others
        )

    @property
    def fits(self) -> bool:
        return all(one.fits for one in (self._source, self._target, self._weights))

    @property
    def seconds(self) -> float:
        chunk, guard = self._chunk, self._guard
        each = self._source.seconds(chunk) + self._product_seconds + self._target.seconds(chunk)
        launches = (_TRANSFORM_LAUNCHES + len(self._blocks)) * (self._tiles % chunk > 0)
        once = launches * rates.LAUNCH_SECONDS + (guard.seconds if guard else 0)
        if not self._job.keeps_filters:
            once += self._weights.seconds(self._job.problem.filters)
            once += guard.packing_seconds if guard else 0
        return each * self._tiles / chunk + once

    def _products(self, rows: int, is_first: bool) -> Iterator[Product]:
        """One for each block."""
        problem, kind = self._job.problem, self._job.kind
        filters = problem.group_filters
        for i, block in enumerate(self._blocks):
            channels, batch = block.phases * problem.group_channels, (block.points, problem.groups)
            source = self._source.matrices(rows, i, transposed=self._sums_tiles)
            target = self._target.matrices(rows, i)
            weights = self._weights.matrices(problem.filters, i, filters, kind != "grad_input")
            if kind == "forward":
                yield Product(rows, filters, channels, batch, source, weights, target)
            elif kind == "grad_input":
                yield Product(rows, channels, filters, batch, source, weights, target)
            else:
                adds = IDENTITY.adding(not is_first)
                yield Product(channels, filters, rows, batch, source, target, weights, adds)

    def _multiplied(self, product: Product, atom: Atom | None) -> Candidate:
        """Without an atom that fits, by the plain kernel."""
        if atom:
            tiled = TiledProduct(gemm.contraction(product, self._run), atom, self._device)
            if tiled.fits:
                return Candidate(atom.name, tiled.seconds, partial(tiled.plan, atom.name))
        return next(product_candidates(product, self._device))

    def plan(self, label: str) -> Plan:
        builder, filters = PlanBuilder(label, self._device), self._job.problem.filters
        for transform, rows in (
            (self._weights, filters), (self._source, self._chunk), (self._target, self._chunk),
        ):  # fmt: skip
            builder.scratch(transform.name, transform.scratch(rows))
        weights = self._weights.plan(0, filters)
        if not self._sums_tiles:
            builder.prepare(weights)
        products: dict[tuple[int, bool], list[Plan]] = {}
        for first in range(0, self._tiles, self._chunk):
            rows = min(self._chunk, self._tiles - first)
            if (key := (rows, first == 0 or not self._sums_tiles)) not in products:
                found = self._products(*key)
                products[key] = [self._multiplied(one, self._atom).plan() for one in found]
            source, target = self._source.plan(first, rows), self._target.plan(first, rows)
            steps = [target, *products[key]] if self._sums_tiles else [*products[key], target]
            for step in (source, *steps):
                builder.call(step)
        if self._sums_tiles:
            builder.call(weights)
        if self._guard:
            builder.call(self._guard.plan(label, self._tile))
        return completed(self._job, self._gather, builder.build(), self._device)


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    gather = correlation(job)
    guard = None if job.kind == "grad_weight" else Guard(gather, device)
    rivals = direct.last_listed(job, device) if job.algorithm == "auto" else ()
    rival = min(rivals, key=lambda one: one.seconds, default=None)
    handicap = rates.WINOGRAD_HANDICAP if rival and rival.label.startswith("direct/tensor") else 1
    options: Sequence[Atom] = ()
    for rank, tile in enumerate(shortlist(job, split_axes(gather), device)):
        whole = WinogradPass(job, tile, guard, device, options)
        if not whole.fits:
            continue
        label = f"winograd/tiled {tile_name(tile[-job.problem.window.rank :])}"
        seconds, options = whole.seconds, options or whole.atoms[:_KEPT_ATOMS]
        penalty = costs.build_penalty(job.problem.flops) * (1 + rank)
        yield Candidate(label, handicap * seconds + penalty, partial(whole.plan, label))
        if rival and seconds > _HOPELESS * rival.seconds:
            return


def named(job: ConvJob, device: Device, label: str) -> Candidate | None:
    """For a tuning file, whose winner may be a tile that "auto" does not cost."""
    every = candidates(replace(job, algorithm="winograd"), device)
    return next((one for one in every if one.label == label), None)
