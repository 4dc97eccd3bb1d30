"""Convolution and pooling."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core import window as windows
from clconv.core.elements import FLOAT32, is_float
from clconv.core.options import Shape, integer, per_axis
from clconv.core.window import MAX_RANK, Window
from clconv.errors import UnsupportedException
from clconv.families.pool.job import pool_options, pool_window
from clconv.graph import make
from clconv.graph.nodes import Node
from clconv.graph.onnx.operators.operator import Ints, Operator, cast
from clconv.graph.onnx.operators.resampling import picked

Pairs = list[tuple[int, int]]


def _placing(x: Node, taps: Ints, strides: Ints, dilations: Ints) -> tuple[Shape, Shape, Shape]:
    """The taps, the strides and the dilations, one for each spatial axis."""
    rank = len(taps)
    if rank < 1 or x.ndim != rank + 2:
        raise ValueError(
            f"a window {tuple(taps)} needs {rank + 2} axes, but the input is {x.shape}"
        )
    if rank > MAX_RANK:
        raise UnsupportedException(f"{rank} spatial axes are not supported")
    stride, dilation = (
        per_axis("strides", strides or 1, rank),
        per_axis("dilations", dilations or 1, rank),
    )
    return per_axis("the window", taps, rank), stride, dilation


def _pairs(pads: Ints, auto_pad: str, rank: int) -> Pairs:
    pads = per_axis("pads", pads, 2 * rank, 0) if pads and auto_pad == "NOTSET" else (0,) * 2 * rank
    return list(zip(pads[:rank], pads[rank:]))


def _padding(size: Shape, span: Shape, stride: Shape, pads: Ints, auto_pad: str) -> Pairs:
    if not auto_pad.startswith("SAME"):
        return _pairs(pads, auto_pad, len(size))
    less, more = windows.pads("same", size, span, stride)
    return list(zip(less, more) if auto_pad == "SAME_UPPER" else zip(more, less))


def _taps(w: Node, kernel_shape: Ints) -> Shape:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the filters are {w.shape}")
    return w.shape[2:]


def _conv(
    x: Node, w: Node, bias: Node | None = None, *, group: int = 1, kernel_shape: Ints = (),
    strides: Ints = (), dilations: Ints = (), pads: Ints = (), auto_pad: str = "NOTSET",
) -> Node:  # fmt: skip
    taps, stride, dilation = _placing(x, _taps(w, kernel_shape), strides, dilations)
    padding = _padding(x.shape[2:], windows.spans(taps, dilation), stride, pads, auto_pad)
    window = windows.sliding_window(x.shape[2:], taps, stride, padding, dilation)
    return make.conv(x, w, bias, window, integer("group", group, 1))


def _conv_transpose(
    x: Node, w: Node, bias: Node | None = None, *, group: int = 1, kernel_shape: Ints = (),
    strides: Ints = (), dilations: Ints = (), pads: Ints = (), auto_pad: str = "NOTSET",
    output_padding: Ints = (), output_shape: Ints = (),
) -> Node:  # fmt: skip
    taps, stride, dilation = _placing(x, _taps(w, kernel_shape), strides, dilations)
    size, rank = x.shape[2:], len(taps)
    extra = per_axis("output_padding", output_padding or 0, rank, 0)
    padding = _pairs(pads, auto_pad, rank)
    if output_shape or auto_pad.startswith("SAME"):
        # Some exporters put the batch and the channels in front.
        wanted = output_shape[-rank:] or [n * s for n, s in zip(size, stride)]
        whole = windows.transposed_window(size, taps, stride, 0, dilation, extra).size
        totals = [a - b for a, b in zip(whole, per_axis("output_shape", wanted, rank))]
        # Cells that no window reaches come at the end.
        extra = tuple(cells + max(-total, 0) for cells, total in zip(extra, totals))
        halves = [(max(total, 0) // 2, (max(total, 0) + 1) // 2) for total in totals]
        padding = halves if auto_pad == "SAME_UPPER" else [(more, less) for less, more in halves]
    window = windows.transposed_window(size, taps, stride, padding, dilation, extra)
    return make.conv(x, w, bias, window, integer("group", group, 1), transposed=True)


def _pool_window(
    x: Node, taps: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil_mode: int
) -> Window:
    taps, stride, dilation = _placing(x, taps, strides, dilations)
    padding = _padding(x.shape[2:], windows.spans(taps, dilation), stride, pads, auto_pad)
    overhangs = ceil_mode and auto_pad == "NOTSET"
    options = pool_options(taps, stride, padding, overhangs, dilation=dilation)
    return pool_window(x.shape[2:], options)


def _cells(window: Window) -> list[NDArray[Any]]:
    """For each axis, the coordinate that each output reads at each tap."""
    axes = zip(window.out, window.stride, window.taps, window.dilation, window.low)
    return [np.arange(o)[:, None] * s + np.arange(k) * e - low for o, s, k, e, low in axes]


def _average_pool(
    x: Node, *, kernel_shape: Ints, strides: Ints = (), dilations: Ints = (), pads: Ints = (),
    auto_pad: str = "NOTSET", ceil_mode: int = 0, count_include_pad: int = 0,
) -> Node:  # fmt: skip
    window = _pool_window(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if max(window.dilation) == 1:
        return make.pool("avg", x, window, bool(count_include_pad))
    return _dilated_mean(x, window, bool(count_include_pad))


def _dilated_mean(x: Node, window: Window, count_include_pad: bool) -> Node:
    """A depthwise layer, since the pool's kernels count cells as if they were neighbours."""
    if count_include_pad and any(np.greater(window.reach, window.padded)):
        # ONNX's own cases count the cells past the padding, and ONNX Runtime does not.
        raise UnsupportedException(
            "count_include_pad=1 is not supported where ceil_mode makes a dilated window overhang"
        )
    ends = zip(window.size, window.low, window.reach)
    padding = [(low, max(reach - size - low, 0)) for size, low, reach in ends]
    whole = windows.sliding_window(
        window.size, window.taps, window.stride, padding, window.dilation
    )
    channels = x.shape[1]
    filters = make.constant(np.full((channels, 1, *window.taps), 1 / window.tap_count))
    y = make.conv(x, filters, None, whole, channels)
    y = make.sliced(y, [slice(length) for length in (*x.shape[:2], *window.out)])
    real = [((cells >= 0) & (cells < n)).sum(1) for cells, n in zip(_cells(window), window.size)]
    factors = window.tap_count / reduce(np.multiply.outer, real)
    if count_include_pad or (factors == 1).all():
        return y
    return make.apply("multiply", y, make.constant(factors))


