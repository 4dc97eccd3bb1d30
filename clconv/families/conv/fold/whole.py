"""Folding a gradient on the padded extent into "x"; see kernels/families/conv/fold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clconv.core.device import Device
from clconv.core.elements import ElementType, element, sum_type
from clconv.core.layout import Tensor
from clconv.core.options import ceil_div
from clconv.core.plan import Argument, Launch, Plan, Pointer, needs_wide
from clconv.families.conv.fold.copies import copies_of
from clconv.families.conv.job import ConvJob, ConvProblem
from clconv.schedules.items import Types, per_item
from clconv.schedules.lanes import lanes_of

#: The elements by which a CPU's last vector may read past the end of "padded".
SLACK = 16
#: About the elements that one item of a CPU folds.
_ITEM_ELEMENTS = 2**14


class Rim(NamedTuple):
    """On one axis, the cells that may have copies: those below `lead`, and from `tail` on.

    The table has, from `starts` on, where each one's copies begin in it, and where the last end.
    """

    size: int
    padded: int
    low: int
    lead: int
    tail: int
    starts: int


class Rims(NamedTuple):
    axes: tuple[Rim, ...]


@dataclass(frozen=True)
class RowParams:
    dtype: ElementType
    lanes: int


def fold_plan(job: ConvJob, padded: Tensor, device: Device) -> Plan:
    """Reads "padded", and writes "x" through the job's epilogue."""
    problem = job.problem
    x, wide = problem.tensor("x"), needs_wide(padded.elements, problem.tensor("x").span)
    rims, table = _rims(problem, padded)
    table = table.astype(np.int64)
    arguments: dict[str, Argument] = {
        "padded": Pointer("padded", sum_type(problem.dtype)),
        "x": Pointer("x", problem.dtype, writes=True),
        "copies": Pointer("copies", table.dtype),
        "rims": rims,
    }
    is_dense = x == problem.layout.tensor(x.batch, x.channels, x.size)
    if device.schedule == "vector" and is_dense and x.elements and job.epilogue.is_identity:
        dtype, inner = element(problem.dtype), x.pitch[2]
        count, share = x.elements // inner, ceil_div(_ITEM_ELEMENTS, inner)
        arguments |= {"inner": inner, "share": share, "count": count}
        params, items = RowParams(dtype, lanes_of(dtype, device)), ceil_div(count, share)
        launch = Launch("conv/fold/rows", params, arguments, (items,), wide=wide)
    else:
        arguments |= {"from": padded, "to": x, **job.epilogue.arguments(problem.dtype, "y")}
        types = Types.of(problem.dtype)
        launch = per_item("conv/fold/cells", types, arguments, x.elements, device, wide)
    return Plan("fold", (launch,), tables={"copies": table})


def _rims(problem: ConvProblem, padded: Tensor) -> tuple[Rims, NDArray[np.intp]]:
    window, rims, start = problem.window.as_3d(), [], 0
    parts: list[NDArray[np.intp]] = []
    for size, low, length, copies in zip(window.size, window.low, padded.size, copies_of(problem)):
        half = np.searchsorted(copies.cells, size // 2)
        lead = int(copies.cells[half - 1]) + 1 if half else 0
        tail = int(copies.cells[half]) if half < len(copies.cells) else size
        rim = np.concatenate([np.arange(lead), np.arange(tail, size + 1)])
        starts = np.searchsorted(copies.cells, rim)
        rims.append(Rim(size, length, low, lead, tail, start))
        parts += (start + len(starts) + starts, copies.coordinates)
        start += len(starts) + len(copies.coordinates)
    return Rims(tuple(rims)), np.concatenate(parts)
