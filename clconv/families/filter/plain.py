"""The kernels of one pass that stage nothing, and so serve any window on any device."""

import numpy as np

from clconv.core.device import Device
from clconv.core.job import Operand
from clconv.core.options import ceil_div
from clconv.core.plan import Argument, Plan, Pointer
from clconv.families.filter.launches import Part, index_tables, one_launch
from clconv.families.filter.networks import network_for, steps_of
from clconv.schedules.items import GPU_UNIT_ITEMS, per_item, plain_sum_seconds
from clconv.schedules.tiled import rates

#: A GPU's compute unit reads one tap from local memory in the time of so many operations.
_LOCAL_TAP_FLOPS = 10
#: A tap from global memory costs as much as so many of those, and finding a result so many.
_GLOBAL_TAPS, _RESULT_TAPS = 3, 16
#: The share of its items that keeps a compute unit busy.
_BUSY_SHARE = 0.5
#: A scan's taps for each result, and their slowdown along a row, where reads are not coalesced.
_SCAN_TAPS, _ACROSS_ITEMS = 4, 4


def gpu_seconds(part: Part, items: int, taps: float, device: Device) -> float:
    """For `items` that read `taps` from local memory in all, and one trip through global memory."""
    units = min(device.compute_units, items / (GPU_UNIT_ITEMS * _BUSY_SHARE))
    nbytes = part.source.operand.nbytes + part.target.operand.nbytes
    moving = nbytes / (device.bandwidth * rates.BANDWIDTH_SHARE)
    return rates.LAUNCH_SECONDS + moving + taps * _LOCAL_TAP_FLOPS / (units * device.unit_flops)


def _seconds(part: Part, items: int, taps_each: float, device: Device) -> float:
    if device.schedule == "vector":
        return plain_sum_seconds(items, int(taps_each), device)
    return gpu_seconds(part, items, items * (taps_each * _GLOBAL_TAPS + _RESULT_TAPS), device)


class CellKernel:
    """One item for each result; see filter/cells.mako."""

    def __init__(self, part: Part, device: Device) -> None:
        self.part, self._device, (self._taps,) = part, device, part.taps()
        self.seconds = _seconds(part, part.results, steps_of(part, len(self._taps.weights)), device)

    def plan(self) -> Plan:
        part, places = self.part, np.argwhere(self._taps.footprint)
        # Only a window that lies inside the image uses its offsets.
        offsets = places @ [axis.source_pitch for axis in part.image.axes]
        pointers, tables = index_tables(part.is_wide, offsets=offsets, places=places)
        own = {"taps": len(places), "smooths": int(self._taps.smooths)}
        arguments = {**part.arguments(), **pointers, **own}
        params = part.params(network=network_for(part))
        launch = per_item(
            "filter/cells", params, arguments, part.results, self._device, part.is_wide
        )
        return part.completed(one_launch(launch, tables), self._taps.weights)


class ScanKernel:
    """For a line of n taps, one item for every n results along it; see filter/scan.mako."""

    def __init__(self, part: Part, device: Device) -> None:
        self.part, self._device, axes = part, device, part.image.axes
        self._along = max(range(len(axes)), key=lambda number: axes[number].taps)
        _, out, self._taps, *_ = axes[self._along]
        self._items = part.results // out * ceil_div(out, self._taps)
        slowdown = _ACROSS_ITEMS if self._along == len(axes) - 1 else 1
        self.seconds = _seconds(part, self._items, _SCAN_TAPS * self._taps * slowdown, device)

    def plan(self) -> Plan:
        part = self.part
        tails = Pointer("tails", part.value, writes=True)
        own: dict[str, Argument] = {"tails": tails, "along": self._along}
        launch = per_item(
            "filter/scan", part.params(), {**part.arguments(), **own}, self._items, self._device,
            part.is_wide,
        )  # fmt: skip
        plan = Plan(launch.template, (launch,), {"tails": Operand((part.results,), part.value)})
        return part.completed(plan, np.array([1 / self._taps]))
