"""The local search that picks a kernel's settings, such as its box, by the cost model."""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import permutations
from typing import Generic, NamedTuple, TypeVar

from clconv.core.options import Shape, ceil_div
from clconv.core.plan import Plan
from clconv.schedules.vector.costs import VectorCandidate

S = TypeVar("S")
#: The rungs by which one setting moves: the short moves first. 99 reaches the top of any ladder.
_MOVES = ((1, -1), (2, -2, 99))
#: A move must bring the cost below this share of what it was.
_GAIN = 0.998
#: A search tries no new direction after so many prices. A new shape waits for each.
_MOST_PRICES = 20


class Ladder(NamedTuple):
    """The values that one number may take, ascending, and about where the search starts."""

    rungs: Shape
    start: float

    @classmethod
    def cutting(cls, length: int, unit: int, start: float) -> "Ladder":
        """Multiples of `unit` that cut `length` into nearly equal pieces."""
        return cls(_piece_lengths(length, unit), start)

    def nearest_rung(self) -> int:
        rungs, start = self
        above = min(bisect(rungs, start), len(rungs) - 1)
        return above - (above > 0 and start * start <= rungs[above - 1] * rungs[above])


@lru_cache(maxsize=1024)
def _piece_lengths(length: int, unit: int) -> Shape:
    units = ceil_div(length, unit)
    rungs, count = set(), 1
    while count <= units:
        rungs |= {ceil_div(units, count), ceil_div(units, ceil_div(units, count))}
        count = count + 1 if count < 4 else count * 4 // 3 if count % 3 == 0 else count * 3 // 2
    return tuple(unit * rung for rung in sorted(rungs))


def box_ladders(grid: Shape, units: Shape, start: Sequence[float]) -> list[Ladder]:
    return list(map(Ladder.cutting, grid, units, start))


def start_box(grid: Shape, cells: float) -> list[float]:
    """A first guess at a box of about so many cells: long rows, then a square section."""
    all_images, all_planes, all_rows, row_length = grid
    row = min(row_length, cells if all_rows == 1 else max(cells / 4, 1))
    planes = min(all_planes, (cells / row) ** 0.5)
    rows = min(all_rows, cells / row / planes)
    return [min(all_images, cells / row / planes / rows), planes, rows, row]


class Space(Generic[S]):
    """The settings that may be tried. Each keyword names a field of `settings`, in their order.

    A list of ladders makes a tuple, such as a box.
    """

    def __init__(self, settings: Callable[..., S], **ladders: Ladder | list[Ladder]) -> None:
        self._settings = settings
        self._ladders: list[Ladder] = []
        self._places: list[int | slice] = []
        for given in ladders.values():
            first = len(self._ladders)
            self._ladders += given if isinstance(given, list) else [given]
            self._places.append(
                slice(first, len(self._ladders)) if isinstance(given, list) else first
            )

    def _named(self, values: Shape) -> S:
        return self._settings(*[values[place] for place in self._places])

    def start(self) -> S:
        return self._named(tuple([one.rungs[one.nearest_rung()] for one in self._ladders]))

    def cheapest(self, cost: Callable[[S], float]) -> S:
        """The settings at a local minimum of `cost`, or as near one as a short search comes."""
        return self._named(descend(lambda values: cost(self._named(values)), self._ladders))


class Once(Generic[S]):
    """Calls a function when first asked. It is made faster than `functools.cache` wraps one."""

    def __init__(self, make: Callable[[], S]) -> None:
        self._make = make
        self._made: list[S] = []

    def __call__(self) -> S:
        if not self._made:
            self._made.append(self._make())
        return self._made[0]


def searching(
    label: str, space: Space[S], seconds: Callable[[S], float], plan: Callable[[S], Plan],
    reprice: Callable[[S], float] | None = None,
) -> VectorCandidate:  # fmt: skip
    """A candidate that is priced at its start, and searches only if its plan is wanted."""
    best = Once(partial(space.cheapest, seconds))
    return VectorCandidate(
        label, seconds(space.start()), lambda: plan(best()), lambda: (reprice or seconds)(best())
    )


def descend(cost: Callable[[Shape], float], ladders: Sequence[Ladder]) -> Shape:
    """One value of each ladder. It moves one while that pays, then trades a rung between two."""
    here = [ladder.nearest_rung() for ladder in ladders]
    values = tuple([ladder.rungs[rung] for ladder, rung in zip(ladders, here)])
    least, tried = cost(values), {values}

    def moved(*move: tuple[int, int]) -> bool:
        """Takes the move if it pays."""
        nonlocal here, values, least
        there, changed = here.copy(), list(values)
        for number, by in move:
            rungs = ladders[number].rungs
            there[number] = rung = max(0, min(here[number] + by, len(rungs) - 1))
            changed[number] = rungs[rung]
        if (other := tuple(changed)) in tried:
            return False
        tried.add(other)
        if (price := cost(other)) >= _GAIN * least:
            return False
        here, values, least = there, other, price
        return True

    def walked(steps: Shape) -> bool:
        before = least
        for number in free:
            for by in steps:
                if len(tried) < _MOST_PRICES and moved((number, by)):
                    while moved((number, by)):
                        pass
                    break
        return least < before

    def traded() -> bool:
        pairs = permutations(free, 2)
        return any(moved((up, 1), (down, -1)) for up, down in pairs if len(tried) < _MOST_PRICES)

    free = [number for number, ladder in enumerate(ladders) if len(ladder.rungs) > 1][::-1]
    while len(tried) < _MOST_PRICES and (any(map(walked, _MOVES)) or traded()):
        pass
    return values
