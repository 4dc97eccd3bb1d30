"""Each pass of a layer, from tensors to tensors, with no autograd.

`torch.compile` calls them on stand-ins that hold no data. Those go to a custom operator, which the
compiled graph then calls on real tensors.
"""

from ast import literal_eval
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from clconv.core.layout import LAYOUTS, Layout
from clconv.core.options import Shape, per_axis
from clconv.core.window import pads, spans
from clconv.ops import conv, pool
from clconv.torch.tensors import in_layout, is_recorded, to_array, to_tensor


class Setting(NamedTuple):
    """One layer on one input. Shapes are in PyTorch's order."""

    layout: Layout
    options: Mapping[str, Any]
    x_shape: Shape
    w_shape: Shape = ()
    #: Set for a transposed convolution, where it and not `x_shape` gives the size of "x".
    output_padding: Any = None


def run(name: str, setting: Setting, *operands: Tensor) -> list[Tensor]:
    """The results of the pass `name`, which `compute` lists."""
    if not is_recorded(*operands):
        return compute(name, setting, *operands)
    recipe = repr((name, setting.layout.name, dict(setting.options), setting.output_padding))
    return list(_operator(recipe, list(operands), setting.x_shape, setting.w_shape))


def compute(name: str, setting: Setting, *operands: Tensor) -> list[Tensor]:
    layout, options = setting.layout, {**setting.options, "layout": setting.layout.name}
    arrays = [to_array(one, layout) for one in operands]
    x_shape = in_layout(setting.x_shape, layout)
    if name == "bias":
        w_shape = layout.join(operands[0].shape[1], 1, (1,) * (len(x_shape) - 2))
        return [to_tensor(conv.conv_grad_bias(arrays[0], w_shape, layout=layout.name), layout)]
    function: Callable[..., Any]
    if name == "w":
        function = partial(conv.conv_grad_weight, weight_shape=in_layout(setting.w_shape, layout))
    elif name == "x" and setting.output_padding is None:
        function = partial(conv.conv_grad_input, input_shape=x_shape)
    elif name == "x":
        function = partial(conv.conv_transpose, output_padding=setting.output_padding)
    elif name == "avg_pool_grad":
        function = partial(pool.avg_pool_grad, input_shape=x_shape)
    else:
        function = conv.conv if name == "y" else getattr(pool, name)
    found = function(*arrays, **options)
    return [to_tensor(one, layout) for one in (found if isinstance(found, tuple) else [found])]


@lru_cache(maxsize=1024)
def _parsed(recipe: str) -> tuple[str, str, dict[str, Any], Any]:
    name, layout, options, output_padding = literal_eval(recipe)
    return name, layout, options, output_padding


def _setting(recipe: str, x_shape: Sequence[int], w_shape: Sequence[int]) -> tuple[str, Setting]:
    name, layout, options, output_padding = _parsed(recipe)
    return name, Setting(LAYOUTS[layout], options, tuple(x_shape), tuple(w_shape), output_padding)


@torch.library.custom_op("clconv::layer_pass", mutates_args=())
def _operator(
    recipe: str, operands: list[Tensor], x_shape: Sequence[int], w_shape: Sequence[int]
) -> list[Tensor]:
    return compute(*_setting(recipe, x_shape, w_shape), *operands)


@_operator.register_fake
def _stand_ins(
    recipe: str, operands: list[Tensor], x_shape: Sequence[int], w_shape: Sequence[int]
) -> list[Tensor]:
    name, setting = _setting(recipe, x_shape, w_shape)
    first = operands[0]
    if name == "bias":
        return [first.new_empty(first.shape[1])]
    shape = _result_shape(name, setting, tuple(first.shape))
    order = in_layout(tuple(range(len(shape))), setting.layout)
    dtypes = [first.dtype, *[torch.int64] * setting.options.get("return_indices", False)]
    return [torch.empty_permuted(shape, order, dtype=one, device=first.device) for one in dtypes]


def _result_shape(name: str, setting: Setting, first: Shape) -> Shape:
    """Lengths may be symbolic. A job would fix them, and each new size would then be compiled."""
    transposes = name == "x" and setting.output_padding is not None
    if name == "w":
        return setting.w_shape
    if name in ("x", "max_pool_grad", "avg_pool_grad") and not transposes:
        return setting.x_shape
    options, (batch, channels, *size) = setting.options, first
    taps = options.get("window") or tuple(map(int, setting.w_shape[2:]))
    stride, dilation = (
        per_axis(key, options.get(key, 1), len(size)) for key in ("stride", "dilation")
    )
    span = spans(taps, dilation)
    axes = zip(size, span, stride, *pads(options["padding"], tuple(size), span, stride))
    if transposes:
        grown = ((n - 1) * step + reach - low - high for n, reach, step, low, high in axes)
        out = [n + extra for n, extra in zip(grown, setting.output_padding)]
        return (batch, setting.w_shape[1] * options["groups"], *out)
    out = []
    for n, reach, step, low, high in axes:
        last = n + low + high - reach
        if options.get("ceil_mode"):
            # One more window, unless it would start in the padding.
            last = torch.sym_min(last + step - 1, n + low - 1)  # type: ignore[no-untyped-call]
        out.append(last // step + 1)
    return (batch, setting.w_shape[0] if name == "y" else channels, *out)
