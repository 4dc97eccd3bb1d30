"""The plan of a filter: the launches of each step, on the region that later steps need."""

from collections.abc import Iterator
from functools import partial
from math import inf

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.job import Operand
from clconv.core.plan import Candidate, Plan, Pointer
from clconv.families.filter.cells import cells_launch
from clconv.families.filter.job import Cells, FilterJob, Given, Spread, region_read
from clconv.families.filter.passes import stencil_plan
from clconv.families.filter.spreading import spread_plan
from clconv.families.filter.stencil import Stencil
from clconv.families.filter.views import View


def candidates(job: FilterJob, device: Device) -> Iterator[Candidate]:
    """The second serves where a worker's scratch or a group's local memory does not fit."""
    for label, seconds, plain in (("filter", 0.0, False), ("filter/plain", inf, True)):
        yield Candidate(label, seconds, partial(_plan, label, job, device, plain))


def _plan(label: str, job: FilterJob, device: Device, plain: bool) -> Plan:
    builder = PlanBuilder(label, device)
    views: list[View] = []

    def scratch(name: str, like: View) -> View:
        return View.dense(builder.scratch(name, like.operand), like.region)

    def dense(name: str, view: View) -> View:
        if view.pitches == View.dense(view.pointer, view.region).pitches:
            return view
        copy = scratch(name, view)
        builder.launch(cells_launch(Cells("a", view.pointer.dtype), [view], copy, device))
        return copy

    for number, (step, region) in enumerate(zip(job.steps, job.regions)):
        operation, name = step.operation, f"step {number}"
        if isinstance(operation, Given):
            target = View.dense(Pointer(operation.name, step.dtype), region)
        elif number == len(job.steps) - 1:
            target = View.dense(Pointer("filtered", step.dtype), region, job.order)
        else:
            operand = Operand(tuple(map(len, region)), step.dtype)
            target = View.dense(builder.scratch(name, operand), region)
        views.append(target)
        read = region_read(step, region, job.shape)
        sources = [views[source].within(read) for source in step.sources]
        if isinstance(operation, Stencil):
            _call_stencil(builder, operation, sources[0], target, device, plain)
        elif isinstance(operation, Cells):
            builder.launch(cells_launch(operation, sources, target, device))
        elif isinstance(operation, Spread):
            image, mask = (dense(f"{name}, source {i}", view) for i, view in enumerate(sources))
            builder.call(spread_plan(operation, image, mask, target, device))
    return builder.build()


def _call_stencil(
    builder: PlanBuilder, stencil: Stencil, source: View, target: View, device: Device, plain: bool
) -> None:
    """Under fixed names, so that steps that are alike are planned once."""
    views = {"source": source, "target": target}
    named = [one._replace(pointer=one.pointer._replace(buffer=name)) for name, one in views.items()]
    plan = stencil_plan(stencil, *named, device, plain)
    builder.call(plan, {name: view.pointer.buffer for name, view in views.items()})
