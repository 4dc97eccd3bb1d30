"""Every operation in plain NumPy and float64: the definitions that the kernels are checked by."""

from clconv.reference.conv import (
    conv,
    conv_grad_bias,
    conv_grad_input,
    conv_grad_weight,
    conv_transpose,
    gemm,
)

__all__ = [
    "conv",
    "conv_grad_bias",
    "conv_grad_input",
    "conv_grad_weight",
    "conv_transpose",
    "gemm",
]
