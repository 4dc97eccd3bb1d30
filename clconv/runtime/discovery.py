"""Choosing a device."""

import os

import pyopencl as cl

from clconv.errors import NoDeviceError


def find_device(dev: str | None) -> cl.Device:
    dev = dev or os.environ.get("CLCONV_DEVICE")
    platforms = cl.get_platforms()
    if dev and dev.startswith("opencl"):
        platform, index = map(int, dev[6:].split(":"))
        return platforms[platform].get_devices()[index]
    for found in platforms:
        for device in found.get_devices():
            return device
    raise NoDeviceError("no OpenCL device")


count_devices = count_platforms = NotImplemented
