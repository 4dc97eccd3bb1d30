"""Winograd's forward pass and input gradient on CPUs; see conv/winograd/vector/gather.mako."""

from math import prod
from typing import NamedTuple

from clconv.core.builder import PlanBuilder
from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape, ceil_div, round_up
from clconv.core.plan import Argument, Plan, Pointer
from clconv.families.conv.steps import bias_pointer, completed, filters_of, moments_argument
from clconv.families.conv.winograd.matrices import Tile, points_of
from clconv.families.conv.winograd.vector.filters import WinogradFilters, block_weights, point_pitch
from clconv.families.conv.winograd.vector.guard import GuardedBox
from clconv.families.conv.winograd.vector.landing import joined_phases, landings
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.conv.winograd.vector.tiling import Weights, WinogradPass, label_of
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.costs import Estimate, VectorCandidate
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.staging import run_bytes, unit_axis
from clconv.schedules.vector.workers import Boxes, Multiply, joined_row, odd_lines, worker_plan

#: The tiles in a box and the filters in a block that the search starts from.
_START_TILES, _START_BLOCK = 20, 32
#: A box is no smaller, even if the cores must then share out its filters.
_LEAST_START_TILES = 12
#: A task that transforms its own filters needs more tiles to repay that, and short runs.
_OWN_START_TILES, _OWN_START_BLOCK, _OWN_START_RUN = 100, 64, 64


class WinogradSettings(NamedTuple):
    box: Shape
    #: The filters that are multiplied at once, and those of a task.
    block: int
    filters: int
    #: The channels that are multiplied at once; whole lines, so they may exceed the group's.
    run: int


class WinogradBlocking(NamedTuple):
    #: Filters in a block, all the blocks, a task's blocks, and how many such ranges there are.
    block: int
    blocks: int
    range_blocks: int
    ranges: int
    #: Channels multiplied at once, how many such runs there are, and those whose images are held.
    run: int
    runs: int
    held: int
    #: Whether each task transforms the filters that it uses.
    own_filters: int


class WinogradPitches(NamedTuple):
    #: Between the points of the images, the filters and the products.
    image: int
    filter: int
    product: int
    #: Between runs of transformed filters.
    run: int
    #: Of the box of results.
    result: Shape


class WinogradArena(NamedTuple):
    """A worker's scratch, which starts with a transform's temporary tile, and its lists."""

    size: int
    #: Where each region starts.
    taps: int
    staged: int
    images: int
    products: int
    filters: int
    scales: int
    spare_scales: int
    restaged: int
    #: The elements from `staged` on that must start as zeros.
    cleared: int
    list_length: int


