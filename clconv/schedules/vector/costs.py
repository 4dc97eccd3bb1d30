"""The vector schedule's cost model, in cycles of one core. Its measured constants are `rates`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from clconv.core.device import Device
from clconv.core.options import ceil_div, round_up
from clconv.core.plan import Candidate
from clconv.schedules.vector import rates

P = ParamSpec("P")
T = TypeVar("T")
LINE_BYTES = 64
PAGE_BYTES = 4096
L1_BYTES = 32 * 1024
#: A worker's scratch stays under this, whatever the image, unless even the least task needs more.
SCRATCH_BYTES = 24 * 2**20
#: Scratch beyond the limit is charged to this power, which turns the search back.
_EXCESS_POWER = 4
#: Fewer cycles than this do not repay waking another core.
_CYCLES_PER_WORKER = 60_000
#: The caches of what is made from rates. Whoever changes a rate clears them.
RATED: list[Any] = []


def rated_cache(function: Callable[P, T]) -> Callable[P, T]:
    RATED.append(cached := lru_cache(maxsize=4096)(function))
    return cast(Callable[P, T], cached)


def wait(footprint: float, device: Device) -> float:
    """For each byte that was last touched `footprint` bytes ago."""
    left_own = 1 - rates.OWN_CACHE_SHARE * device.cache_bytes / footprint
    left_shared = 1 - rates.SHARED_CACHE_BYTES / footprint
    cycles = left_own / rates.SHARED_CACHE_BYTES_PER_CYCLE if left_own > 0 else 0.0
    return cycles + left_shared / rates.MEMORY_BYTES_PER_CYCLE if left_shared > 0 else cycles


def traffic(nbytes: float, footprint: float, device: Device) -> float:
    return nbytes * wait(footprint, device)


def first_touch(nbytes: float, run_bytes: float) -> float:
    """The wait for an operand that is read or written in runs, which each start a new stream."""
    starts = rates.STREAM_START_LINES * LINE_BYTES / run_bytes
    return nbytes / rates.STREAM_BYTES_PER_CYCLE * (1 + starts)


@rated_cache
def copy(cells: int, channels: int, lanes: int, from_unit: str, to_unit: str) -> float:
    """One block. A unit names the axis whose elements are neighbours: "cells", "channels" or ""."""
    start, length = rates.COPY_BLOCK_CYCLES, cells if to_unit == "cells" else channels
    if to_unit and from_unit == to_unit and length >= lanes:
        row = rates.COPY_ROW_CYCLES + rates.COPY_VECTOR_CYCLES * ceil_div(length, lanes)
        return start + cells * channels // length * row
    if from_unit and to_unit and min(cells, channels) >= lanes:
        whole_cells, whole_channels = round_up(cells, lanes), round_up(channels, lanes)
        return start + rates.TRANSPOSE_VECTOR_CYCLES * whole_cells * whole_channels / lanes
    rows = min(cells, channels)
    return start + rates.SCALAR_CELL_CYCLES * cells * channels + rates.SCALAR_ROW_CYCLES * rows


@rated_cache
def step(rows: int, columns: int, image_vectors: bool = False) -> float:
    """One step of the micro-kernel, which is bound by its products, its loads or their latency."""
    products = rows * columns / rates.PRODUCTS_PER_CYCLE
    loads = rows * (rates.UNALIGNED_LOADS if image_vectors else 1) + columns
    least = max(products, loads / rates.LOADS_PER_CYCLE, rates.PRODUCT_LATENCY_CYCLES)
    return least * rates.STEP_SLOWDOWN


def scratch_limit(device: Device) -> int:
    share = device.max_buffer // device.compute_units
    return share if share < SCRATCH_BYTES else SCRATCH_BYTES


class Estimate(NamedTuple):
    """One launch."""

    tasks: int
    task_cycles: float
    scratch_bytes: int

    def workers(self, device: Device) -> int:
        worthwhile = int(self.tasks * self.task_cycles / _CYCLES_PER_WORKER)
        return max(1, min(self.tasks, device.compute_units, worthwhile))

    def seconds(self, device: Device) -> float:
        tasks, cycles, scratch_bytes = self
        workers = self.workers(device)
        cycles += rates.TASK_CYCLES
        cycles *= ceil_div(tasks, workers) + rates.IDLE_TASKS if workers > 1 else tasks
        if scratch_bytes > (limit := scratch_limit(device)):
            cycles *= (scratch_bytes / limit) ** _EXCESS_POWER
        return rates.LAUNCH_SECONDS + cycles / rates.CYCLES_PER_SECOND


@dataclass(frozen=True)
class VectorCandidate(Candidate):
    """Under other rates the search gives a label other settings, so a fit cannot go by labels."""

    #: The seconds of this candidate's own settings, under the rates in force at the call.
    reprice: Callable[[], float]
