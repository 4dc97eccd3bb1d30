"""Every operation in plain NumPy and float64: the definitions that the kernels are checked by."""

from clconv.reference.conv import (
    conv,
    conv_grad_bias,
    conv_grad_input,
    conv_grad_weight,
    conv_transpose,
    gemm,
)
from clconv.reference.pool import avg_pool, avg_pool_grad, max_pool, max_pool_grad, max_pool_rop

__all__ = [
    "avg_pool",
    "avg_pool_grad",
    "conv",
    "conv_grad_bias",
    "conv_grad_input",
    "conv_grad_weight",
    "conv_transpose",
    "gemm",
    "max_pool",
    "max_pool_grad",
    "max_pool_rop",
]
