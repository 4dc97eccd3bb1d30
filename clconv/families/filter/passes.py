"""The launches of a stencil: which passes share one, and on which kernel."""

from functools import lru_cache
from math import prod
from typing import NamedTuple, Protocol

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.plan import Plan, Pointer
from clconv.families.filter.launches import Part
from clconv.families.filter.plain import CellKernel, ScanKernel
from clconv.families.filter.stencil import Stencil
from clconv.families.filter.tiled import TiledKernel
from clconv.families.filter.vector import VectorKernel
from clconv.families.filter.views import View

#: On a CPU, a window of up to so many cells has no halo that is worth another trip through memory.
_SMALL_WINDOW = 20**3


class Kernel(Protocol):
    seconds: float

    def plan(self) -> Plan: ...


class _Way(NamedTuple):
    seconds: float
    launches: tuple[tuple[Part, Kernel], ...] = ()


@lru_cache(maxsize=256)
def stencil_plan(stencil: Stencil, source: View, target: View, device: Device, plain: bool) -> Plan:
    """Passes that share a launch spare a trip through memory, but pay for each other's halos.

    With `plain`, each has a launch of its own on a kernel that stages nothing.
    """
    count, between = len(stencil.passes), stencil.working or source.pointer.dtype
    views = [source]
    for number, one in enumerate(stencil.passes[:-1], 1):
        lines = enumerate(zip(views[-1].region, target.region))
        region = tuple(made if axis in one.axes else read for axis, (read, made) in lines)
        views.append(View.dense(Pointer(f"after {number}", between), region))
    views.append(target)

    def kernels(first: int, stop: int) -> list[tuple[Part, Kernel]]:
        kinds: list[type] = []
        is_cpu = device.schedule == "vector"
        if not plain:
            kinds.append(VectorKernel if is_cpu else TiledKernel)
        if stop == first + 1:
            is_line = stencil.passes[first].is_line and stencil.kind != "rank"
            kinds += [ScanKernel] * is_line + [CellKernel] * (plain or not is_cpu)
        parts = [Part(stencil.only(first, stop), views[first], views[stop]) for _ in kinds]
        return [(part, kind(part, device)) for part, kind in zip(parts, kinds)]

    # The quickest way to run the passes from each one on.
    ways = {count: _Way(0.0)}
    window = prod(prod(one.taps) for one in stencil.passes)
    is_whole = device.schedule == "vector" and not plain and window <= _SMALL_WINDOW
    for first in [0] if is_whole else reversed(range(count)):
        ways[first] = min(
            (
                _Way(kernel.seconds + ways[stop].seconds, ((part, kernel), *ways[stop].launches))
                for stop in ways
                for part, kernel in kernels(first, stop)
            ),
            key=lambda way: way.seconds,
        )
    builder = PlanBuilder("filter", device)
    for part, kernel in ways[0].launches:
        if part.target is not target:
            builder.scratch(part.target.pointer.buffer, part.target.operand)
        builder.call(kernel.plan())
    return builder.build()
