"""The functions of `torch.nn.functional`; each rank's is made from one that takes the rank."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar, cast

import torch
from torch import Tensor, fx
from torch.nn import functional as theirs
from torch.overrides import handle_torch_function, has_torch_function_unary

from clconv.core.options import per_axis
from clconv.core.window import pads, spans
from clconv.ops.arguments import operation
from clconv.torch.autograd import AvgPool, ConvPass, MaxPool
from clconv.torch.settings import (
    as_given,
    avg_pool_setting,
    batched,
    conv_setting,
    max_pool_setting,
    spread,
)
from clconv.torch.tensors import autocast, is_recorded, is_traced

# Function.apply has no annotations.
# mypy: allow-untyped-calls
Ints: TypeAlias = int | Sequence[int]
P = ParamSpec("P")
R = TypeVar("R")


def conv(
    rank: int, input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1,
    padding: Ints | str = 0, dilation: Ints = 1, groups: int = 1, *, padding_mode: str = "zeros",
    algorithm: str = "auto",
) -> Tensor:  # fmt: skip
    x, weight, bias = batched(rank, autocast(input)), autocast(weight), autocast(bias)
    placing = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    setting = conv_setting(x, weight, bias, None, algorithm, **placing, padding_mode=padding_mode)
    return as_given(ConvPass.apply(setting, "y", x, weight, bias), input)


def conv_transpose(
    rank: int, input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1,
    padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, dilation: Ints = 1, *,
    algorithm: str = "auto",
) -> Tensor:  # fmt: skip
    x, weight, bias = batched(rank, autocast(input)), autocast(weight), autocast(bias)
    extra = per_axis("output_padding", spread("output_padding", output_padding), rank, least=0)
    # Whole strides of it hold windows of their own; as inputs of zeros, these keep the sizes of
    # the forward and the transposed passes in step.
    steps = per_axis("stride", spread("stride", stride), rank)
    if any(cells >= step for cells, step in zip(extra, steps)):
        more = [n for cells, step in zip(extra, steps) for n in (cells // step, 0)]
        x = theirs.pad(x, more[::-1])
        extra = tuple(cells % step for cells, step in zip(extra, steps))
    placing = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    setting = conv_setting(x, weight, bias, extra, algorithm, **placing)
    return as_given(ConvPass.apply(setting, "x", x, weight, bias), input)


def max_pool(
    rank: int, input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0,
    dilation: Ints = 1, ceil_mode: bool = False, return_indices: bool = False,
) -> Any:  # fmt: skip
    # Autocast makes PyTorch's 3-D pools float32, but for the one that gives indices.
    is_widened = rank == 3 and not return_indices
    x = batched(rank, autocast(input, torch.float32) if is_widened else input, floating=False)
    setting = max_pool_setting(x, kernel_size, stride, padding, dilation, ceil_mode)
    found = tuple(as_given(one, input) for one in MaxPool.apply(setting, x, bool(return_indices)))
    return found if return_indices else found[0]


def avg_pool(
    rank: int, input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Tensor:  # fmt: skip
    x = batched(rank, autocast(input, torch.float32) if rank == 3 else input)
    rules = (ceil_mode, count_include_pad, divisor_override)
    setting = avg_pool_setting(x, kernel_size, stride, padding, *rules)
    return as_given(AvgPool.apply(setting, x, False), input)


_OURS: dict[str, Callable[..., Any]] = {
    one.__name__: one for one in (conv, conv_transpose, max_pool, avg_pool)
}


def is_exported(*operands: Any) -> bool:
    """Whether a call is being written down for use elsewhere, and so must be PyTorch's own."""
    if torch.compiler.is_exporting():
        return True
    if torch.compiler.is_dynamo_compiling():
        return False
    is_symbolic = any(isinstance(one, fx.Proxy) for one in operands)
    return is_symbolic or is_traced() or is_recorded(*operands)


def serve(name: str, rank: int, *args: Any, **options: Any) -> Any:
    """Calls one of the functions above. A subclass of Tensor gets to wrap the result."""
    tensors = [one for one in (*args, *options.values()) if isinstance(one, Tensor)]
    # One at a time, because the compiler answers wrongly for a list.
    if any(map(has_torch_function_unary, tensors)):
        return _serve_subclass(tensors, name, rank, *args, **options)
    return _serve_plain(name, rank, *args, **options)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _serve_plain(name: str, rank: int, *args: Any, **options: Any) -> Any:
    return _OURS[name](rank, *args, **options)


# A compiled graph fails if it hands a subclass to a custom operator, as of PyTorch 2.13.
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _serve_subclass(tensors: list[Tensor], name: str, rank: int, *args: Any, **options: Any) -> Any:
    ours = partial(_OURS[name], rank)
    # Some subclasses read it.
    vars(ours)["__name__"] = f"{name}{rank}d"
    return handle_torch_function(ours, tensors, *args, **options)


def _original(name: str, rank: int, given: dict[str, Any]) -> Any:
    mode = given.pop("padding_mode", "zeros")
    if mode != "zeros":
        stride, dilation = (
            per_axis(key, spread(key, given.get(key, 1)), rank) for key in ("stride", "dilation")
        )
        span = spans(given["weight"].shape[2:], dilation)
        padding = spread("padding", given.pop("padding", 0))
        ends = zip(*pads(padding, given["input"].shape[-rank:], span, stride))
        given["input"] = theirs.pad(given["input"], sum(reversed(list(ends)), ()), mode)
    given = {key: value for key, value in given.items() if value is not None}
    return getattr(theirs, f"{name}{rank}d")(given.pop("input"), **given)


def _of_rank(function: Callable[Concatenate[int, P], R], rank: int) -> Callable[P, R]:
    name, parameters = function.__name__, signature(partial(function, rank)).parameters
    shown = signature(function).replace(
        parameters=[one for key, one in parameters.items() if key != "algorithm"]
    )
    keys = list(shown.parameters)

    def ranked(*args: P.args, **kwargs: P.kwargs) -> R:
        if is_exported(*args, *kwargs.values()):
            return cast(R, _original(name, rank, {**dict(zip(keys, args)), **kwargs}))
        return cast(R, serve(name, rank, *args, **kwargs))

    ranked.__name__ = ranked.__qualname__ = f"{name}{rank}d"
    ranked.__doc__ = f"As `torch.nn.functional.{ranked.__name__}`, on CPU tensors."
    vars(ranked)["__signature__"] = shown
    return operation(ranked)


conv1d, conv2d, conv3d = (_of_rank(conv, rank) for rank in (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = (
    _of_rank(conv_transpose, rank) for rank in (1, 2, 3)
)
max_pool1d, max_pool2d, max_pool3d = (_of_rank(max_pool, rank) for rank in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (_of_rank(avg_pool, rank) for rank in (1, 2, 3))
