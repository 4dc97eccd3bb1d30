"""What the Winograd passes share on CPUs: boxes of tiles, and their images in scratch."""

from functools import lru_cache
from math import prod
from operator import mul
from typing import NamedTuple

from clconv.core.layout import dense_pitches
from clconv.core.options import Shape, ceil_div, round_up
from clconv.families.conv.winograd.matrices import Tile, points_of, tile_name
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.conv.winograd.vector.phases import Phases
from clconv.families.conv.winograd.vector.transforms import Transform, WinogradParams
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.staging import StagedBox, Stager, Staging
from clconv.schedules.vector.workers import Arena


class TileShape(NamedTuple):
    outputs: Shape
    dilation: Shape
    points: int


class Images(NamedTuple):
    """How a box of an operand becomes points[point][tile][channel]."""

    staging: Staging
    transform: Transform
    #: The channels of a phase, and the split channels that are staged at once.
    channels: int
    chunk: int
    tile_pitch: int
    #: The staged cells of one image, and the length of a phase's table of slots.
    image_cells: int
    phase_slots: int


class Weights(NamedTuple):
    """How `chunk` channels of a panel of filters pass between w and their points."""

    transform: Transform
    chunk: int
    taps: int
    tap_pitch: int
    first_tap: int
    panel_pitch: int
    #: Whether the taps are all of w's, and so are copied in its order.
    as_stored: int


class TileWork(NamedTuple):
    """What a tile takes, whatever the image."""

    outputs: Shape
    points: int
    #: The share of the points that is left once short phases skip theirs: of the filters, of the
    #: image and of the result.
    share: float
    image_share: float
    result_share: float
    #: Of the transforms, by role, for one channel of one tile.
    cycles: dict[str, float]


@costs.rated_cache
def tile_work(params: WinogradParams, phases: Phases, tile: Tile) -> TileWork:
    points = points_of(tile)
    share = phases.needed_points(points) / prod(points)
    image, result = (1, share) if phases.splits_filters else (share, 1)
    shares = {"image": image, "result": result, "result'": 1}
    cycles = {
        role: shares.get(role, share) * params.cycles(tile, role) / params.line
        for role in params.roles
    }
    return TileWork(
        tuple(axis.outputs for axis in tile), prod(points), share, image, result, cycles
    )


@lru_cache(maxsize=1024)
def label_of(tile: Tile, own_filters: bool = False) -> str:
    return f"winograd/vector {tile_name(tile)}" + " own filters" * own_filters


