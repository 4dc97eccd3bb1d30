"""The overlap-save blocks of a problem, and the cost model that chooses their lengths.

A real block of 2n cells on its first axis is transformed as n complex ones, ``x[k] + i x[k + n]``,
each turned by k quarters of a circle over n. A product of such spectra is a convolution that wraps
around with a change of sign, and the cells that wrap are dropped anyway.
"""

from collections.abc import Iterable
from math import isqrt, prod
from typing import Any, NamedTuple

import numpy as np

from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.options import Shape, ceil_div
from clconv.families.conv.fft.problem import Problem
from clconv.families.conv.fft.stages import lengths_up_to, work
from clconv.schedules.tiled import rates as gpu
from clconv.schedules.vector import rates as cpu
from clconv.schedules.vector.workers import lanes_of

#: The spectra of one round of blocks keep within this, unless the filters' span asks for more.
#: A CPU has it for every eight cores.
ROUND_BYTES = {"vector": 10 * 2**20, "tiled": 128 * 2**20}
#: On a GPU, a group holds its lines in so much local memory.
_LOCAL_BYTES = 32 * 1024
#: Whatever the budget, a block may have this many times the cells of the least one.
_LEAST_GROWTH = 12
#: A GPU's operations for one point of a stage, with its trips through local memory.
_GPU_STAGE_FLOPS = 90


class Blocks(NamedTuple):
    #: On each of the image's axes: a block's cells, and the results that it gives.
    lengths: Shape
    steps: Shape
    counts: Shape
    #: The lengths of the three complex transforms: the first, the middle one and the rows'.
    points: Shape
    #: The image's axis of the first. If that is the last, a block is one line, folded into rows.
    first_axis: int
    #: How many blocks go through the launches together.
    per_round: int
    seconds: float


def lanes_for(problem: Problem, device: Device) -> int:
    return lanes_of(problem.image.pointer.dtype, device) if device.schedule == "vector" else 1


def room_for(problem: Problem, device: Device) -> int:
    """The complex points that a GPU's group holds."""
    itemsize = sum_type(problem.image.pointer.dtype).itemsize
    return min(_LOCAL_BYTES, device.local_bytes) // (2 * itemsize)


class _Choice(NamedTuple):
    """Of the length on one axis."""

    length: int
    step: int
    blocks: int
    points: Shape


class _Counts(NamedTuple):
    """Arrays with an entry for each choice of all three lengths."""

    blocks: Any
    #: Of one block; `stages` is their work for each point.
    cells: Any
    rows: Any
    stages: Any
    passes: int
    #: The bytes of a round's spectra.
    held: Any


def _choices(problem: Problem, axis: int, shapes: Iterable[Shape], is_first: bool) -> list[_Choice]:
    """The shortest block for each count of blocks. `shapes` are points, the fewest first."""
    span, out, image = problem.span[axis], problem.out[axis], problem.image.axes[axis]
    whole = out + span - 1
    if image.mode == 0 and image.start <= 0 and problem.image.outside == 0:
        # The zeros before the image also serve as those after it.
        whole = min(whole, max(image.size - image.start, whole + image.start, out, span))
    found: list[_Choice] = []
    for points in shapes:
        length = prod(points) * (1 + is_first)
        if length >= span:
            step = out if length >= whole else length - span + 1
            if not found or ceil_div(out, step) < found[-1].blocks:
                found.append(_Choice(length, step, ceil_div(out, step), points))
            if step == out:
                break
    return found


