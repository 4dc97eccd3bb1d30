"""Device memory: a pool, and buffers that share or copy host arrays."""

import struct
from typing import Any

import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from clconv.geometry.device import Device
from clconv.runtime.describe import is_cpu, is_simulator

#: The kernel argument for an array with no buffer. Older PyOpenCL's set_arg refuses None.
NULL_BUFFER = struct.pack("P", 0)
#: Idle blocks are returned to the driver once they pass this share of the device's memory.
_IDLE_SHARE = 16
_READ_SHARED = cl.mem_flags.USE_HOST_PTR | cl.mem_flags.READ_ONLY
_WRITE_SHARED = cl.mem_flags.USE_HOST_PTR | cl.mem_flags.READ_WRITE


class Memory:
    """Blocks are reused without events, so all their users share one in-order queue."""

    def __init__(self, queue: cl.CommandQueue, device: Device) -> None:
        self._queue, self._context, self._device = queue, queue.context, device
        self._pool = MemoryPool(ImmediateAllocator(queue))
        # Oclgrind takes shared memory for uninitialised.
        self.shares_host = is_cpu(queue.device) and not is_simulator(queue.device)

    def allocate(self, nbytes: int) -> Any:
        """A dirty block."""
        pool, device = self._pool, self._device
        if nbytes > device.max_buffer:
            raise MemoryError(
                f"an array of {nbytes:,} bytes is past the largest buffer that {device.name} "
                f"allows, {device.max_buffer:,} bytes"
            )
        if pool.managed_bytes - pool.active_bytes > device.memory // _IDLE_SHARE:
            pool.free_held()
        try:
            # The pool rounds sizes up, which could pass the limit.
            if nbytes > device.max_buffer // 2 and pool.alloc_size(pool.bin_number(nbytes)) > (
                device.max_buffer
            ):
                return ImmediateAllocator(self._queue)(nbytes)
            return pool.allocate(nbytes)
        except cl.MemoryError as error:
            raise MemoryError(
                f"{device.name} could not allocate {nbytes:,} bytes; {pool.active_bytes:,} of "
                f"its {device.memory:,} are in use by this context"
            ) from error

    def upload(self, array: NDArray[Any]) -> Any:
        """A copy of a dense array that is not empty."""
        block = self.allocate(array.nbytes)
        cl.enqueue_copy(self._queue, block, array)
        return block

    def share(self, array: NDArray[Any], writes: bool = False) -> cl.Buffer:
        """A buffer on the array's own memory; keep the array until the kernels have finished."""
        return cl.Buffer(self._context, _WRITE_SHARED if writes else _READ_SHARED, hostbuf=array)
