"""Trying a device's tensor cores before any result depends on them."""

import numpy as np
import pyopencl as cl

from clconv.core.device import Device
from clconv.driver.executable import Executable
from clconv.driver.memory import Memory
from clconv.driver.profile import unrecorded
from clconv.driver.programs import Programs
from clconv.errors import GpuArrayException, driver_errors
from clconv.schedules.tiled.self_test import SelfTest
from clconv.schedules.tiled.tensor_cores import TensorCores


def tensor_core_fault(
    atom: TensorCores, device: Device, queue: cl.CommandQueue, programs: Programs
) -> GpuArrayException | None:
    """What went wrong in that atom's self-test, if anything did."""
    test = SelfTest(atom)
    inputs, want = test.arrays()
    got = np.full(want.shape, np.nan, np.float32)
    # Its own, so that these few kilobytes do not count against `max_memory`.
    memory = Memory(queue, device, None)
    try:
        with driver_errors(device.name), unrecorded():
            executable = Executable(test, test.plan(device), device, queue, programs, memory)
            buffers = {name: memory.upload(one) for name, one in {**inputs, "y": got}.items()}
            executable.run({name: (buffer, 0) for name, buffer in buffers.items()}, {})
            memory.read(queue, got, buffers["y"])
    except GpuArrayException as error:
        # It is kept, and its frames would keep the buffers.
        return type(error)(str(error))
    wrong = np.count_nonzero(got != want)
    return GpuArrayException(f"{wrong} of its {want.size} results are wrong") if wrong else None