class WinogradPass:
    """A layer with one choice of tile. It keeps the rates that it first saw, so other rates need a
    new instance."""

    def __init__(self, layer: WinogradLayer, tile: Tile) -> None:
        self.layer, self.tile, self.params = layer, tile, layer.params
        self.job, self.gather, self.device = layer.job, layer.gather, layer.device
        self.grid, self.phases = layer.grid, layer.phases
        self.work = work = tile_work(layer.params, layer.phases, tile)
        self.tiling = TileShape(work.outputs, layer.dilation, work.points)
        self.tiles = layer.tile_count(work.outputs)
        self.label = label_of(tile)

    def box_ladders(self, start_tiles: float) -> list[Ladder]:
        """Boxes of whole tiles, from one of about `start_tiles` in long rows."""
        # Under dilation, tiles interleave.
        units = (1, *map(mul, self.tiling.outputs, self.tiling.dilation))
        start_units = max(start_tiles / prod(self.tiling.dilation), 1)
        *outer, in_row = map(ceil_div, self.grid, units)
        row = min(in_row, start_units)
        _, *rest = search.start_box((1, *outer), start_units / row)
        start = [count * size for count, size in zip((*rest, row), units)]
        return search.box_ladders(self.grid, units, start)

    def tiles_in(self, box: Shape) -> int:
        return prod(box) // prod(self.tiling.outputs)

    def sweep_cycles(self, rows: float, depth: float) -> float:
        """For one panel."""
        params = self.params
        whole, rest = divmod(round_up(round(rows), 2), params.rows)
        steps = whole * costs.step(params.rows, params.columns)
        steps += costs.step(rest, params.columns) if rest else 0
        starts = rates.WINOGRAD_TILE_CYCLES * (whole + bool(rest))
        return steps * depth + starts + rates.WINOGRAD_PANEL_CYCLES

    def staged_channels(self, stager: Stager, box: Shape, channels: int) -> int:
        """As many lines of channels at once as leave half of the cache free."""
        line, (planes, rows, cells) = self.params.line, stager.axes(box)
        line_bytes = (
            box[0] * planes.length * rows.length * cells.length * line * self.params.itemsize
        )
        chunks = ceil_div(channels, (self.device.cache_bytes // 2 // line_bytes or 1) * line)
        return ceil_div(channels, chunks * line) * line

    def staged(self, stager: Stager, box: Shape, channels: int) -> StagedBox:
        return StagedBox(stager, box, self.staged_channels(stager, box, channels))

    def image_cycles(
        self, stager: Stager, role: str, box: Shape, tiles: float, channels: int
    ) -> tuple[float, int]:
        """The cycles from a box of `tiles` to its points, and the bytes staged at once."""
        at_once = self.staged_channels(stager, box, channels)
        cycles, nbytes = stager.cost(box, at_once)
        # Written once and read once.
        cycles += 2 * nbytes * costs.wait(nbytes, self.device)
        transforms = tiles * round_up(channels, self.params.line) * self.work.cycles[role]
        return cycles * channels / at_once + transforms, nbytes

    def transform_arena(self, weights: Weights) -> tuple[Arena, int]:
        """Scratch that starts with a transform's temporary tile, and where the taps follow it."""
        arena = Arena()
        arena.take(self.tiling.points * self.params.line)
        return arena, arena.take(weights.chunk * weights.taps * self.params.panel)

    def point_pitches(self, pitch: int) -> Shape:
        return tuple(pitch * points for points in dense_pitches(points_of(self.tile)))

    def cell_pitches(self, pitch: Shape) -> Shape:
        """Between the cells of one tile, in a box with `pitch`."""
        return tuple(e * cells for e, cells in zip(self.tiling.dilation, pitch[1:]))

    def images(self, staged: StagedBox, role: str, tile_pitch: int, point_pitch: int) -> Images:
        staging = staged.staging
        source, target = self.cell_pitches(staging.pitch), self.point_pitches(point_pitch)
        transform = self.params.transform(self.tile, role, source, target)
        cells, slots = prod(staged.lengths[1:]), staging.planes + staging.rows + 2 * staging.runs
        return Images(
            staging, transform, staged.gather.depth, staged.channels, tile_pitch, cells, slots
        )

    def weights(
        self, params: WinogradParams, role: str, point_pitch: int, panel_pitch: int = 0
    ) -> Weights:
        """Where taps keep the order of w, a flip is a walk backwards through them."""
        layer, dense = self.layer, dense_pitches(self.layer.taps)
        walks = [
            axis.phases[0].taps if layer.is_whole else range(taps)
            for axis, taps in zip(layer.axes, layer.taps)
        ]
        taps = tuple(walk.step * pitch * self.params.panel for walk, pitch in zip(walks, dense))
        points = self.point_pitches(point_pitch)
        pitches = (taps, points) if role == "filter" else (points, taps)
        return Weights(
            transform=params.transform(self.tile, role, *pitches),
            chunk=min(self.phases.depth, self.params.lanes),
            taps=prod(layer.taps),
            tap_pitch=self.gather.tap_pitch[2],
            first_tap=sum(walk[0] * pitch for walk, pitch in zip(walks, dense)),
            panel_pitch=panel_pitch,
            as_stored=layer.is_whole,
        )
