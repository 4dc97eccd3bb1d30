"""The context on which a process runs its chunks."""

import os
import threading
from collections import Counter
from functools import cache
from typing import Any

import pyopencl as cl
from distributed import get_client, get_worker

from clconv.arrays.context import GpuContext, get_default_context
from clconv.driver.discovery import find_device

# Dask's functions have no annotations.
# mypy: allow-untyped-calls
_first_use = threading.Lock()


def worker_context() -> GpuContext:
    """The context on which this process runs its chunks.

    That is the default context, unless this is a worker on a host with several devices of the
    best kind and no variable names one. Then it is on the one that the fewest workers use.
    """
    try:
        get_worker()
    except ValueError:
        return get_default_context()
    with _first_use:
        return _spread_context() or get_default_context()


@cache
def _spread_context() -> GpuContext | None:
    if os.environ.get("CLCONV_DEVICE") or os.environ.get("PYOPENCL_CTX"):
        return None
    best = find_device(None)
    devices = [device for device in best.platform.get_devices() if device.type == best.type]
    if len(devices) == 1:
        return None
    index = get_client().run_on_scheduler(_claim_device, get_worker().address, len(devices))
    return GpuContext.from_queue(cl.CommandQueue(cl.Context([devices[index]])))


def _claim_device(address: str, count: int, dask_scheduler: Any) -> int:
    """Runs on the scheduler, so claims cannot race, and one ends when its worker does."""
    workers = dask_scheduler.workers
    neighbours = (other for other in workers.values() if other.host == workers[address].host)
    claims = Counter(other.extra.get("clconv_device") for other in neighbours)
    index = workers[address].extra["clconv_device"] = min(range(count), key=claims.__getitem__)
    return index
