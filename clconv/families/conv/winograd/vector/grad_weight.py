"""Winograd's weight gradient on CPUs; see conv/winograd/vector/grad_weight.mako."""

from math import prod
from typing import NamedTuple

from clconv.core.elements import sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Argument, Plan
from clconv.families.conv.weight_parts import SplitSum, WeightSettings
from clconv.families.conv.winograd.matrices import Tile, points_of
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.conv.winograd.vector.tiling import Weights, WinogradPass
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.costs import Estimate, VectorCandidate
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.workers import Multiply, odd_lines, worker_plan

#: The search starts from a box of so many tiles, and a task of so many filters and channels.
_START_TILES, _START_SIDE = 40, 80.0
_START_TASKS_PER_CORE = 2


class PointPitches(NamedTuple):
    """Between the points of x, of y and of the sums."""

    x: int
    y: int
    sums: int


class WinogradWeightArena(NamedTuple):
    """A worker's scratch, which starts with a transform's temporary tile, and its lists."""

    size: int
    #: Where each region starts.
    taps: int
    staged: int
    x_points: int
    y_points: int
    sums: int
    #: The elements from `staged` on that must start as zeros.
    cleared: int
    list_length: int


class WinogradWeights(WinogradPass):
    def __init__(self, layer: WinogradLayer, tile: Tile) -> None:
        super().__init__(layer, tile)
        self.split = SplitSum(self.job, self.gather, self.device, self.phases.depth)

    def candidate(self) -> VectorCandidate:
        # A phase has only some of the points, so more of them fit.
        filters, channels = _START_SIDE, _START_SIDE / self.work.share
        tasks = self.split.ranges(filters, channels) * max(self.tiles / _START_TILES, 1)
        # Many cores share out smaller ranges.
        share = min(tasks / (_START_TASKS_PER_CORE * self.device.compute_units), 1) ** 0.5
        filters, channels = filters * share, channels * share
        space = search.Space(
            WeightSettings,
            box=self.box_ladders(_START_TILES),
            filters=Ladder.cutting(self.gather.width, self.params.panel, start=filters),
            channels=Ladder.cutting(self.phases.depth, self.params.line, start=channels),
            parts=self.split.parts_ladder(filters, channels),
        )
        return search.searching(self.label, space, self.seconds, self.plan, self.fresh_seconds)

    def seconds(self, settings: WeightSettings) -> float:
        return self.split.seconds(settings, self.estimate(settings))

    def fresh_seconds(self, settings: WeightSettings) -> float:
        return WinogradWeights(self.layer, self.tile).seconds(settings)

    def estimate(self, settings: WeightSettings) -> Estimate:
        layer, work, params, phases = self.layer, self.work, self.params, self.phases
        box, filters = settings.box, settings.filters
        channels = min(settings.channels, phases.depth)
        parts, boxes = self.split.counts(settings)
        tiles = self.tiles / prod(map(ceil_div, self.grid, box))
        x_cycles, staged_bytes = self.image_cycles(layer.source, "image", box, tiles, channels)
        y_cycles, _ = self.image_cycles(layer.gradient, "result'", box, tiles, filters)
        point_bytes = work.points * params.itemsize
        image_bytes = point_bytes * self.tiles_in(box) * (channels * work.share + filters)
        sum_bytes = point_bytes * work.share * channels * filters
        footprint = staged_bytes + image_bytes + sum_bytes
        wait = costs.wait(footprint, self.device)
        sweeps = work.points * work.share * filters / params.panel
        box_cycles = x_cycles + y_cycles + sweeps * self.sweep_cycles(channels, tiles)
        box_cycles += (rates.WINOGRAD_POINT_TRIPS * image_bytes + sum_bytes) * wait
        memory = params.itemsize / rates.WINOGRAD_WRITE_BYTES_PER_CYCLE
        write = rates.WINOGRAD_WRITE_CYCLES if layer.is_whole else rates.WINOGRAD_PICK_CYCLES
        weight_cycles = work.cycles["filter'"] + phases.tap_count / phases.count * (write + memory)
        cycles = boxes * box_cycles + channels * filters * weight_cycles + sum_bytes * wait
        return Estimate(self.split.tasks(settings, parts), cycles, int(footprint / work.share))

    def plan(self, settings: WeightSettings) -> Plan:
        gather, itemsize = self.gather, self.params.itemsize
        box, filters, channels = settings.box, settings.filters, settings.channels
        tiles = self.tiles_in(box)
        matrices = Multiply(odd_lines(channels, itemsize), odd_lines(filters, itemsize), filters)
        pitches = PointPitches(
            x=odd_lines(tiles * matrices.a, itemsize),
            y=odd_lines(tiles * matrices.b, itemsize),
            sums=odd_lines(channels * filters, itemsize),
        )
        x_staged = self.staged(self.layer.source, box, channels)
        y_staged = self.staged(self.layer.gradient, box, filters)
        weights = self.weights(self.params, "filter'", pitches.sums)
        arena = self.arena(tiles, max(x_staged.elements(), y_staged.elements()), pitches, weights)
        split, phase_table = self.phases.table(points_of(self.tile))
        own: dict[str, Argument] = {
            "split": split,
            "tiling": self.tiling,
            "x_images": self.images(x_staged, "image", matrices.a, pitches.x),
            "y_images": self.images(y_staged, "result'", matrices.b, pitches.y),
            "weights": weights,
            "matrices": matrices,
            "pitches": pitches,
            "arena": arena,
            "is_strided": int(gather.source_step != (1, 1, 1)),
        }
        products = worker_plan(
            self.label,
            "conv/winograd/vector/grad_weight",
            self.params,
            {**self.split.arguments(settings), **own},
            self.estimate(settings),
            self.device,
            scratch=Operand((arena.size,), sum_type(gather.dtype)),
            lists=2 * arena.list_length,
            tables={
                "phase_table": phase_table,
                "x_slots": self.layer.slots(x_staged),
                "y_slots": y_staged.slots(),
                "read_slots": self.layer.read_slots(),
            },
        )
        return self.split.completed(settings, products)

    def arena(
        self, tiles: int, staged_elements: int, pitches: PointPitches, weights: Weights
    ) -> WinogradWeightArena:
        gather, params, points = self.gather, self.params, self.tiling.points
        arena, taps = self.transform_arena(weights)
        staged = arena.take(staged_elements)
        x_points, y_points, sums = (arena.take(points * pitch) for pitch in pitches)
        is_ragged = self.phases.depth % params.line or gather.width % params.panel
        # Transforms fill whole lines, so a wider panel reads points that none has written.
        clear_end = x_points if params.line == params.panel else sums
        cleared = clear_end - staged if is_ragged else 0
        return WinogradWeightArena(
            arena.size, taps, staged, x_points, y_points, sums, cleared, round_up(tiles, 8)
        )
