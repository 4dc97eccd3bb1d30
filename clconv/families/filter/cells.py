"""A formula on the cells of views, by the elementwise kernel."""

from collections.abc import Sequence
from dataclasses import replace

from clconv.core.device import Device
from clconv.core.plan import Launch, Pointer
from clconv.families.elementwise import map as elementwise
from clconv.families.filter.job import Cells
from clconv.families.filter.views import View


def cells_launch(cells: Cells, sources: Sequence[View], target: View, device: Device) -> Launch:
    read = tuple(
        elementwise.Strided(cells.computed if cells.raw else one.pointer.dtype, one.pitches)
        for one in sources
    )
    written = elementwise.Strided(target.pointer.dtype, target.pitches)
    job = elementwise.MapJob(cells.formula, cells.computed, target.shape, written, read)
    (launch,) = next(elementwise.candidates(job, device)).plan().body
    arguments = dict(launch.arguments)
    for name, view in zip(("target", *elementwise.SOURCE_NAMES), (target, *sources)):
        own = arguments[f"{name}_cells"]
        assert isinstance(own, Pointer)
        arguments[f"{name}_cells"] = view.pointer._replace(dtype=own.dtype, writes=own.writes)
    return replace(launch, arguments=arguments)
