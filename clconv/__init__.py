"""Convolution, pooling and patch kernels in 1 to 3 dimensions for any OpenCL device."""

from clconv import reference
from clconv.errors import BuildError, GpuArrayException, NoDeviceError, UnsupportedException
from clconv.geometry.device import Device
from clconv.ops.conv import conv, conv_grad_bias, conv_grad_input, conv_grad_weight, conv_transpose
from clconv.ops.convolution import Convolution
from clconv.ops.dump import dump
from clconv.ops.eye import eye
from clconv.ops.gemm import gemm
from clconv.ops.patches import col2im, im2col, images2neibs, images2neibs_grad, neibs2images
from clconv.ops.pool import avg_pool, avg_pool_grad, max_pool, max_pool_grad, max_pool_rop
from clconv.ops.streaming import progress_bar
from clconv.ops.tune import tune
from clconv.runtime.array import GpuArray
from clconv.runtime.context import GpuContext, get_default_context, init, set_default_context
from clconv.runtime.discovery import count_devices, count_platforms
from clconv.runtime.kernel import SIZE, SSIZE, GpuKernel
from clconv.runtime.profile import profile
from clconv.version import __version__

__all__ = [
    "SIZE",
    "SSIZE",
    "BuildError",
    "Convolution",
    "Device",
    "GpuArray",
    "GpuArrayException",
    "GpuContext",
    "GpuKernel",
    "NoDeviceError",
    "UnsupportedException",
    "__version__",
    "avg_pool",
    "avg_pool_grad",
    "col2im",
    "conv",
    "conv_grad_bias",
    "conv_grad_input",
    "conv_grad_weight",
    "conv_transpose",
    "count_devices",
    "count_platforms",
    "dump",
    "eye",
    "gemm",
    "get_default_context",
    "im2col",
    "images2neibs",
    "images2neibs_grad",
    "init",
    "max_pool",
    "max_pool_grad",
    "max_pool_rop",
    "neibs2images",
    "profile",
    "progress_bar",
    "reference",
    "set_default_context",
    "tune",
]
