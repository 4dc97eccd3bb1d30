"""The context: one device, one in-order queue, and the caches that belong to them."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike

from clconv.geometry.device import Device, described
from clconv.geometry.job import Job
from clconv.geometry.options import integer
from clconv.geometry.plan import Plan
from clconv.runtime.array import GpuArray
from clconv.runtime.cache import Cache
from clconv.runtime.describe import describe
from clconv.runtime.discovery import find_device
from clconv.runtime.executable import Executable, first_executable
from clconv.runtime.memory import Memory
from clconv.runtime.programs import Programs

J = TypeVar("J", bound=Job)
#: Gives a job's plans for a device, the best first.
Planner = Callable[[J, Device], Iterable[Plan]]


class GpuContext:
    """A device ready for work. Make one with `init` or `from_queue`."""

    queue: cl.CommandQueue
    cl_context: cl.Context
    #: What plans are made for: the actual device, or the one named by ``like``.
    device: Device
    max_memory: int | None
    lock: threading.RLock
    memory: Memory
    programs: Programs
    executables: Cache[Executable]

    def __init__(self) -> None:
        raise RuntimeError("make a GpuContext with clconv.init() or GpuContext.from_queue()")

    @classmethod
    def from_queue(
        cls,
        queue: cl.CommandQueue,
        *,
        like: str | Device | None = None,
        max_memory: int | None = None,
    ) -> "GpuContext":
        """A context on a PyOpenCL queue, or on a new one beside it if that is out of order."""
        self = object.__new__(cls)
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            queue = cl.CommandQueue(queue.context, queue.device)
        like = like or os.environ.get("CLCONV_LIKE")
        actual = describe(queue.device)
        self.queue, self.cl_context = queue, queue.context
        self.device = described(like).within(actual) if like else actual
        self.max_memory = None if max_memory is None else integer("max_memory", max_memory, 1)
        self.lock = threading.RLock()
        self.memory = Memory(queue, self.device)
        self.programs = Programs(queue.context, queue.device)
        self.executables = Cache(256)
        _contexts.setdefault(queue.context.int_ptr, self)
        return self

    def executable(self, job: J, planner: Planner[J]) -> Executable:
        """The cached, built plan of `job`. Hold `lock`."""
        return self.executables.get(
            (planner, job), lambda: self.build(job, planner(job, self.device))
        )

    def build(self, job: Job, plans: Iterable[Plan]) -> Executable:
        return first_executable(job, plans, self.device, self.queue, self.programs, self.memory)

    def empty(self, shape: Any, dtype: DTypeLike = "float32") -> GpuArray:
        """A device array whose values are whatever its memory held."""
        array = GpuArray(self.queue, shape, np.dtype(dtype), allocator=self.memory.allocate)
        array.gpu_context = self
        return array

    def zeros(self, shape: Any, dtype: DTypeLike = "float32") -> GpuArray:
        return self.array(np.zeros(shape, dtype))

    def array(self, a: ArrayLike) -> GpuArray:
        """A dense copy of `a` on the device."""
        host = np.asarray(a)
        host = np.asarray(host, host.dtype.newbyteorder("="), order="C")
        array = self.empty(host.shape, host.dtype)
        if host.size:
            cl.enqueue_copy(self.queue, array.base_data, host)
        return array

    def sync(self) -> None:
        """Waits for everything that has been enqueued."""
        self.queue.finish()


_contexts: "weakref.WeakValueDictionary[int, GpuContext]" = weakref.WeakValueDictionary()
# Contexts made for plain PyOpenCL arrays have no owner; without this each call would rebuild.
_adopted: Cache[GpuContext] = Cache(8)
_default: GpuContext | None = None
_module_lock = threading.RLock()


def init(
    dev: str | None = None, *, like: str | Device | None = None, max_memory: int | None = None
) -> GpuContext:
    """A new context."""
    queue = cl.CommandQueue(
        cl.Context([find_device(dev)]), properties=cl.command_queue_properties.PROFILING_ENABLE
    )
    return GpuContext.from_queue(queue, like=like, max_memory=max_memory)


def get_default_context() -> GpuContext:
    """The context of calls that name none; it is made at first use."""
    global _default
    with _module_lock:
        if _default is None:
            _default = init()
        return _default


def set_default_context(ctx: GpuContext | None) -> None:
    """Sets the context of calls that name none; None clears it."""
    global _default
    if ctx is not None and not isinstance(ctx, GpuContext):
        raise TypeError(f"ctx must be a GpuContext or None, got {ctx!r}")
    _default = ctx


def adopt(context: cl.Context, queue: cl.CommandQueue | None = None) -> GpuContext:
    """The GpuContext that serves a PyOpenCL context."""
    with _module_lock:
        return _contexts.get(context.int_ptr) or _adopted.get(
            context.int_ptr, lambda: GpuContext.from_queue(queue or cl.CommandQueue(context))
        )
