"""A stencil as folds of planes, so that all its passes take one trip through memory.

A kernel marches along the launch's first axis. It stages one plane of a tile, makes further planes
from it, and keeps in a ring those that the last fold reads. That fold alone may cross planes::

    image -> staged plane -> along y -> along x -> ring of 17 planes -> along z -> result

Plane 0 is the staged one, and fold n makes plane n + 1. A cell of a plane stands for the window
that starts at its place.
"""

from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.options import Shape
from clconv.families.filter.launches import Part, Taps

#: A run is made of up to this many shorter ones.
_RADIX = 4
#: A fold of a plane costs as much as this many taps, besides its own.
_FOLD_TAPS = 4


class Fold(NamedTuple):
    #: For each tap: the plane that it reads, its place in the window, and its weight.
    planes: NDArray[np.int64]
    places: NDArray[np.int64]
    weights: NDArray[np.float64]
    smooths: bool
    #: Whether the taps are alike and evenly spaced on one axis, and are to be found by a scan.
    scans: bool = False


class Scanning(NamedTuple):
    """When a kernel finds a line by a scan, whose cost does not grow with its length."""

    #: The least count of taps.
    taps: int
    #: Along a row, taps must be so many elements apart.
    spacing: int


class _Tap(NamedTuple):
    plane: int
    place: Shape
    #: The cells that it stands for.
    cells: int


class _Folds:
    def __init__(self, part: Part, scanning: Scanning | None) -> None:
        self.made: list[Fold] = []
        self._ndim, self._inner = len(part.image.axes), part.image.inner
        self._scanning, self._smooths = scanning, part.stencil.passes[0].smooths

    def add(self, taps: Sequence[_Tap], scans: bool = False) -> int:
        """The plane of their mean, or of their least."""
        planes, places, cells = map(np.array, zip(*taps))
        self.made.append(Fold(planes, places, cells / cells.sum(), self._smooths, scans))
        return len(self.made)

    def _on(self, axis: int, at: int) -> Shape:
        return tuple(at * (number == axis) for number in range(self._ndim))

    def line(self, plane: int, axis: int, length: int) -> None:
        if axis == self._ndim - 1:
            self._row({1: plane}, length)
        else:
            taps = [_Tap(plane, self._on(axis, at), 1) for at in range(length)]
            self.add(taps, bool(self._scanning and length >= self._scanning.taps))

    def _row(self, runs: dict[int, int], length: int) -> int:
        """The plane of runs of `length` along a row. `runs` has those made so far, by length."""
        row = self._ndim - 1
        while length not in runs:
            longest = max(known for known in runs if known < length)
            count, scanning = length // longest, self._scanning
            scans = bool(
                scanning and count >= scanning.taps and longest * self._inner >= scanning.spacing
            )
            goal = length
            if scans or count > _RADIX + 1:
                goal = longest * (count if scans else _RADIX)
            taps, at = [], 0
            while at < goal:
                cells = max(known for known in runs if known <= goal - at)
                taps.append(_Tap(runs[cells], self._on(row, at), cells))
                at += cells
            runs[goal] = self.add(taps, scans)
        return runs[length]

    def by_runs(self, footprint: NDArray[np.bool_]) -> None:
        """Each length of run is found once, and each section across the first axis once."""
        sections = {section.tobytes(): _runs(section) for section in footprint if section.any()}
        runs = {1: 0}
        for length in sorted({length for found in sections.values() for _, length in found}):
            self._row(runs, length)
        made = {}
        for key, found in sections.items():
            taps = [_Tap(runs[length], (0, *place), length) for place, length in found]
            made[key] = taps[0] if len(taps) == 1 else _Tap(self.add(taps), self._on(0, 0), 1)
        last = [
            tap._replace(place=(at, *tap.place[1:]))
            for at, section in enumerate(footprint)
            if (tap := made.get(section.tobytes()))
        ]
        self.add(last)

    def plain(self, plane: int, taps: Taps) -> None:
        places = np.argwhere(taps.footprint)
        self.made.append(Fold(np.full(len(places), plane), places, taps.weights, taps.smooths))

    def summed(self, terms: Sequence[Sequence[Taps]], known: dict[Hashable, int]) -> int:
        """The plane of the sum of the terms. Those that end in the same pass share it."""

        def name(passes: Sequence[Taps]) -> Hashable:
            return tuple((one.footprint.tobytes(), one.weights.tobytes()) for one in passes)

        if (key := tuple(map(name, terms))) not in known:
            parts = []
            for last in dict.fromkeys(name(term[-1:]) for term in terms):
                alike = [term for term in terms if name(term[-1:]) == last]
                *earlier, taps = alike[0]
                plane = self.summed([term[:-1] for term in alike], known) if earlier else 0
                places = np.argwhere(taps.footprint)
                weights = taps.weights * (1 if earlier else len(alike))
                parts.append((np.full(len(places), plane), places, weights))
            planes, places, weights = map(np.concatenate, zip(*parts))
            self.made.append(Fold(planes, places, weights, False))
            known[key] = len(self.made)
        return known[key]


