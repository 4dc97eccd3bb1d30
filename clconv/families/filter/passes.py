"""The launches of a stencil: which passes share one, and on which kernel."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import NamedTuple, Protocol

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.plan import Plan, Pointer
from clconv.families.filter.cells import cells_launch
from clconv.families.filter.job import Cells
from clconv.families.filter.launches import Part
from clconv.families.filter.plain import CellKernel, ScanKernel
from clconv.families.filter.spectral import spectral_plan
from clconv.families.filter.stencil import Stencil
from clconv.families.filter.tiled import TiledKernel
from clconv.families.filter.vector import VectorKernel
from clconv.families.filter.views import View

#: On a CPU, a window of up to so many cells has no halo that is worth another trip through memory.
_SMALL_WINDOW = 20**3
#: A longer box would be slow even to plan for a kernel that stages it.
_LONGEST_STAGED = 2**15


class Kernel(Protocol):
    @property
    def part(self) -> Part: ...

    @property
    def seconds(self) -> float: ...

    def plan(self) -> Plan: ...


class _Way(NamedTuple):
    """Launches, one after another."""

    seconds: float = 0.0
    kernels: tuple[Kernel, ...] = ()

    def after(self, kernel: Kernel) -> "_Way":
        return _Way(kernel.seconds + self.seconds, (kernel, *self.kernels))

    def plan(self, device: Device) -> Plan:
        builder = PlanBuilder("filter", device)
        for kernel in self.kernels:
            if kernel is not self.kernels[-1]:
                builder.scratch(kernel.part.target.pointer.buffer, kernel.part.target.operand)
            builder.call(kernel.plan())
        return builder.build()


def _staging(device: Device) -> Callable[[Part, Device], Kernel]:
    return VectorKernel if device.schedule == "vector" else TiledKernel


def _is_small(stencil: Stencil, device: Device) -> bool:
    taps = [one.taps[axis] for one in stencil.passes for axis in one.axes]
    return device.schedule == "vector" and len(taps) <= 3 and prod(taps) <= _SMALL_WINDOW


@lru_cache(maxsize=256)
def stencil_plan(stencil: Stencil, source: View, target: View, device: Device, plain: bool) -> Plan:
    """With `plain`, each pass has a launch of its own, on a kernel that stages nothing."""
    if stencil.by_fft:
        return spectral_plan(stencil, source, target, device)
    if not stencil.others and (plain or not _is_small(stencil, device)):
        return _quickest(stencil, source, target, device, plain).plan(device)
    whole = None if plain else _staging(device)(Part(stencil, source, target), device)
    if whole and _is_small(stencil, device):
        return whole.plan()

    assert stencil.working
    names = [f"term {number}" for number in range(len(stencil.terms))]
    views = [View.dense(Pointer(name, stencil.working), target.region) for name in names]
    ways = [_quickest(one, source, view, device, plain) for one, view in zip(stencil.terms, views)]
    if whole and whole.seconds <= sum(way.seconds for way in ways):
        return whole.plan()
    builder = PlanBuilder("filter", device)
    for name, view, way in zip(names, views, ways):
        builder.scratch(name, view.operand)
        builder.call(way.plan(device))
    total = Cells(" + ".join("abc"[: len(views)]), stencil.working)
    builder.launch(cells_launch(total, views, target, device))
    return builder.build()


def _quickest(stencil: Stencil, source: View, target: View, device: Device, plain: bool) -> _Way:
    """Passes that share a launch spare a trip through memory, but pay for each other's halos."""
    count, between = len(stencil.passes), stencil.working or source.pointer.dtype
    views = [source]
    for number, one in enumerate(stencil.passes[:-1], 1):
        lines = enumerate(zip(views[-1].region, target.region))
        region = tuple(made if axis in one.axes else read for axis, (read, made) in lines)
        views.append(View.dense(Pointer(f"after {number}", between), region))
    views.append(target)

    def kernels(first: int, stop: int) -> list[Kernel]:
        is_vast = any(
            one.is_line and one.count > _LONGEST_STAGED for one in stencil.passes[first:stop]
        )
        kinds = [] if plain or (is_vast and stencil.kind != "rank") else [_staging(device)]
        if stop == first + 1:
            is_line = stencil.passes[first].is_line and stencil.kind != "rank"
            kinds.append(ScanKernel if is_line else CellKernel)
        part = Part(stencil.only(first, stop), views[first], views[stop])
        return [kind(part, device) for kind in kinds]

    # The quickest way to run the passes from each one on.
    ways = {count: _Way()}
    for first in reversed(range(count)):
        found = [rest.after(one) for stop, rest in ways.items() for one in kernels(first, stop)]
        ways[first] = min(found, key=lambda way: way.seconds)
    return ways[0]
