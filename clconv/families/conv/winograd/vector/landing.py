"""Where the results of each phase go in the target."""

from itertools import product
from typing import NamedTuple

from clconv.core.options import Shape, ceil_div
from clconv.families.conv.winograd.vector.layer import WinogradLayer


class Landing(NamedTuple):
    phases: int
    #: The phases that are written as one: all those along a row, if they then make it whole.
    joined: int
    #: Between the cells of a phase, or of joined ones: (images, three axes).
    result_pitch: Shape
    target_pitch: Shape


class PhaseCells(NamedTuple):
    """The cells of a phase that exist, and the offset that its cell 0 has or would have."""

    first_plane: int
    end_plane: int
    first_row: int
    end_row: int
    first_cell: int
    end_cell: int
    offset: int


def joined_phases(layer: WinogradLayer, block: int) -> int:
    """A target with dense rows takes vectors only from a block that has all of a row's phases."""
    gather, phases = layer.gather, layer.axes[2].phases
    # Moments are noted phase by phase.
    if layer.job.statistics:
        return 1
    step = gather.target_step[2]
    fills_row = len(phases) == step == phases[-1].target - phases[0].target + 1
    return step if fills_row and gather.target.pitch[2] == 1 and block == step * gather.width else 1


def landings(
    layer: WinogradLayer, block: int, result_pitch: Shape
) -> tuple[Landing, list[PhaseCells]]:
    target, joined = layer.gather.target, joined_phases(layer, block)
    steps = (*layer.gather.target_step[:2], layer.gather.target_step[2] // joined)
    starts = [sorted({phase.target for phase in axis.phases}) for axis in layer.axes]
    cells = []
    for firsts in product(*starts):
        bounds = [
            bound
            for first, step, size in zip(firsts, steps, target.size)
            for bound in (ceil_div(max(-first, 0), step), ceil_div(size - first, step))
        ]
        offset = sum(first * pitch for first, pitch in zip(firsts, target.pitch))
        cells.append(PhaseCells._make([*bounds, offset]))
    target_pitch = (target.batch_pitch, *(pitch * n for pitch, n in zip(target.pitch, steps)))
    joined_pitch = (*result_pitch[:3], result_pitch[3] // joined)
    return Landing(len(cells), joined, joined_pitch, target_pitch), cells