def _all_choices(problem: Problem, device: Device) -> tuple[int, list[list[_Choice]]]:
    """The first axis, and the choices on each. Lanes are cells of a row, and then rows."""
    lanes, span = lanes_for(problem, device), problem.span
    longest = room_for(problem, device) if device.schedule == "tiled" else 2**31
    first = next((axis for axis in range(2) if span[axis] > 1), 2)

    def lengths(unit: int, most: int) -> list[int]:
        return [unit * n for n in lengths_up_to(min(2 * most + 2 * lanes, longest) // unit)]

    wanted = [out + taps - 1 for out, taps in zip(problem.out, span)]
    choices = [[_Choice(1, 1, out, ())] for out in problem.out]
    if first == 2:
        sides = lengths(lanes, 2 * isqrt(wanted[2]))
        shapes = [(rows, row) for row in sides for rows in sides if rows <= row <= 2 * rows]
        choices[2] = _choices(problem, 2, sorted(shapes, key=prod), True)
        return first, choices
    has_middle = first == 0 and span[1] > 1
    middle_unit = max(lanes // 4, 1) if has_middle else 1
    units = {first: lanes // middle_unit, **({1: middle_unit} if has_middle else {}), 2: lanes}
    for axis, unit in units.items():
        lines = [(n,) for n in lengths(unit, wanted[axis])]
        choices[axis] = _choices(problem, axis, lines, axis == first)
    return first, choices


def why_no_blocks(problem: Problem, device: Device) -> str | None:
    if all(_all_choices(problem, device)[1]):
        return None
    return f"the filters span {problem.span} cells, and their lines do not fit local memory"


def best_blocks(problem: Problem, device: Device) -> Blocks:
    first, choices = _all_choices(problem, device)

    def grid(value: Any) -> list[Any]:
        return list(np.ix_(*([float(value(one)) for one in axis] for axis in choices)))

    cells, blocks = (prod(grid(lambda one, n=n: one[n])) for n in (0, 2))
    stages = sum(grid(lambda one: sum(map(work, one.points))))
    groups, width, depth = problem.counts
    itemsize = sum_type(problem.image.pointer.dtype).itemsize
    nbytes = cells * itemsize * groups * (depth + width * (depth * width > 1))
    shares = ceil_div(device.compute_units, 8) if device.schedule == "vector" else 1
    budget = min(ROUND_BYTES[device.schedule] * shares, device.max_buffer // 2, device.memory // 8)
    per_round = np.clip(budget // nbytes, 1, blocks * problem.batch)
    passes = sum(len(axis[0].points) for axis in choices)
    rows = cells / grid(lambda one: one.points[-1] if one.points else 1)[2]
    counts = _Counts(blocks, cells, rows, stages, passes, per_round * nbytes)
    seconds = _seconds(problem, device, counts)
    launches = np.ceil(blocks * problem.batch / per_round) * (2 * passes - 1) + passes
    seconds += launches * (cpu if device.schedule == "vector" else gpu).LAUNCH_SECONDS

    # The filters' spectra grow with the block too.
    held = np.maximum(nbytes, cells * itemsize * groups * width * depth / _LEAST_GROWTH)
    is_allowed = held <= max(budget, _LEAST_GROWTH * held.min())
    best = np.unravel_index(np.where(is_allowed, seconds, np.inf).argmin(), seconds.shape)
    lengths, steps, along, points = zip(*(axis[i] for axis, i in zip(choices, best)))
    first_points, *middle, row = (n for own in points for n in own)
    own_points = (first_points, prod(middle), row)
    return Blocks(lengths, steps, along, own_points, first, int(per_round[best]), seconds[best])


def _seconds(problem: Problem, device: Device, counts: _Counts) -> Any:
    blocks, cells, rows, stages, passes, held = counts
    (groups, width, depth), images = problem.counts, blocks * problem.batch
    transforms = images * groups * (depth + width)
    transforms = transforms + groups * width * depth * (not problem.keeps_filters)
    products = images * groups * width * depth
    itemsize = sum_type(problem.image.pointer.dtype).itemsize
    if device.schedule == "tiled":
        slowdown = device.double_slowdown if itemsize == 8 else 1
        flops = transforms * stages * cells / 2 * _GPU_STAGE_FLOPS * slowdown
        moved = (transforms * 2 * passes + products) * cells * itemsize
        return flops / (device.compute_units * device.unit_flops) + moved / device.bandwidth
    waits = np.clip(1 - cpu.FFT_CACHE_BYTES / held, 0, None) * cpu.FFT_WAIT_CYCLES
    each = stages * cpu.FFT_STAGE_CYCLES + passes * (cpu.FFT_PASS_CYCLES + waits)
    each = each + cpu.FFT_IMAGE_CYCLES
    vectors = cells * itemsize / (2 * device.vector_bytes)
    cycles = vectors * (transforms * each + products * (cpu.FFT_PRODUCT_CYCLES + waits))
    cycles += transforms * rows * cpu.FFT_ROW_CYCLES
    return cycles / (cpu.CYCLES_PER_SECOND * device.compute_units)
