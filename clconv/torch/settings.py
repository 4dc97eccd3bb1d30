"""PyTorch's arguments, checked and turned into the `Setting` of a layer."""

from typing import Any

from torch import Tensor

from clconv.core.elements import FLOAT32
from clconv.core.options import Shape, per_axis, plain
from clconv.families.conv.winograd.solver import why_not_window
from clconv.torch.passes import Setting
from clconv.torch.tensors import check, layout_of


def conv_setting(
    x: Tensor, weight: Tensor, bias: Tensor | None, output_padding: Shape | None, algorithm: str,
    **options: Any,
) -> Setting:  # fmt: skip
    """A layer that Winograd's method cannot serve, or a strided one under "fft", takes "auto"."""
    for name, tensor in (("weight", weight), *([] if bias is None else [("bias", bias)])):
        check(name, tensor)
        if tensor.dtype != x.dtype:
            raise TypeError(f"{name} must have the input's dtype, {x.dtype}; got {tensor.dtype}")
    if weight.ndim != x.ndim:
        raise ValueError(f"weight must have {x.ndim} axes, got shape {tuple(weight.shape)}")
    if bias is not None and bias.ndim != 1:
        raise ValueError(f"bias must have one axis, got shape {tuple(bias.shape)}")
    options = {name: spread(name, value) for name, value in options.items()}
    if algorithm == "winograd":
        stride = per_axis("stride", options["stride"], x.ndim - 2)
        dilation = per_axis("dilation", options["dilation"], x.ndim - 2)
        if why_not_window(tuple(map(int, weight.shape[2:])), stride, dilation, FLOAT32):
            algorithm = "auto"
    if algorithm == "fft" and max(per_axis("stride", options["stride"], x.ndim - 2)) > 1:
        algorithm = "auto"
    shapes = tuple(x.shape), tuple(weight.shape)
    return Setting(
        layout_of(x, weight), {**options, "algorithm": algorithm}, *shapes, output_padding
    )


def max_pool_setting(
    x: Tensor, window: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Setting:
    options = {"dilation": spread("dilation", dilation), "ceil_mode": bool(ceil_mode)}
    return _pool(x, window, stride, padding, options)


def avg_pool_setting(
    x: Tensor, window: Any, stride: Any, padding: Any, ceil_mode: bool, count_include_pad: bool,
    divisor: int | None,
) -> Setting:  # fmt: skip
    options = {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
    return _pool(x, window, stride, padding, {**options, "divisor": divisor})


def _pool(x: Tensor, window: Any, stride: Any, padding: Any, options: dict[str, Any]) -> Setting:
    taps = per_axis("kernel_size", spread("kernel_size", window), x.ndim - 2)
    steps = taps if stride is None or plain("stride", stride) == () else spread("stride", stride)
    placed = {"window": taps, "stride": steps, "padding": spread("padding", padding)}
    return Setting(layout_of(x), {**placed, **options}, tuple(x.shape))


def spread(name: str, value: Any) -> Any:
    """In PyTorch a sequence of one entry stands for every axis."""
    value = plain(name, value)
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value


def batched(rank: int, input: Tensor, floating: bool = True) -> Tensor:
    check("input", input, floating)
    if input.ndim not in (rank + 1, rank + 2):
        raise ValueError(
            f"input must have {rank + 2} axes, or {rank + 1} without the batch; "
            f"got shape {tuple(input.shape)}"
        )
    return input if input.ndim == rank + 2 else input.unsqueeze(0)


def as_given(result: Tensor, input: Tensor) -> Tensor:
    return result if result.ndim == input.ndim else result.squeeze(0)
