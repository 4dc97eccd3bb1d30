"""The exceptions for device and build failures, named as in pygpu."""

from collections.abc import Iterator
from contextlib import contextmanager


class GpuArrayException(Exception):
    """A device or its driver failed."""


class UnsupportedException(GpuArrayException):
    """The device lacks a feature or has too small a limit."""


class GroupLimitError(UnsupportedException):
    """A kernel was built, and its driver allows it fewer items in a group than it needs."""

    def __init__(self, message: str, limit: int = 0) -> None:
        super().__init__(message)
        self.limit = limit


class BuildError(GpuArrayException):
    """A kernel did not compile."""


class NoDeviceError(GpuArrayException):
    """No working OpenCL device was found."""


class DeviceMemoryError(MemoryError):
    """The device had no room just now. Smaller pieces may fit."""


@contextmanager
def driver_errors(device_name: str) -> Iterator[None]:
    """Turns PyOpenCL's exceptions into `MemoryError` and `GpuArrayException`."""
    import pyopencl as cl

    try:
        yield
    except cl.Error as error:
        # Those that PyOpenCL raises itself have no code.
        code = getattr(error, "code", None)
        if isinstance(error, cl.MemoryError) or code == cl.status_code.OUT_OF_HOST_MEMORY:
            raise DeviceMemoryError(f"{device_name} ran out of memory: {error}") from error
        raise GpuArrayException(f"{device_name} failed: {error}") from error
