"""What the Winograd passes share on CPUs: boxes of tiles, and their images in scratch."""

from math import prod
from typing import NamedTuple

from clconv.core.correlation import Correlation
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape, ceil_div, round_up
from clconv.families.conv.winograd.matrices import Tile, points_of, tile_name
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.conv.winograd.vector.transforms import Transform, WinogradParams
from clconv.schedules.vector import costs, rates, search
from clconv.schedules.vector.search import Ladder
from clconv.schedules.vector.staging import StagedBox, Staging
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


class WinogradPass:
    """A layer with one choice of tile. It keeps the rates that it first saw, so other rates need a
    new instance."""

    def __init__(self, layer: WinogradLayer, tile: Tile) -> None:
        self.layer, self.tile, self.params = layer, tile, layer.params
        self.job, self.gather, self.device = layer.job, layer.gather, layer.device
        self.grid, self.phases = layer.grid, layer.phases
        outputs, points = tuple(axis.outputs for axis in tile), points_of(tile)
        self.tiling = TileShape(outputs, layer.dilation, prod(points))
        #: The least box: under dilation, tiles interleave.
        self.units = (1, *(m * e for m, e in zip(outputs, layer.dilation)))
        #: The share of the points that is left once short phases skip theirs: of the filters, and
        #: of whichever side is split.
        self.share = share = layer.phases.needed_points(points) / prod(points)
        self.image_share, self.result_share = (
            (1, share) if self.phases.splits_filters else (share, 1)
        )
        shares = {"image": self.image_share, "result": self.result_share, "result'": 1}
        #: By role, for one channel of one tile.
        self.transform_cycles = {
            role: shares.get(role, share) * layer.params.cycles(tile, role) / layer.params.line
            for role in layer.params.roles
        }
        # Boxes at the edge skip the tiles that lie outside.
        self.tiles = prod(
            length // unit * e + min(e, length % unit)
            for length, unit, e in zip(self.grid, self.units, (1, *layer.dilation))
        )

    @property
    def label(self) -> str:
        return f"winograd/vector {tile_name(self.tile)}"

    def box_ladders(self, start_tiles: int) -> list[Ladder]:
        """Boxes of whole tiles, from one of about `start_tiles` in long rows."""
        outputs = (1, *self.tiling.outputs)
        *outer, in_row = map(ceil_div, self.grid, outputs)
        row = min(in_row, start_tiles)
        _, *rest = search.start_box((1, *outer), start_tiles / row)
        start = [count * size for count, size in zip((*rest, row), outputs)]
        return search.box_ladders(self.grid, self.units, start)

    def tiles_in(self, box: Shape) -> int:
        return prod(box) // prod(self.tiling.outputs)

    def mean_tiles(self, box: Shape) -> float:
        return self.tiles / prod(map(ceil_div, self.grid, box))

    def sweep_cycles(self, rows: float, depth: float) -> float:
        """For one panel."""
        params = self.params
        whole, rest = divmod(round_up(round(rows), 2), params.rows)
        steps = whole * costs.step(params.rows, params.columns)
        steps += costs.step(rest, params.columns) if rest else 0
        starts = rates.WINOGRAD_TILE_CYCLES * (whole + bool(rest))
        return steps * depth + starts + rates.WINOGRAD_PANEL_CYCLES

    def staged(self, gather: Correlation, box: Shape, channels: int) -> StagedBox:
        """As many lines of channels at once as leave half of the cache free."""
        params = self.params
        cells = prod(StagedBox(gather, box, 1, False, params).lengths)
        lines = max(1, self.device.cache_bytes // 2 // (cells * params.line * params.itemsize))
        chunks = ceil_div(channels, lines * params.line)
        return StagedBox(
            gather, box, round_up(ceil_div(channels, chunks), params.line), False, params
        )

    def image_cycles(
        self, gather: Correlation, role: str, box: Shape, channels: int
    ) -> tuple[float, int]:
        """The cycles from an operand's box to its points, and the bytes staged at once."""
        staged = self.staged(gather, box, channels)
        cycles, nbytes = staged.cost()
        # Written once and read once.
        cycles += costs.traffic(2 * nbytes, nbytes, self.device)
        transforms = self.mean_tiles(box) * round_up(channels, self.params.line)
        staging = cycles * channels / staged.channels
        return staging + transforms * self.transform_cycles[role], nbytes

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
        staging = staged.staging()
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
