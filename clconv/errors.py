"""The exceptions for device and build failures, named as in pygpu."""

from collections.abc import Iterator
from contextlib import contextmanager


class GpuArrayException(Exception):
    """A device or its driver failed."""


class UnsupportedException(GpuArrayException):
    """The device lacks a feature or has too small a limit."""


class BuildError(GpuArrayException):
    """A kernel did not compile."""


class NoDeviceError(GpuArrayException):
    """No working OpenCL device was found."""


@contextmanager
def driver_errors(device_name: str) -> Iterator[None]:
    """Turns PyOpenCL's exceptions into `MemoryError` and `GpuArrayException`."""
    import pyopencl as cl

    try:
        yield
    except cl.MemoryError as error:
        raise MemoryError(f"{device_name} ran out of memory: {error}") from error
    except cl.Error as error:
        raise GpuArrayException(f"{device_name} failed: {error}") from error
