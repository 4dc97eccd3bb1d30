"""How fast a GPU is. OpenCL gives units and a clock, and each driver means its own by them."""

import re
from typing import NamedTuple

import pyopencl as cl

from clconv.core.device import KNOWN_DEVICES, Device

NVIDIA, AMD, INTEL, APPLE = "NVIDIA", "AMD", "Intel", "Apple"
_MAKERS = {0x10DE: NVIDIA, 0x1002: AMD, 0x8086: INTEL}
#: Float32 lanes in a multiprocessor, by compute capability; the others have 128.
_NVIDIA_LANES = {
    (3, 0): 192, (3, 5): 192, (3, 7): 192, (6, 0): 64, (7, 0): 64, (7, 5): 64, (8, 0): 64,
}  # fmt: skip
_TYPICAL = {AMD: "rx6800", INTEL: "arc-a770", APPLE: "apple-m2"}


class Arithmetic(NamedTuple):
    #: The parts that each have a local memory and run whole groups.
    units: int
    #: Float32 operations a second, of all units together.
    flops: float


def maker(device: cl.Device) -> str:
    """Empty for any but the four above."""
    if device.platform.name == "Apple":
        # macOS makes up its own vendor ids.
        return next((one for one in (NVIDIA, AMD, INTEL, APPLE) if one in device.vendor), "")
    return _MAKERS.get(device.vendor_id, "")


def arithmetic(device: cl.Device) -> Arithmetic:
    made_by, counted = maker(device), max(device.max_compute_units, 1)
    if made_by == APPLE:
        # Every model reports 1000 MHz.
        return Arithmetic(counted, counted * KNOWN_DEVICES["apple-m2"].unit_flops)
    units, lanes = counted, 128
    if made_by == NVIDIA:
        lanes = _NVIDIA_LANES.get(_capability(device), 128)
    elif made_by == AMD:
        # AMD's driver names a device by its chip, and counts RDNA's units (gfx1010 on) in pairs.
        # Mesa and macOS do neither. RDNA 3's dual issue is left out: few kernels reach it.
        lanes = 128 if re.match(r"gfx1\d{3}", device.name) else 64
    elif made_by == INTEL and device.platform.name != "rusticl":
        # Except under Mesa, these are engines, and 128 lanes' worth of them make a unit. PyOpenCL
        # cannot ask for their width; the wide ones (Max, Xe2) come with more local memory.
        lanes = 16 if device.local_mem_size > 64 * 1024 else 8
        units = max(counted * lanes // 128, 1)
    # Some drivers report a nominal clock of a few megahertz.
    return Arithmetic(units, 2e6 * counted * lanes * max(device.max_clock_frequency, 500))


def has_tensor_cores(device: cl.Device) -> bool:
    """Of the kind that kernels/warp.h needs."""
    return _capability(device) >= (8, 0)


def nearest_known(device: cl.Device) -> Device:
    """The description whose memory and float64 rates stand in a like ratio to its arithmetic."""
    name = "h100" if _is_compute_card(device) else _TYPICAL.get(maker(device), "rtx3060")
    return KNOWN_DEVICES[name]


def _is_compute_card(device: cl.Device) -> bool:
    """Whether it has stacked memory and fast float64: from P100 on, CDNA, or Intel's Max."""
    major, minor = _capability(device)
    if 6 <= major <= 10 and minor == 0:
        return True
    return bool(re.search(r"gfx9(08|0a|4\d|5\d)|Data Center GPU Max", device.name))


def _capability(device: cl.Device) -> tuple[int, int]:
    if "cl_nv_device_attribute_query" not in device.extensions:
        return (0, 0)
    return (device.compute_capability_major_nv, device.compute_capability_minor_nv)
