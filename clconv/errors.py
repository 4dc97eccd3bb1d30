"""The exceptions for device and build failures, named as in pygpu."""


class GpuArrayException(Exception):
    """A device or its driver failed."""


class UnsupportedException(GpuArrayException):
    """The device lacks a feature or has too small a limit."""


class BuildError(GpuArrayException):
    """A kernel did not compile."""


class NoDeviceError(GpuArrayException):
    """No working OpenCL device was found."""
