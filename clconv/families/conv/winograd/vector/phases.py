"""The phases of a strided pass as the CPU kernels read them; see ../split.py for the idea.

Channels or filters are numbered phase after phase, so that narrow phases share a vector. Products
are left out for whole lines of channels, or whole panels of filters, whose phases are all short.
Nothing here depends on the image.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.layout import dense_pitches
from clconv.core.options import Shape, ceil_div
from clconv.schedules.vector.staging import outer_sum
from clconv.schedules.vector.workers import INDEX


class Interval(NamedTuple):
    first: int
    end: int


class TapPlace(NamedTuple):
    """Where a tap lies in the window of the longest phase, and in a filter of w."""

    in_window: int
    in_w: int


class Span(NamedTuple):
    """Split channels and filters whose product at some point is needed."""

    channel: int
    end_channel: int
    filter: int
    end_filter: int


class Split(NamedTuple):
    #: The split channels and filters of a group.
    depth: int
    width: int
    #: Where the parts of the table start. An `Interval` of `TapPlace`s for each phase, and those.
    phase_taps: int
    taps: int
    #: An `Interval` of `Span`s for each point, and those.
    point_spans: int
    spans: int
    #: For each line of channels and of filters, a bit for each axis on which it is short.
    short_channels: int
    short_filters: int


@dataclass(frozen=True, eq=False)
class Phases:
    #: On each axis: the longest window, the stored taps of each phase, and their pitch in w.
    window: Shape
    axis_taps: tuple[tuple[range, ...], ...]
    tap_pitch: Shape
    #: The channels and filters of one phase, and whether it is the filters that are split.
    channels: int
    filters: int
    splits_filters: bool
    line: int
    panel: int

    @cached_property
    def count(self) -> int:
        return prod(map(len, self.axis_taps))

    @cached_property
    def tap_count(self) -> int:
        return prod(sum(map(len, phases)) for phases in self.axis_taps)

    @cached_property
    def summed(self) -> int:
        """The phases that add up to one result."""
        return 1 if self.splits_filters else self.count

    @cached_property
    def depth(self) -> int:
        return self.channels * self.summed

    @cached_property
    def width(self) -> int:
        return self.filters * (self.count if self.splits_filters else 1)

    @cached_property
    def shortest(self) -> Shape:
        return tuple(min(map(len, phases)) for phases in self.axis_taps)

    @cached_property
    def tap_places(self) -> list[list[TapPlace]]:
        """For each phase."""
        in_window = dense_pitches(self.window)

        def offsets(axes: tuple[range, ...], pitches: Shape) -> list[int]:
            return outer_sum(np.multiply(*pair) for pair in zip(axes, pitches)).tolist()  # type: ignore[no-any-return]

        return [
            list(
                map(
                    TapPlace,
                    offsets(tuple(range(len(taps)) for taps in phase), in_window),
                    offsets(phase, self.tap_pitch),
                )
            )
            for phase in product(*self.axis_taps)
        ]

    @cached_property
    def _unit(self) -> int:
        return self.panel if self.splits_filters else self.line

    @cached_property
    def _short_axes(self) -> list[int]:
        """Of each line of channels, or each panel of filters, on the side that is split."""
        of_phases = [
            sum((len(taps) < self.window[axis]) << axis for axis, taps in enumerate(phase))
            for phase in product(*self.axis_taps)
        ]
        each, found = self.filters if self.splits_filters else self.channels, []
        for first in range(0, each * self.count, self._unit):
            axes = 7
            for own in of_phases[first // each : ceil_div(first + self._unit, each)]:
                axes &= own
            found.append(axes)
        return found

    @cached_property
    def _short_shares(self) -> list[tuple[int, float]]:
        every = self._short_axes
        return [(axes, every.count(axes) / len(every)) for axes in sorted(set(every))]

    def needed_points(self, points: Shape) -> float:
        """Of a tile with so many, in the mean over the side that is split."""
        return sum(
            share * (points[0] - (axes & 1)) * (points[1] - (axes >> 1 & 1))
            * (points[2] - (axes >> 2))
            for axes, share in self._short_shares
        )  # fmt: skip

    def _spans(self, last_axes: int) -> list[Span]:
        """Of a point that is the last on those axes."""
        runs: list[list[int]] = []
        for number, axes in enumerate(self._short_axes):
            if axes & last_axes:
                continue
            if not runs or runs[-1][1] < number * self._unit:
                runs.append([number * self._unit, 0])
            runs[-1][1] = (number + 1) * self._unit
        if self.splits_filters:
            return [Span(0, self.depth, first, end) for first, end in runs]
        return [Span(first, end, 0, self.width) for first, end in runs]

    def _by_line(self, count: int, is_split: bool) -> NDArray[np.int64]:
        if is_split:
            return np.repeat(self._short_axes, self._unit // self.line)
        return np.zeros(ceil_div(count, self.panel) * self.panel // self.line, INDEX)

    def table(self, points: Shape) -> tuple[Split, NDArray[np.int64]]:
        return _table(self, points)


#: Equal phases are one object, which works out what it knows once.
shared_phases = lru_cache(maxsize=256)(Phases)


def _intervals(lists: list[list[Span]] | list[list[TapPlace]]) -> NDArray[np.int64]:
    ends = np.cumsum([0, *map(len, lists)])
    return np.stack([ends[:-1], ends[1:]], axis=1)


@lru_cache(maxsize=256)
def _table(phases: Phases, points: Shape) -> tuple[Split, NDArray[np.int64]]:
    spans = [phases._spans(last_axes) for last_axes in range(8)]
    last_axes = outer_sum([0] * (n - 1) + [1 << axis] for axis, n in enumerate(points))
    parts = [
        _intervals(phases.tap_places),
        [place for places in phases.tap_places for place in places],
        _intervals(spans)[last_axes],
        [span for own in spans for span in own],
        phases._by_line(phases.depth, not phases.splits_filters),
        phases._by_line(phases.width, phases.splits_filters),
    ]
    arrays = [np.asarray(part, INDEX).ravel() for part in parts]
    starts = np.cumsum([0, *map(len, arrays[:-1])]).tolist()
    return Split(phases.depth, phases.width, *starts), np.concatenate(arrays)
