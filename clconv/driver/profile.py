"""Which plans and kernels ran, and what each took."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import pyopencl as cl

from clconv.core.device import Device
from clconv.core.job import Job
from clconv.driver.quirks.apple import tick_seconds


class KernelTime(NamedTuple):
    #: The template's path under ``kernels``.
    name: str
    seconds: float


@dataclass(frozen=True)
class PlanRun:
    """One run of a plan. An operation makes one, or one per piece if it had to be cut."""

    #: The algorithm and its variant, such as "winograd/vector 4x4x4".
    plan: str
    kernels: list[KernelTime]
    _job: Job = field(repr=False)
    _queue: cl.CommandQueue = field(repr=False)
    _device: Device = field(repr=False)

    @property
    def algorithm(self) -> str:
        return self.plan.partition("/")[0]

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    def __str__(self) -> str:
        lines = [f"  {name:32}{1e3 * seconds:10.3f} ms" for name, seconds in self.kernels]
        return "\n".join([self.plan, *lines])


recordings: ContextVar[tuple[list[PlanRun], ...]] = ContextVar("recordings", default=())


@contextmanager
def profile() -> Iterator[list[PlanRun]]:
    """Records the operations that this thread calls inside the block.

    It gives a list with an entry for each plan that ran. An entry has ``algorithm``, ``plan``,
    ``seconds``, and ``kernels``, a list of (name, seconds); it prints as a table. Kernels are
    waited for one by one, so calls are slower inside the block.
    """
    runs: list[PlanRun] = []
    token = recordings.set((*recordings.get(), runs))
    try:
        yield runs
    finally:
        recordings.reset(token)


@contextmanager
def unrecorded() -> Iterator[None]:
    """For runs that are not the caller's own."""
    token = recordings.set(())
    try:
        yield
    finally:
        recordings.reset(token)


def timed(queue: cl.CommandQueue, enqueue: Callable[[], cl.Event]) -> float:
    """The seconds that one kernel takes: by the device's clock, if that gives a possible time."""
    queue.finish()
    start = time.perf_counter()
    event = enqueue()
    event.wait()
    waited = time.perf_counter() - start
    if queue.properties & cl.command_queue_properties.PROFILING_ENABLE:
        began, ended = event.profile.start, event.profile.end
        # Some drivers leave a stamp at zero, or give the two out of order.
        if 0 < began < ended:
            return min((ended - began) * tick_seconds(queue.device), waited)
    return waited
