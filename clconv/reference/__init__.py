"""Every operation in plain NumPy and float64: the definitions that the kernels are checked by."""

from clconv.reference.conv import (
    conv,
    conv_grad_bias,
    conv_grad_input,
    conv_grad_weight,
    conv_transpose,
    gemm,
)
from clconv.reference.patches import (
    col2im,
    eye,
    im2col,
    images2neibs,
    images2neibs_grad,
    neibs2images,
)
from clconv.reference.pool import avg_pool, avg_pool_grad, max_pool, max_pool_grad, max_pool_rop

__all__ = [
    "avg_pool",
    "avg_pool_grad",
    "col2im",
    "conv",
    "conv_grad_bias",
    "conv_grad_input",
    "conv_grad_weight",
    "conv_transpose",
    "eye",
    "gemm",
    "im2col",
    "images2neibs",
    "images2neibs_grad",
    "max_pool",
    "max_pool_grad",
    "max_pool_rop",
    "neibs2images",
]
