"""List the OpenCL devices, try each one, and say what to install if none works."""

import argparse
import os
import sys
import textwrap

import pyopencl as cl

from clconv.arrays.context import init
from clconv.cli.atoms import MULTIPLY_ADDS, atoms_in_use
from clconv.driver.describe import describe, is_cpu
from clconv.driver.discovery import failure, find_device, listed_devices, no_device_message
from clconv.driver.quirks import nvidia
from clconv.driver.quirks.nvidia import is_nvidia
from clconv.errors import GpuArrayException, NoDeviceError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="show which device this name would choose")
    parser.add_argument(
        "--like", default=os.environ.get("CLCONV_LIKE"), help="try the tensor cores of this device"
    )


def run(args: argparse.Namespace) -> int:
    listed = listed_devices()
    failures = {one.address: failure(one.device) for one in listed}
    if all(failures.values()):
        print(no_device_message([f"{one}: {failures[one.address]}" for one in listed]))
        return 1
    chosen, complaint = None, ""
    try:
        chosen = find_device(args.device)
    except (NoDeviceError, ValueError) as error:
        complaint = str(error)
    for one in listed:
        mark = "  (chosen)" if one.device == chosen else ""
        print(f"{one.address}  {one.device.name.strip()}{mark}")
        reason = failures[one.address]
        print(textwrap.indent(f"does not work: {reason}" if reason else _facts(one.device), "    "))
        if not reason:
            print(f"    {_atoms(one.device, one.address, args.like)}")
        if mark and reason:
            complaint = "the chosen device does not work"
    if not any(is_nvidia(one.device) for one in listed) and (note := nvidia.why_absent()):
        print(note)
    if complaint:
        print(f"clconv devices: {complaint}", file=sys.stderr)
    return 1 if complaint else 0


def _atoms(device: cl.Device, address: str, like: str | None) -> str:
    if not (like or describe(device).tensor_formats):
        return MULTIPLY_ADDS
    try:
        return atoms_in_use(init(address, like=like))
    except (GpuArrayException, MemoryError, RuntimeError) as error:
        # A card that is busy or full must not end the listing.
        return f"its tensor cores could not be tried: {error}"


def _facts(device: cl.Device) -> str:
    found = describe(device)
    if is_cpu(device):
        speed = f"{8 * found.vector_bytes}-bit vectors"
    else:
        speed = f"about {found.compute_units * found.unit_flops / 1e12:.1f} TFLOP/s"
    return (
        f"{device.platform.name}, driver {device.driver_version}\n"
        f"{'CPU' if is_cpu(device) else 'GPU'}, {found.compute_units} compute units, {speed}, "
        f"{'with' if found.has_double else 'no'} float64\n"
        f"{found.memory / 2**30:.1f} GiB of memory, buffers of up to "
        f"{found.max_buffer / 2**30:.1f} GiB\n"
        f"groups of up to {found.max_items} items, {found.local_bytes // 1024} KiB of local memory"
    )
