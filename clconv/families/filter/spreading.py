"""The launches of a `Spread`; see filter/sweep.mako and filter/spread.mako."""

from math import prod

import numpy as np

from clconv.core.device import Device
from clconv.core.layout import dense_pitches
from clconv.core.options import ceil_div
from clconv.core.plan import Argument, Launch, Plan, needs_wide
from clconv.families.filter.job import Spread
from clconv.families.filter.launches import index_tables, one_launch
from clconv.families.filter.views import View
from clconv.schedules.items import per_item

#: A CPU's core is given a slab of its own only if that has so many cells.
_SLAB_CELLS = 2**16


def spread_plan(spread: Spread, image: View, mask: View, target: View, device: Device) -> Plan:
    """All three views are dense."""
    window, written = spread.window, target.pointer._replace(writes=True)
    shifts = np.argwhere(window.footprint) - [reach.low for reach in window.reach]
    arguments: dict[str, Argument] = {
        "source": image.pointer, "mask": mask.pointer, "target": written,
        "truth": int(spread.truth),
    }  # fmt: skip

    def ways(axis: int) -> dict[str, Argument]:
        """Whether a truth passes between neighbours on that axis, forward and backward."""
        unit = np.arange(len(target.shape)) == axis
        passes = (int((shifts == sign * unit).all(1).any()) for sign in (-1, 1))
        return dict(zip(("forward", "backward"), passes))

    shape, wide = target.shape, needs_wide(prod(target.shape))
    if device.schedule == "tiled":
        launches = []
        for axis, length in enumerate(shape):
            own = {**arguments, **ways(axis), "length": length, "inner": prod(shape[axis + 1 :])}
            lines = prod(shape) // length
            launches.append(per_item("filter/spread", None, own, lines, device, wide))
            arguments["source"] = target.pointer
        return Plan("filter/spread", tuple(launches))

    # A line alone is one row of a plane.
    *outer, length = sizes = (1,) * (len(shape) == 1) + shape
    moves = np.pad(shifts, ((0, 0), (len(sizes) - shifts.shape[1], 0)))
    moves = moves[moves[:, :-1].any(1)]
    earlier = int(sum(tuple(move[:-1]) < (0,) * len(outer) for move in moves))
    pointers, tables = index_tables(
        True, sizes=outer, moves=np.c_[moves, moves @ dense_pitches(sizes)]
    )
    slab = ceil_div(outer[0], min(device.compute_units, ceil_div(prod(shape), _SLAB_CELLS)))
    arguments |= {**pointers, **ways(len(shape) - 1), "axes": len(outer), "length": length}
    arguments |= {"earlier": earlier, "taps": len(moves), "slab": slab, "rows": prod(outer[1:])}
    launch = Launch("filter/sweep", None, arguments, (ceil_div(outer[0], slab),), wide=True)
    return one_launch(launch, tables)
