"""The context: one device, one in-order queue, and the caches that belong to them."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike
from pyopencl.array import Array

from clconv.errors import driver_errors
from clconv.geometry.device import Device, described
from clconv.geometry.job import Job
from clconv.geometry.options import integer
from clconv.geometry.plan import Plan
from clconv.runtime.array import GpuArray
from clconv.runtime.cache import Cache
from clconv.runtime.describe import describe
from clconv.runtime.discovery import find_device
from clconv.runtime.elementwise import assign, check_real
from clconv.runtime.executable import Executable, first_executable
from clconv.runtime.memory import Memory
from clconv.runtime.programs import Programs
from clconv.runtime.transfer import upload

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

    def allocate(self, nbytes: int) -> Any:
        """A buffer from the pool; this is the allocator of the context's arrays."""
        with self.lock:
            return self.memory.allocate(nbytes)

    def empty(
        self, shape: int | Sequence[int], dtype: DTypeLike = "float32", order: str = "C"
    ) -> GpuArray:
        """A device array, in "C" or "F" order, whose values are whatever its memory held."""
        lengths = tuple(
            integer("each length in shape", length, 0)
            for length in (shape if isinstance(shape, Iterable) else (shape,))
        )
        kind = np.dtype(dtype).newbyteorder("=")
        check_real(kind)
        if order not in ("C", "F"):
            raise ValueError(f"order must be 'C' or 'F', got {order!r}")
        # PyOpenCL's own count of the bytes can overflow.
        nbytes = prod(lengths) * kind.itemsize
        data = self.allocate(nbytes) if nbytes else None
        return GpuArray(self.queue, lengths, kind, order, self.allocate, data)

    def zeros(
        self, shape: int | Sequence[int], dtype: DTypeLike = "float32", order: str = "C"
    ) -> GpuArray:
        """A device array of zeros."""
        array = self.empty(shape, dtype, order)
        assign(self, array, array.dtype.type(0))
        return array

    def array(
        self, a: ArrayLike | Array, dtype: DTypeLike | None = None, order: str = "C"
    ) -> GpuArray:
        """A dense copy of a host or device array, converted to `dtype` if that is given."""
        if isinstance(a, np.ma.MaskedArray) and np.ma.is_masked(a):
            raise TypeError("the array has masked cells; choose their value with .filled()")
        source = a if isinstance(a, Array) else np.asarray(a)
        array = self.empty(source.shape, source.dtype if dtype is None else dtype, order)
        if isinstance(source, Array):
            assign(self, array, source)
        else:
            upload(self, array, source)
        return array

    def sync(self) -> None:
        """Waits for everything that has been enqueued."""
        with self.lock, driver_errors(self.device.name):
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