def _max_pool(
    x: Node, *, count: int, kernel_shape: Ints, strides: Ints = (), dilations: Ints = (),
    pads: Ints = (), auto_pad: str = "NOTSET", ceil_mode: int = 0, storage_order: int = 0,
) -> Node | tuple[Node, Node]:  # fmt: skip
    window = _pool_window(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    # ONNX's only other types have 8 bits.
    floating = x if is_float(x.dtype) else cast(x, FLOAT32)
    y = cast(make.pool("max", floating, window), x.dtype)
    return y if count == 1 else (y, _places(x, window, bool(storage_order)))


def _places(x: Node, window: Window, is_column_major: bool) -> Node:
    """The flat index in `x` of each window's first maximum, by an argmax over its cells."""

    def whole(operation: str, a: Node, b: Any) -> Node:
        return make.apply(operation, a, b if isinstance(b, Node) else make.constant(np.int64(b)))

    rank, images, every = window.rank, x.shape[:2], _cells(window)
    # A tap in the padding reads its window's nearest real cell.
    firsts = [np.where(cells >= 0, cells, size).min(1) for cells, size in zip(every, window.size)]
    lasts = [np.where(cells < size, cells, 0).max(1) for cells, size in zip(every, window.size)]
    real = (cells.clip(a[:, None], b[:, None]) for cells, a, b in zip(every, firsts, lasts))
    split = [length for pair in zip(window.out, window.taps) for length in pair]
    patches = make.reshape(picked(x, dict(enumerate(real, 2))), (*images, *split))
    order = (0, 1, *range(2, patches.ndim, 2), *range(3, patches.ndim, 2))
    rows = make.reshape(make.transpose(patches, order), (*images, *window.out, window.tap_count))
    rest = make.reshape(make.reduce("argmax", rows, [-1]), rows.shape[:-1])
    starts = np.arange(prod(images), dtype=np.int64) * prod(window.size)
    found = make.constant(starts.reshape(*images, *(1,) * rank))
    for axis in range(rank):
        later, lined = prod(window.taps[axis + 1 :]), (-1, *(1,) * (rank - 1 - axis))
        tap = whole("divide", rest, later)
        rest = whole("subtract", rest, whole("multiply", tap, later))
        at = whole("multiply", tap, window.dilation[axis])
        at = whole("add", at, every[axis][:, 0].reshape(lined))
        at = whole("maximum", at, firsts[axis].reshape(lined))
        pitch = prod(window.size[:axis] if is_column_major else window.size[axis + 1 :])
        found = whole("add", whole("multiply", at, pitch), found)
    return found


_CHOICES = {"auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}
OPERATORS = {
    "Conv": Operator(_conv, choices=_CHOICES),
    "ConvTranspose": Operator(_conv_transpose, choices=_CHOICES),
    "AveragePool": Operator(_average_pool, choices=_CHOICES),
    "MaxPool": Operator(_max_pool, choices=_CHOICES, outputs=2),
}