def _runs(section: NDArray[np.bool_]) -> list[tuple[Shape, int]]:
    """Where each run along the last axis starts, and its length."""
    found = []
    for outer in np.ndindex(section.shape[:-1]):
        at = 0
        for is_held, cells in groupby(section[outer].tolist()):
            length = len(list(cells))
            found += [((*outer, at), length)] * is_held
            at += length
    return found


def folds_of(part: Part, scanning: Scanning | None = None) -> list[list[Fold]]:
    """The ways to run the part's passes. Only the last fold of each crosses planes."""
    # Passes on the middle axes go first, since they leave fewer rows to the others.
    passes, *others = (
        sorted(part.taps(term), key=lambda one: (len(one.footprint) > 1, one.footprint.shape[-1]))
        for term in range(len(part.stencil.terms))
    )
    folds = _Folds(part, scanning)
    if others:
        folds.summed([passes, *others], {})
        return [folds.made]
    for taps in passes:
        if taps.is_line and part.fold != "rank":
            folds.line(len(folds.made), int(np.argmax(taps.footprint.shape)), taps.footprint.size)
        else:
            folds.plain(len(folds.made), taps)
    ways = [folds.made]
    if part.fold == "least" and len(passes) == 1 and not passes[0].is_line:
        shared = _Folds(part, scanning)
        shared.by_runs(passes[0].footprint)
        if sum(len(one.planes) + _FOLD_TAPS for one in shared.made) < len(passes[0].weights):
            ways.insert(0, shared.made)
    return ways


def halos_of(folds: Sequence[Fold]) -> list[Shape]:
    """For each plane, the cells beyond a tile's own that later folds read on each axis."""
    halos = np.zeros((len(folds) + 1, folds[0].places.shape[1]), np.int64)
    for number, fold in reversed(list(enumerate(folds, 1))):
        np.maximum.at(halos, fold.planes, halos[number] + fold.places)
    return list(map(tuple, halos.tolist()))


class Layout(NamedTuple):
    """The planes in a worker's or a group's memory. The ring comes last."""

    #: Where each starts; for those in the ring, in its first slot.
    starts: list[int]
    ring: int
    slot: int
    end: int

    @classmethod
    def of(cls, folds: Sequence[Fold], sizes: Sequence[int], depth: int) -> "Layout":
        """`sizes` are the planes'. The ring has `depth` slots."""
        kept = set(folds[-1].planes.tolist())
        starts, ring = [0] * len(sizes), sum(n for at, n in enumerate(sizes) if at not in kept)
        end = 0
        for plane in sorted(range(len(sizes)), key=kept.__contains__):
            starts[plane], end = end, end + sizes[plane]
        return cls(starts, ring, end - ring, ring + depth * (end - ring))

    def offsets(
        self, planes: NDArray[np.int64], places: NDArray[np.int64], pitches: Shape
    ) -> NDArray[np.int64]:
        """Of taps. `pitches` are those within a plane."""
        return np.asarray(np.array(self.starts)[planes] + places @ (self.slot, *pitches))
