"""clconv's own functions in plain NumPy and float64: the definitions that kernels are held to."""

from clconv.families.conv.reference import (
    conv,
    conv_grad_bias,
    conv_grad_input,
    conv_grad_weight,
    conv_transpose,
)
from clconv.families.elementwise.reference import eye
from clconv.families.gemm.reference import gemm
from clconv.families.patches.reference import (
    col2im,
    im2col,
    images2neibs,
    images2neibs_grad,
    neibs2images,
)
from clconv.families.pool.reference import (
    avg_pool,
    avg_pool_grad,
    max_pool,
    max_pool_grad,
    max_pool_rop,
)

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
