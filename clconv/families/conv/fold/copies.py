"""Which coordinates of a padded axis stand for which of the image's cells."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.pieces import padded_cells
from clconv.families.conv.correlation import padded_size
from clconv.families.conv.job import ConvProblem


class Copies(NamedTuple):
    """An axis's coordinates in the pads, from the low pad's start on, sorted by their cells."""

    coordinates: NDArray[np.intp]
    cells: NDArray[np.intp]


def copies_of(problem: ConvProblem) -> list[Copies]:
    """For each of three axes. They are as long as the pads, however long the image is."""
    window, found = problem.window.as_3d(), []
    for size, low, padded in zip(window.size, window.low, padded_size(window)):
        pads = ((-low, 0), (size, padded - low))
        coordinates = np.concatenate([np.arange(*pad) for pad in pads]) + low
        cells = np.concatenate([padded_cells(*pad, size, problem.padding_mode) for pad in pads])
        order = np.argsort(cells, kind="stable")
        found.append(Copies(coordinates[order], cells[order]))
    return found
