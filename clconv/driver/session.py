"""The driver's state for one device: a queue, and the memory and built kernels that go with it."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pyopencl as cl

from clconv.core.device import Device, described
from clconv.core.job import Job
from clconv.core.options import integer, switch
from clconv.core.plan import Plan
from clconv.driver.cache import Cache
from clconv.driver.describe import describe
from clconv.driver.diagnosis import defect
from clconv.driver.executable import Executable, first_executable
from clconv.driver.forking import RefusingLock, claim_driver
from clconv.driver.memory import Memory
from clconv.driver.programs import Programs
from clconv.driver.quirks.nvidia import is_nvidia, load_driver
from clconv.driver.self_test import tensor_core_fault
from clconv.errors import GpuArrayException, NoDeviceError, driver_errors
from clconv.schedules.tiled.product import tensor_atoms_of
from clconv.schedules.tiled.tensor_cores import TensorCores

J = TypeVar("J", bound=Job)
#: Gives a job's plans for a device, the best first.
Planner = Callable[[J, Device], Iterable[Plan]]


class Session:
    """What runs plans. It knows nothing of arrays; `GpuContext` adds those."""

    #: What plans are made for: the actual device, or the one named by ``like``.
    device: Device
    #: The in-order queue on which all of the context's work runs.
    queue: cl.CommandQueue
    cl_context: cl.Context
    max_memory: int | None
    #: Whether the first call of each problem times its best few plans.
    autotune: bool
    #: Held, and it may be held twice, by whatever touches the driver.
    lock: AbstractContextManager[Any]
    memory: Memory
    programs: Programs
    executables: Cache[Executable]

    def __init__(
        self, queue: cl.CommandQueue, like: str | Device | None, max_memory: int | None,
        tf32: bool, autotune: bool,
    ) -> None:  # fmt: skip
        claim_driver()
        if reason := defect(queue.device):
            raise NoDeviceError(f"{queue.device.name} cannot be used: {reason}")
        if is_nvidia(queue.device):
            # Other code found the driver, and may have left its compilers off the linker's path.
            load_driver()
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            queue = cl.CommandQueue(queue.context, queue.device)
        actual = describe(queue.device)
        self.queue, self.cl_context = queue, queue.context
        self.device = (described(like).within(actual) if like else actual).with_tf32(tf32)
        self.autotune = switch("autotune", autotune)
        self._is_like = bool(like)
        self.max_memory = None if max_memory is None else integer("max_memory", max_memory, 1)
        self.lock = threading.RLock()
        self.memory = Memory(queue, self.device, self.max_memory)
        self.programs = Programs(queue.context, queue.device)
        self.executables = Cache(256)
        self._tensor_faults: dict[TensorCores, GpuArrayException | None] = {}

    def executable(self, job: J, planner: Planner[J]) -> Executable:
        """The cached, built plan of `job`. Hold `lock`.

        :meta private:
        """
        return self.executables.get((planner, job), lambda: self.build(job, planner))

    def build(self, job: J, planner: Planner[J]) -> Executable:
        """The first of the job's plans that builds and fits, not cached. Hold `lock`.

        :meta private:
        """
        plans = partial(self._trusted_plans, job, planner)
        return first_executable(job, plans, self.device, self.queue, self.programs, self.memory)

    def _trusted_plans(self, job: J, planner: Planner[J], device: Device) -> Iterator[Plan]:
        """If an atom fails its self-test, planning starts again without its format."""
        for plan in planner(job, device):
            failed = {one.tensor_format for one in tensor_atoms_of(plan) if self.tensor_fault(one)}
            if not failed:
                yield plan
            elif failed.intersection(device.tensor_formats):
                lesser = replace(device, tensor_formats=self.device.tensor_formats)
                yield from self._trusted_plans(job, planner, lesser)
                return

    def tensor_fault(self, atom: TensorCores) -> GpuArrayException | None:
        """Why the atom fails its self-test, if it does. Hold `lock`.

        :meta private:
        """
        if atom not in self._tensor_faults:
            fault = tensor_core_fault(atom, self.device, self.queue, self.programs)
            self._tensor_faults[atom] = fault
            if fault and atom.tensor_format in (formats := self.device.tensor_formats):
                others = tuple(one for one in formats if one != atom.tensor_format)
                self.device = replace(self.device, tensor_formats=others)
                warnings.warn(
                    f"the tensor cores of {self.device.name} failed their self-test in "
                    f"{atom.tensor_format}, so multiply-adds serve in their place: {fault}",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return self._tensor_faults[atom]

    def allocate(self, nbytes: int) -> Any:
        """A buffer from the pool; this is the allocator of the context's arrays."""
        with self.lock:
            return self.memory.allocate(nbytes)

    def sync(self) -> None:
        """Waits for everything that has been enqueued."""
        with self.lock, driver_errors(self.device.name):
            self.queue.finish()

    def disable(self) -> None:
        """In a forked child, which cannot use its parent's driver.

        :meta private:
        """
        self.lock = RefusingLock()
        # A call that shares host memory waits for the queue even when it fails.
        self.memory.shares_host = False
