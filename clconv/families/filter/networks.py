"""How a rank is found: by a sorting network cut down to it, or by halving the range of keys."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from clconv.families.filter.launches import Part

#: A longer network spills more registers than it saves comparisons, and is slow to build.
_MOST_TAPS = 40
#: A network is built for one count of taps and one rank, which a small image does not repay.
_LEAST_RESULTS = 2**15
#: How often halving reads a window, at most, on usual data.
_MOST_ROUNDS = 18


class Exchange(NamedTuple):
    """Puts the lesser of two values on wire `low`, and the greater on `high`, where it is used."""

    low: int
    high: int
    keeps_low: bool
    keeps_high: bool


def network_for(part: Part) -> tuple[int, int] | None:
    """The count of taps and the rank, if a network should serve."""
    if part.fold != "rank" or part.results < _LEAST_RESULTS:
        return None
    taps = part.stencil.passes[0].count
    return (taps, part.stencil.rank) if taps <= _MOST_TAPS else None


def steps_of(part: Part, taps: int) -> int:
    """The comparisons or multiply-adds that one result takes from so many taps."""
    if network := network_for(part):
        return len(exchanges(*network))
    rounds = min(8 * part.source.pointer.dtype.itemsize + 2, _MOST_ROUNDS)
    return taps * rounds if part.fold == "rank" else taps


@cache
def exchanges(taps: int, rank: int) -> list[Exchange]:
    """After them, wire `rank` holds the value of that rank."""
    needed, kept = {rank}, []
    for low, high in reversed(list(_sort(0, 1 << (taps - 1).bit_length()))):
        # Wires past the last stand for infinities, which never move.
        if high < taps and needed & {low, high}:
            kept.append(Exchange(low, high, low in needed, high in needed))
            needed |= {low, high}
    return kept[::-1]


def _sort(first: int, count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort. Depth first, so that few values are in use at a time."""
    if count > 1:
        yield from _sort(first, count // 2)
        yield from _sort(first + count // 2, count // 2)
        yield from _merge(range(first, first + count))


def _merge(wires: range) -> Iterator[tuple[int, int]]:
    if len(wires) == 2:
        yield wires[0], wires[1]
    else:
        yield from _merge(wires[::2])
        yield from _merge(wires[1::2])
        yield from zip(wires[1:-1:2], wires[2::2])
