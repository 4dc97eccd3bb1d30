"""The context: one device, one in-order queue, and the caches that belong to them."""

import os
import sys
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike
from pyopencl.array import Array

from clconv.arrays import creation, transfer
from clconv.arrays.array import GpuArray
from clconv.arrays.attributes import PygpuAttributes
from clconv.arrays.elementwise import assign
from clconv.arrays.lenient import LenientArray
from clconv.core.device import Device
from clconv.core.job import Job
from clconv.driver.cache import Cache
from clconv.driver.discovery import find_device
from clconv.driver.session import Session
from clconv.errors import driver_errors


@dataclass(eq=False)
class Findings:
    """What tuning has found on one context. Hold its lock to change them."""

    #: The label for each problem, or None if it could not be timed.
    winners: dict[str, str | None] = field(default_factory=dict)
    #: The latest that have been looked at, so that a later call costs one look-up.
    jobs: Cache[Job] = field(default_factory=lambda: Cache(1024))
    #: The causes that have had their warning.
    warned: set[str] = field(default_factory=set)


class GpuContext(PygpuAttributes):
    """A device ready for work. Make one with `init` or `from_queue`. Threads may share it."""

    _findings: Findings

    def __init__(self) -> None:
        raise RuntimeError("make a GpuContext with clconv.init() or GpuContext.from_queue()")

    def __reduce__(self) -> NoReturn:
        raise RuntimeError("a GpuContext cannot be pickled; call clconv.init() in each process")

    def __enter__(self) -> NoReturn:
        raise ValueError("an OpenCL context needs no `with`; see clconv.set_default_context")

    def __exit__(self, *exception: object) -> None:
        pass

    def __repr__(self) -> str:
        like = f" like {self.device.name}" if self._is_like else ""
        return f"<GpuContext on {self.devname.strip()}{like}>"

    @classmethod
    def from_queue(
        cls,
        queue: cl.CommandQueue,
        *,
        like: str | Device | None = None,
        max_memory: int | None = None,
        tf32: bool = False,
        autotune: bool = False,
    ) -> "GpuContext":
        """A context on a PyOpenCL queue, or on a new one beside it if that is out of order."""
        if not isinstance(queue, cl.CommandQueue):
            raise TypeError(f"queue must be a pyopencl.CommandQueue, got {queue!r}")
        self = object.__new__(cls)
        like = like or os.environ.get("CLCONV_LIKE")
        Session.__init__(self, queue, like, max_memory, tf32, autotune)
        self._findings = Findings()
        _contexts.setdefault(queue.context.int_ptr, self)
        _living.add(self)
        return self

    def empty(
        self, shape: int | Sequence[int], dtype: DTypeLike = "float32", order: str = "C"
    ) -> GpuArray:
        """A device array, in "C" or "F" order, whose values are whatever its memory held."""
        return creation.empty(GpuArray, self, shape, dtype, order)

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
        return transfer.copy_of(GpuArray, self, a, dtype, order)


_contexts: "weakref.WeakValueDictionary[int, GpuContext]" = weakref.WeakValueDictionary()
_living: "weakref.WeakSet[GpuContext]" = weakref.WeakSet()
# Contexts made for plain PyOpenCL arrays have no owner; without this each call would rebuild.
_adopted: Cache[GpuContext] = Cache(8)
_default: GpuContext | None = None
_module_lock = threading.RLock()


def _disable_inherited_contexts() -> None:
    global _module_lock
    # A thread that is not in the child may have held it.
    _module_lock = threading.RLock()
    for context in _living:
        context.disable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disable_inherited_contexts)


def init(
    dev: str | None = None,
    sched: str = "default",
    single_stream: bool = False,
    kernel_cache_path: str | None = None,
    max_cache_size: int = sys.maxsize,
    initial_cache_size: int = 0,
    *,
    disable_alloc_cache: bool = False,
    like: str | Device | None = None,
    max_memory: int | None = None,
    tf32: bool = False,
    autotune: bool = False,
) -> GpuContext:
    """Makes a new context. It does not become the default one.

    The arguments from `sched` to `disable_alloc_cache` are pygpu's, and change nothing.

    Args:
        dev: "opencl0:1", "gpu", "cpu", or part of a device's or platform's name. None reads
            ``CLCONV_DEVICE``, then ``PYOPENCL_CTX``, and then takes the best GPU, or else the CPU.
        like: The name or description of a device to plan for, in place of the actual one; by
            default ``CLCONV_LIKE``.
        max_memory: The bytes of device memory within which a call on host arrays keeps.
        tf32: Lets tensor cores make float32 products, from operands that are rounded to 11 bits.
            ``CLCONV_TF32=1`` does the same.
        autotune: The first call of each problem times its best few plans, and stores the winner.
            ``CLCONV_AUTOTUNE=1`` does the same.

    Raises:
        ValueError: `dev` names none of the devices.
        NoDeviceError: No device works. The message says why, and what to install.
    """
    if sched not in ("default", "single", "multi"):
        raise TypeError(f"sched must be 'default', 'single' or 'multi', got {sched!r}")
    device = find_device(dev)
    with driver_errors(device.name):
        # It has a name because on Intel's runtime a queue does not keep its context valid.
        context = cl.Context([device])
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    return GpuContext.from_queue(
        queue, like=like, max_memory=max_memory, tf32=tf32, autotune=autotune
    )


def existing_default_context() -> GpuContext | None:
    return _default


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


GpuArray._adopt = staticmethod(adopt)
GpuArray._lenient = LenientArray


def planning_for(device: Device, queue: cl.CommandQueue) -> GpuContext:
    """The context that plans for `device` on `queue`, made anew if it is gone."""
    for context in list(_living):
        # A context loses the tensor formats that fail their self-test, perhaps after `device`.
        formats = context.device.tensor_formats
        is_alike = context.device == replace(device, tensor_formats=formats)
        if context.queue == queue and is_alike and set(formats) <= set(device.tensor_formats):
            return context
    return GpuContext.from_queue(queue, like=None if device.identity else device, tf32=device.tf32)


def as_context(context: GpuContext | cl.Context | None) -> GpuContext:
    """The GpuContext that a ``context=`` argument stands for."""
    if isinstance(context, cl.Context):
        return adopt(context)
    if context is not None and not isinstance(context, GpuContext):
        raise TypeError(f"context must be a GpuContext or a pyopencl.Context, got {context!r}")
    return context or get_default_context()
