"""The stages of a complex transform whose length has the factors 2, 3 and 5.

The forward transform works in place, and leaves its frequencies with their digits reversed. The
inverse takes them so, and a product does not care, so nothing is ever reordered.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import DType
from clconv.core.options import Shape

#: With each one's cost for a point, relative to the first.
RADICES = {4: 1.0, 2: 0.7, 3: 0.95, 5: 1.35}


class Stage(NamedTuple):
    """A row of the table `stages`: butterflies of `radix` points that lie `stride` apart."""

    radix: int
    stride: int
    #: In the table `roots`, where each of `stride` butterflies has radix - 1 complex numbers.
    first_root: int


def radices(length: int) -> Shape:
    found = []
    for radix in RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    assert length == 1
    return tuple(found)


@cache
def work(length: int) -> float:
    """For each point, in stages of radix four."""
    return sum(RADICES[radix] for radix in radices(length))


@lru_cache(maxsize=64)
def lengths_up_to(limit: int) -> Shape:
    found = [1]
    for prime in (2, 3, 5):
        for length in found:
            found += [length * prime] * (length * prime <= limit)
    return tuple(sorted(found))


def stage_tables(length: int, dtype: DType) -> tuple[list[Stage], NDArray[Any]]:
    stages, roots = [], [np.ones(1, complex)]
    for radix in radices(length):
        stages.append(Stage(radix, length // radix, sum(map(len, roots))))
        turns = np.outer(np.arange(length // radix), np.arange(1, radix)) / length
        roots.append(np.exp(-2j * np.pi * turns).ravel())
        length //= radix
    return stages, as_pairs(np.concatenate(roots), 1, dtype)


def frequencies(length: int) -> NDArray[np.int64]:
    """The one at each place after the forward transform."""
    return np.arange(length).reshape(radices(length)[::-1]).T.ravel()


def as_pairs(numbers: NDArray[Any], lanes: int, dtype: DType) -> NDArray[Any]:
    """As kernels hold complex numbers: a vector of real parts, then one of imaginary parts."""
    vectors = numbers.reshape(-1, lanes)
    return np.stack([vectors.real, vectors.imag], 1).astype(dtype).ravel()
