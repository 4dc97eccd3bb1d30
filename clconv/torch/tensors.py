"""CPU tensors as NumPy arrays and back, without copies in either memory format."""

from typing import Any, TypeVar, cast

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from clconv.core.interchange import as_numpy, as_tensor
from clconv.core.layout import LAYOUTS, Layout
from clconv.core.options import Shape

T = TypeVar("T")
FLOAT_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def why_not(tensor: Tensor, floating: bool = True) -> str | None:
    """What keeps clconv from reading the tensor, if anything does."""
    if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_nested:
        return f"must be a dense tensor on the CPU, got {tensor.layout} on {tensor.device}"
    if tensor.dtype not in FLOAT_TYPES and (floating or tensor.is_floating_point()):
        return f"must be float16, bfloat16, float32 or float64, got {tensor.dtype}"
    return None


def autocast(operand: T, dtype: torch.dtype | None = None) -> T:
    """As `torch.autocast` casts an operand: to `dtype`, or else to the type that it was given."""
    if isinstance(operand, Tensor) and torch.is_autocast_enabled("cpu"):
        is_eligible = operand.is_floating_point() and operand.dtype != torch.float64
        if is_eligible and operand.device.type == "cpu":
            return cast(T, operand.to(dtype or torch.get_autocast_dtype("cpu")))
    return operand


def is_traced() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def is_recorded(*operands: Any) -> bool:
    """Whether PyTorch must see each operation: a tracer is at work, or a tensor is a stand-in."""
    return get_proxy_mode() is not None or any(
        type(one).__torch_dispatch__ is not Tensor.__torch_dispatch__
        for one in operands
        if isinstance(one, Tensor)
    )


def check(name: str, tensor: Tensor, floating: bool = True) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(tensor).__name__}")
    if reason := why_not(tensor, floating):
        raise TypeError(f"{name} {reason}")


def layout_of(*tensors: Tensor) -> Layout:
    """The memory format of the first tensor whose strides show one."""
    # As in PyTorch, 1-D results are always contiguous.
    for tensor in (tensor for tensor in tensors if tensor.ndim > 3):
        last = _channels_last(tensor)
        if tensor.shape[1] > 1 and not (last and tensor.is_contiguous()):
            return LAYOUTS["channels_last" if last else "channels_first"]
        # One channel lies alike in both formats, but its stride tells which was asked for.
        if last and tensor.shape[2:].numel() > 1:
            return LAYOUTS["channels_last"]
    return LAYOUTS["channels_first"]


def _channels_last(tensor: Tensor) -> bool:
    """As in PyTorch, every axis must be in its place: a caller may `view` any other result."""
    extent = tensor.shape[1]
    for axis in (*range(tensor.ndim - 1, 1, -1), 0):
        if tensor.stride(axis) < extent:
            return False
        extent = tensor.stride(axis) * tensor.shape[axis]
    return tensor.stride(1) == 1


def dense(tensor: Tensor, layout: Layout) -> Tensor:
    if layout.name == "channels_first":
        return tensor.contiguous()
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def in_layout(axes: Shape, layout: Layout) -> Shape:
    """A shape, or axis numbers, reordered from PyTorch's order."""
    return layout.join(axes[0], axes[1], tuple(axes[2:]))


def to_array(tensor: Tensor, layout: Layout) -> NDArray[Any]:
    """A bias has one axis, and so no layout."""
    is_foreign = tensor.dtype == torch.bfloat16
    array = as_numpy(tensor.detach().resolve_neg()) if is_foreign else tensor.numpy(force=True)
    return array.transpose(in_layout(tuple(range(array.ndim)), layout)) if array.ndim > 1 else array


def to_tensor(array: NDArray[Any], layout: Layout) -> Tensor:
    """Permuted by NumPy: autograd forbids in-place changes to a view made in a Function."""
    if array.ndim > 1:
        batch, channels, spatial = layout.split(tuple(range(array.ndim)))
        array = array.transpose(batch, channels, *spatial)
    tensor: Tensor = as_tensor(torch, array)
    return tensor
