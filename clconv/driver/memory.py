"""Device memory: a pool, and buffers that share or copy host arrays."""

import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from clconv.core.device import Device
from clconv.driver.describe import is_cpu
from clconv.driver.pinned import PinnedChunks
from clconv.driver.quirks import pocl
from clconv.driver.quirks.oclgrind import follows_shared_memory
from clconv.errors import DeviceMemoryError

T = TypeVar("T")
#: Where the memory is the host's, idle blocks go back to the driver past this share of it.
_IDLE_SHARE = 16
#: A shorter copy is over before pinned memory would gain anything.
PINNED_FROM = 2**18
#: Smaller blocks come out of the room that is kept for the compiler.
_CHECKED_FROM = 2**20
_READ_SHARED = cl.mem_flags.USE_HOST_PTR | cl.mem_flags.READ_ONLY
_WRITE_SHARED = cl.mem_flags.USE_HOST_PTR | cl.mem_flags.READ_WRITE
_COPIED = cl.mem_flags.COPY_HOST_PTR | cl.mem_flags.READ_WRITE
_NO_ROOM = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)

_living: "weakref.WeakSet[Memory]" = weakref.WeakSet()
_living_lock = threading.Lock()


class Memory:
    """Blocks are reused without events, so all their users share one in-order queue."""

    def __init__(self, queue: cl.CommandQueue, device: Device, max_memory: int | None) -> None:
        self._queue, self._context, self._device = queue, queue.context, device
        self._max_memory = max_memory or device.memory
        self._allocator = ImmediateAllocator(queue)
        self._pool = MemoryPool(self._allocator)
        self.shares_host = is_cpu(queue.device) and follows_shared_memory(queue.device)
        self._is_integrated = not is_cpu(queue.device) and bool(queue.device.host_unified_memory)
        self._writing, self._reading = PinnedChunks(queue), PinnedChunks(queue)
        with _living_lock:
            _living.add(self)

    @property
    def is_separate(self) -> bool:
        """Whether arrays cross a bus, as to a card. A CPU that does not share counts as one."""
        return not (self.shares_host or self._is_integrated)

    @property
    def active_bytes(self) -> int:
        """Of the blocks that are in use."""
        return self._pool.active_bytes

    def allocate(self, nbytes: int) -> Any:
        """A dirty block."""
        pool, device = self._pool, self._device
        if nbytes > device.max_buffer:
            raise MemoryError(
                f"an array of {nbytes:,} bytes is past the largest buffer that {device.name} "
                f"allows, {device.max_buffer:,} bytes"
            )
        # Allocating on a card is slow. The host's memory is wanted elsewhere, and swaps before
        # an allocation fails.
        most_idle = self._max_memory if self.is_separate else device.memory // _IDLE_SHARE
        if pool.managed_bytes - pool.active_bytes > most_idle:
            pool.free_held()
        if nbytes >= _CHECKED_FROM:
            self._check_address_space(nbytes)
        try:
            block = self.with_room(partial(self._new_block, nbytes))
        except cl.Error as error:
            if error.code not in _NO_ROOM:
                raise
            raise DeviceMemoryError(
                f"{device.name} could not allocate {nbytes:,} bytes; {pool.active_bytes:,} of "
                f"its {device.memory:,} are in use by this context"
            ) from error
        # Some drivers page a card's memory out, and so never fail.
        if pool.managed_bytes > device.memory:
            pool.free_held()
        return block

    def _check_address_space(self, nbytes: int) -> None:
        device, wanted = self._queue.device, nbytes + pocl.LAUNCH_BYTES
        if pocl.has_room(device, wanted) or (self.release_idle() and pocl.has_room(device, wanted)):
            return
        # If even that is wanting, smaller pieces will not help.
        pocl.check_room(device, pocl.LAUNCH_BYTES + _CHECKED_FROM)
        raise DeviceMemoryError(f"this process may not take {nbytes:,} more bytes; see `ulimit -v`")

    def _new_block(self, nbytes: int) -> Any:
        pool, largest = self._pool, self._device.max_buffer
        # The pool rounds sizes up, which could pass the limit.
        if nbytes <= largest // 2 or pool.alloc_size(pool.bin_number(nbytes)) <= largest:
            return pool.allocate(nbytes)
        pool.free_held()
        return self._allocator(nbytes)

    def release_idle(self) -> bool:
        """Frees the idle blocks of every pool on this device, and says whether there were any."""
        with _living_lock:
            pools = [one._pool for one in _living if one._queue.device == self._queue.device]
        any_idle = any(pool.held_blocks for pool in pools)
        for pool in pools:
            pool.free_held()
        return any_idle

    def with_room(self, action: Callable[[], T]) -> T:
        """Tries again without the idle blocks if `action` finds no room.

        NVIDIA's driver may allocate a buffer only at its first use, so copies and launches too
        go through this.
        """
        try:
            return action()
        except cl.Error as error:
            if error.code not in _NO_ROOM or not self.release_idle():
                raise
        return action()

    def upload(self, array: NDArray[Any]) -> Any:
        """A copy of a dense array that is not empty."""
        block = self.allocate(array.nbytes)
        self.write(self._queue, array, block)
        return block

    def table(self, array: NDArray[Any]) -> Any:
        """As `upload`, for a plan's tables. On a CPU it does not wait for the queue."""
        if self.shares_host and array.nbytes < _CHECKED_FROM:
            return cl.Buffer(self._context, _COPIED, hostbuf=array)
        return self.upload(array)

    def write(
        self, queue: cl.CommandQueue, array: NDArray[Any], buffer: Any, offset: int = 0,
        wait_for: Sequence[cl.Event] = (),
    ) -> None:  # fmt: skip
        """Copies a dense array to the device, and waits. It needs no lock."""
        if self._pins(array, wait_for):
            self.with_room(lambda: self._writing.write(queue, array, buffer, offset))
        else:
            self.with_room(
                lambda: cl.enqueue_copy(queue, buffer, array, dst_offset=offset, wait_for=wait_for)
            )

    def read(
        self, queue: cl.CommandQueue, array: NDArray[Any], buffer: Any, offset: int = 0,
        wait_for: Sequence[cl.Event] = (),
    ) -> None:  # fmt: skip
        """Fills a dense array from the device, and waits. It needs no lock."""
        if self._pins(array, wait_for):
            self._reading.read(queue, array, buffer, offset)
        else:
            cl.enqueue_copy(queue, array, buffer, src_offset=offset, wait_for=wait_for)

    def _pins(self, array: NDArray[Any], wait_for: Sequence[cl.Event]) -> bool:
        """If the copy goes through pinned memory, also waits, so as not to hold that meanwhile."""
        if array.nbytes < PINNED_FROM or not self.is_separate:
            return False
        for event in wait_for:
            event.wait()
        return True

    def constant(self, array: NDArray[Any], owner: object) -> Any:
        """A buffer for a dense array that never changes, to be used while `owner` lives."""
        if not self.shares_host or array.ctypes.data % self._device.alignment:
            return self.upload(array)
        buffer = self.share(array)
        weakref.finalize(owner, self._outlast_kernels, buffer)
        return buffer

    def _outlast_kernels(self, buffer: cl.Buffer) -> None:
        # A forked child shares nothing, and must not wait.
        if self.shares_host:
            self._queue.finish()

    def share(self, array: NDArray[Any], writes: bool = False) -> cl.Buffer:
        """A buffer on the array's own memory; keep the array until the kernels have finished."""
        return cl.Buffer(self._context, _WRITE_SHARED if writes else _READ_SHARED, hostbuf=array)
