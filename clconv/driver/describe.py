"""A description of an actual device, from its driver's answers."""

import platform
from dataclasses import replace
from pathlib import Path

import pyopencl as cl

from clconv.core.device import KNOWN_DEVICES, NVIDIA_REGISTERS, TENSOR_FORMATS, Device
from clconv.driver.gpu_rates import AMD, NVIDIA, arithmetic, has_tensor_cores, maker, nearest_known

_REGISTERS = {NVIDIA: NVIDIA_REGISTERS, AMD: KNOWN_DEVICES["rx6800"].item_registers}


def is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)


def describe(device: cl.Device) -> Device:
    # Intel's runtime prefers scalars, but its native width is true.
    vector_bytes = 4 * min(max(device.native_vector_width_float, 4), 16)
    on_arm = platform.machine().lower() in ("aarch64", "arm64")
    description = Device(
        name=device.name.strip(),
        schedule="vector" if is_cpu(device) else "tiled",
        compute_units=device.max_compute_units,
        max_items=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        local_bytes=device.local_mem_size,
        max_buffer=device.max_mem_alloc_size,
        memory=device.global_mem_size,
        has_double="cl_khr_fp64" in device.extensions,
        vector_bytes=vector_bytes,
        vector_registers=32 if vector_bytes == 64 or on_arm else 16,
        cache_bytes=_core_cache_bytes(),
        identity=f"{device.name.strip()} | {device.platform.version} | {device.driver_version}",
    )
    return description if is_cpu(device) else _as_gpu(description, device)


def _as_gpu(description: Device, device: cl.Device) -> Device:
    """Adds what the cost model needs. OpenCL reports neither arithmetic nor memory rates."""
    units, flops = arithmetic(device)
    like = nearest_known(device)
    if maker(device) == NVIDIA:
        description = replace(description, local_bytes=description.local_bytes - 64)
    bytes_per_flop = like.bandwidth / (like.compute_units * like.unit_flops)
    return replace(
        description,
        compute_units=units,
        # A GPU may offer 1024 items and then refuse them to a kernel with many registers.
        max_items=min(description.max_items, 256),
        item_registers=_REGISTERS.get(maker(device), Device.item_registers),
        unit_flops=flops / units,
        double_slowdown=like.double_slowdown,
        bandwidth=flops * bytes_per_flop,
        tensor_formats=TENSOR_FORMATS if has_tensor_cores(device) else (),
        tensor_speedup=like.tensor_speedup,
    )


def _core_cache_bytes() -> int:
    """The second-level cache, which OpenCL does not report."""
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return 1024 * min(max(int(size.strip().rstrip("K")), 256), 2048)
    except (OSError, ValueError):
        return Device.cache_bytes
