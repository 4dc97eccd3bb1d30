"""Convolution layers, networks, filters and deconvolution on any OpenCL device."""

import logging

from clconv import reference
from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext, get_default_context, init, set_default_context
from clconv.arrays.kernel import GpuKernel
from clconv.arrays.parameters import SIZE, SSIZE
from clconv.core.device import Device
from clconv.driver.discovery import count_devices, count_platforms
from clconv.driver.profile import profile
from clconv.errors import BuildError, GpuArrayException, NoDeviceError, UnsupportedException
from clconv.graph.network import Network
from clconv.ops.conv import conv, conv_grad_bias, conv_grad_input, conv_grad_weight, conv_transpose
from clconv.ops.convolution import Convolution
from clconv.ops.dump import dump
from clconv.ops.eye import eye
from clconv.ops.gemm import gemm
from clconv.ops.patches import col2im, im2col, images2neibs, images2neibs_grad, neibs2images
from clconv.ops.pool import avg_pool, avg_pool_grad, max_pool, max_pool_grad, max_pool_rop
from clconv.ops.progress import progress_bar
from clconv.ops.tune import tune
from clconv.version import __version__

# As a library should, it leaves the showing of its log to the application.
logging.getLogger(__name__).addHandler(logging.NullHandler())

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
    "Network",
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
