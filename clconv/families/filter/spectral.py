"""A stencil of weights by the FFT, whose blocks are those of families/conv/fft."""

from dataclasses import replace
from math import prod

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.epilogue import IDENTITY
from clconv.core.layout import dense_pitches
from clconv.core.plan import Plan, Pointer
from clconv.core.window import MAX_RANK, PADDING_MODES
from clconv.errors import UnsupportedException
from clconv.families.conv.fft.blocks import best_blocks, why_no_blocks
from clconv.families.conv.fft.problem import Array, ArrayAxis, Digit, Problem
from clconv.families.conv.fft.rounds import fft_plan
from clconv.families.filter.cells import cells_launch
from clconv.families.filter.job import Cells
from clconv.families.filter.stencil import Stencil
from clconv.families.filter.views import View


def spectral_plan(stencil: Stencil, source: View, target: View, device: Device) -> Plan:
    """The transforms take dense images of the working type, with the filtered axes last."""
    (window,), working = stencil.passes, stencil.working
    assert working
    builder, filtered = PlanBuilder("filter/fft", device), window.axes
    others = [axis for axis in range(len(source.shape)) if axis not in filtered]

    def arranged(name: str, view: View) -> View:
        order = (*others, *filtered)
        if view == View.dense(view.pointer._replace(dtype=working), view.region, order):
            return view
        scratch = builder.scratch(name, view.operand._replace(dtype=working))
        return View.dense(scratch, view.region, order)

    def as_array(view: View, axes: list[ArrayAxis]) -> Array:
        batch = Digit(prod(view.shape[axis] for axis in others), prod(axis.size for axis in axes))
        return Array(view.pointer, (batch, Digit(), Digit()), _three(axes))

    image, sums = arranged("image", source), arranged("sums", target)
    read, made = [], []
    for axis in filtered:
        low, _, mode = window.reach[axis]
        start = target.region[axis].start - source.region[axis].start - low
        size, pitch = image.shape[axis], image.pitches[axis]
        read.append(ArrayAxis(size, pitch, start, mode=PADDING_MODES.index(mode)))
        made.append(ArrayAxis(sums.shape[axis], sums.pitches[axis]))
    taps = tuple(window.taps[axis] for axis in filtered)
    taps_axes = _three(list(map(ArrayAxis, taps, dense_pitches(taps))))
    problem = Problem(
        as_array(image, read)._replace(outside=stencil.cval),
        Array(Pointer("weights", working), (Digit(),) * 3, taps_axes),
        as_array(sums, made),
    )
    if why := why_no_blocks(problem, device):
        raise UnsupportedException(f'algorithm="fft" cannot serve on {device.name}: {why}')

    if image != source:
        builder.launch(cells_launch(Cells("a", working), [source], image, device))
    plan = fft_plan(problem, best_blocks(problem, device), IDENTITY, device)
    weights = window.weights.astype(working).ravel()
    builder.call(replace(plan, tables={**plan.tables, "weights": weights}))
    if sums != target:
        builder.launch(cells_launch(Cells("a", working), [sums], target, device))
    return builder.build()


def _three(axes: list[ArrayAxis]) -> tuple[ArrayAxis, ...]:
    return (*[ArrayAxis(1, 0)] * (MAX_RANK - len(axes)), *axes)