class WinogradGather(WinogradPass):
    def __init__(self, layer: WinogradLayer, tile: Tile, own_filters: bool) -> None:
        super().__init__(layer, tile)
        #: Whether each task transforms the filters that it uses, in its cache.
        self.own_filters = own_filters
        self.filters = WinogradFilters(self)
        self.label = label_of(tile, own_filters)
        self._filter_seconds: dict[tuple[int, int], float] = {}

    def candidate(self) -> VectorCandidate:
        phases, params, cores = self.phases, self.params, self.device.compute_units
        all_tiles = self.tiles * self.gather.groups
        tiles = min(_START_TILES, max(all_tiles / cores, _LEAST_START_TILES))
        tiles = _OWN_START_TILES if self.own_filters else tiles
        # Under dilation a box has a tile for every remainder.
        tiles = min(max(tiles, prod(self.layer.dilation)), self.tiles)
        filters = phases.width * min(all_tiles / tiles / cores, 1)
        if self.own_filters:
            run, block = _OWN_START_RUN, min(filters, _OWN_START_BLOCK)
            filters = block
        else:
            run, block = phases.depth, min(filters, _START_BLOCK)
        space = search.Space(
            WinogradSettings,
            box=self.box_ladders(tiles),
            block=Ladder.cutting(phases.width, params.panel, block),
            filters=Ladder.cutting(phases.width, params.panel, filters),
            run=Ladder.cutting(phases.depth, params.line, run),
        )
        return search.searching(self.label, space, self.seconds, self.plan, self.fresh_seconds)

    def seconds(self, settings: WinogradSettings) -> float:
        seconds = self.estimate(settings).seconds(self.device)
        if self.own_filters or self.job.keeps_filters:
            return seconds
        cut = (settings.block, min(settings.run, self.phases.depth))
        if cut not in self._filter_seconds:
            self._filter_seconds[cut] = self.filters.estimate(*cut).seconds(self.device)
        return seconds + self._filter_seconds[cut]

    def fresh_seconds(self, settings: WinogradSettings) -> float:
        return WinogradGather(self.layer, self.tile, self.own_filters).seconds(settings)

    def estimate(self, settings: WinogradSettings) -> Estimate:
        work, device, depth = self.work, self.device, self.phases.depth
        box, block, filters, run = settings
        blocks, runs = ceil_div(filters, block), ceil_div(depth, run)
        boxes = prod(map(ceil_div, self.grid, box))
        tiles, held = self.tiles / boxes, depth if blocks > 1 or runs == 1 else run
        image_cycles, staged_bytes = self.image_cycles(self.layer.source, "image", box, tiles, held)
        image_cycles += rates.WINOGRAD_GUARD_CYCLES_PER_BYTE * staged_bytes

        point_bytes = work.points * self.params.itemsize
        box_bytes = point_bytes * self.tiles_in(box)
        image_bytes = box_bytes * work.image_share * depth
        product_bytes = box_bytes * work.result_share * block
        result_bytes = prod(box) * block * self.params.itemsize
        filter_bytes = point_bytes * work.share * depth * block
        # Here and below, what is both written and read counts twice.
        passing = product_bytes + (2 * filter_bytes + image_bytes) / runs
        footprint = (image_bytes + filter_bytes) * held / depth + product_bytes + staged_bytes
        passing_wait, image_wait = costs.wait(passing, device), costs.wait(footprint, device)
        rereads = min(runs, rates.WINOGRAD_MOST_REREADS) if blocks > 1 else 1

        sweeps = work.points * work.share * runs * block / self.params.panel
        block_cycles = (
            sweeps * self.sweep_cycles(tiles, depth / runs)
            + tiles * block * work.cycles["result"]
            + self.landing_cycles(box, block)
            + rereads * image_bytes * image_wait
            + 2 * (runs * product_bytes + result_bytes) * passing_wait
        )
        if self.own_filters:
            block_cycles += block * depth * self.filters.cycles + 2 * filter_bytes * passing_wait
        else:
            wait = costs.wait(footprint + self.filters.nbytes * work.share, device)
            block_cycles += filter_bytes * rates.WINOGRAD_FILTER_WAIT_SHARE * wait
        cycles = image_cycles * depth / held + image_bytes * image_wait + blocks * block_cycles
        tasks = self.gather.groups * ceil_div(self.phases.width, blocks * block) * boxes
        scratch_bytes = (
            box_bytes * (held + block) + self.own_filters * point_bytes * min(run, depth) * block
        )
        return Estimate(tasks, cycles, int(scratch_bytes + max(staged_bytes, result_bytes)))

    def landing_cycles(self, box: Shape, block: int) -> float:
        """From a block's box of results to the target."""
        gather, itemsize, each = self.gather, self.params.itemsize, min(block, self.gather.width)
        if gather.target_step == (1, 1, 1):
            joined, step, row = 1, 1, joined_row(box, self.grid)
        else:
            joined = joined_phases(self.layer, block)
            step, row = gather.target_step[2] // joined, joined * box[3]
        copy = costs.copy(row, each, self.params.lanes, "channels", unit_axis(gather.target, step))
        written = run_bytes(gather.target, (box[1], box[2], box[3] * joined), each, itemsize)
        results = prod(box) * block
        return results / (row * each) * copy + costs.first_touch(results * itemsize * step, written)

    def plan(self, settings: WinogradSettings) -> Plan:
        builder = PlanBuilder(self.label, self.device)
        if not self.own_filters:
            cut = (settings.block, min(settings.run, self.phases.depth))
            builder.scratch("transformed", self.filters.operand(*cut))
            builder.prepare(self.filters.plan(*cut))
        builder.call(self.products(settings))
        parts = prod(Boxes.of(self.grid, settings.box).counts[1:]) * len(self.gather.phases)
        return completed(self.job, self.gather, builder.build(), self.device, parts)

    def products(self, settings: WinogradSettings) -> Plan:
        gather, params, real = self.gather, self.params, sum_type(self.gather.dtype)
        blocking = self.blocking(settings)
        block, run, held = blocking.block, blocking.run, blocking.held
        staged = self.staged(self.layer.source, settings.box, held)
        # The product takes rows in pairs.
        tiles = round_up(self.tiles_in(settings.box), 2)
        matrices = Multiply(a=round_up(held, params.line), b=run * params.panel, c=block)
        pitches = WinogradPitches(
            image=odd_lines(tiles * matrices.a, params.itemsize),
            filter=point_pitch(self, block, run),
            product=odd_lines(tiles * matrices.c, params.itemsize),
            run=self.filters.blocking(block, run).run_pitch,
            result=tuple(block * cells for cells in dense_pitches(settings.box)),
        )
        weights = block_weights(self, block, run, params)
        guarded = GuardedBox(self, staged)
        arena, guard = self.arena(settings, tiles, guarded, pitches, weights), guarded.guard()
        points, cells = self.point_pitches(pitches.product), self.cell_pitches(pitches.result)
        split, phase_table = self.phases.table(points_of(self.tile))
        landing, phase_cells = landings(self.layer, block, pitches.result)
        arguments: dict[str, Argument] = {
            "source": Pointer(gather.source_name, gather.dtype),
            "w": Pointer("w", gather.dtype),
            "transformed": Pointer("w" if self.own_filters else "transformed", real),
            "bias": bias_pointer(gather),
            "target": Pointer(gather.target_name, gather.target_dtype, writes=True),
            "from": gather.source,
            "to": gather.target,
            "filters": filters_of(gather),
            "split": split,
            "landing": landing,
            "finish": gather.epilogue.finish,
            "boxes": Boxes.of(self.grid, settings.box),
            "tiling": self.tiling,
            "source_images": self.images(staged, "image", matrices.a, pitches.image),
            "weights": weights,
            "result_transform": params.transform(self.tile, "result", points, cells),
            "matrices": matrices,
            "pitches": pitches,
            "blocking": blocking,
            "arena": arena,
            "guard": guard,
            **gather.epilogue.compiled_in(gather.dtype),
            **moments_argument(self.job, gather),
        }
        return worker_plan(
            self.label,
            "conv/winograd/vector/gather",
            params,
            arguments,
            self.estimate(settings),
            self.device,
            scratch=Operand((arena.size,), real),
            lists=3 * (arena.list_length + guard.list_length),
            tables={
                "slots": self.layer.slots(staged),
                "phase_table": phase_table,
                "landings": phase_cells,
                **guarded.tables(pitches.result, weights.chunk),
            },
        )

    def blocking(self, settings: WinogradSettings) -> WinogradBlocking:
        depth, blocks = self.phases.depth, ceil_div(self.phases.width, settings.block)
        range_blocks = ceil_div(settings.filters, settings.block)
        return WinogradBlocking(
            block=settings.block,
            blocks=blocks,
            range_blocks=range_blocks,
            ranges=ceil_div(blocks, range_blocks),
            run=min(settings.run, depth),
            runs=ceil_div(depth, settings.run),
            held=depth if range_blocks > 1 else min(settings.run, depth),
            own_filters=self.own_filters,
        )

    def arena(
        self, settings: WinogradSettings, tiles: int, guarded: GuardedBox,
        pitches: WinogradPitches, weights: Weights,
    ) -> WinogradArena:  # fmt: skip
        points, (arena, taps) = self.tiling.points, self.transform_arena(weights)
        staged = guarded.staged.elements()
        return WinogradArena(
            taps=taps,
            # The box of results takes the place of the staged one.
            staged=arena.take(max(staged, prod(settings.box) * settings.block)),
            images=arena.take(points * pitches.image),
            products=arena.take(points * pitches.product),
            filters=arena.take(points * pitches.filter if self.own_filters else 0),
            scales=arena.take(guarded.scales),
            spare_scales=arena.take(guarded.scales),
            restaged=arena.take(staged),
            size=arena.size,
            cleared=staged if self.phases.depth % self.params.line else 0,
            list_length=round_up(tiles, 8),
        )
