"""Making nodes. Each function checks its shapes, and raises `ValueError` if they do not fit.

Axes may count from the end. A floating node has the type of its first input.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from clconv.core.elements import DType, is_float, sum_type
from clconv.core.expression import Expression
from clconv.core.formula import OPERATIONS, Formula, Term
from clconv.core.options import Shape
from clconv.core.window import Window
from clconv.errors import UnsupportedException
from clconv.families.resample.job import AxisTable, resampled_shape
from clconv.graph import nodes
from clconv.graph.nodes import Node


def given(name: str, shape: Shape, dtype: DType) -> Node:
    return Node(nodes.Input(name), (), shape, dtype, name)


def constant(values: ArrayLike) -> Node:
    """It keeps its own type until a step reads it, so that folding rounds only once."""
    array = np.asarray(values)
    return Node(nodes.Constant(array), (), array.shape, array.dtype)


def apply(operation: str, *operands: Node | float, dtype: DTypeLike | None = None) -> Node:
    """One of core.formula.OPERATIONS, with broadcasting; "copy" with a `dtype` is a cast.

    By default the result has the type of the first operand that is no constant.
    """
    inputs = tuple(one if isinstance(one, Node) else constant(one) for one in operands)
    own = min(inputs, key=lambda one: isinstance(one.op, nodes.Constant)).dtype
    if not is_float(own) and not OPERATIONS[operation].whole_text:
        raise UnsupportedException(f"{operation} needs floating cells, got {own}")
    shape = np.broadcast_shapes(*(one.shape for one in inputs))
    term = Term(operation, tuple(f"source{i}" for i in range(len(inputs))))
    op = nodes.Apply(Expression(Formula((term,))))
    return Node(op, inputs, shape, own if dtype is None else np.dtype(dtype))


def conv(
    x: Node, w: Node, bias: Node | None, window: Window, groups: int, transposed: bool = False
) -> Node:
    """Filters lie as in PyTorch. A transposed one's `window` goes from the result to `x`."""
    _check_floating("a convolution", x)
    takes, makes = w.shape[1] * groups, w.shape[0]
    if transposed:
        takes, makes = makes, takes
    if x.ndim != w.ndim or x.shape[1] != takes or w.shape[0] % groups:
        raise ValueError(
            f"filters {w.shape} in {groups} groups take {w.ndim} axes and {takes} channels, "
            f"but the input is {x.shape}"
        )
    if bias and bias.shape != (makes,):
        raise ValueError(f"the bias must have shape {(makes,)}, got {bias.shape}")
    op = nodes.Conv(window, groups, transposed, has_bias=bias is not None)
    shape = (x.shape[0], makes, *(window.size if transposed else window.out))
    return Node(op, (x, w, bias) if bias else (x, w), shape, x.dtype)


def pool(kind: str, x: Node, window: Window, count_include_pad: bool = False) -> Node:
    """`kind` is "max" or "avg"."""
    op = nodes.Pool(kind, window, count_include_pad)
    return Node(op, (x,), (*x.shape[:2], *window.out), x.dtype)


def reduce(kind: str, x: Node, axes: Sequence[int]) -> Node:
    """See `nodes.Reduce`. The place of an extreme is that of the first."""
    folded = tuple(sorted({axis_of(x, axis) for axis in axes}))
    if kind not in ("sum", "mean") and not all(x.shape[axis] for axis in folded):
        raise ValueError(f"the {kind} over axes {folded} of {x.shape} has no cell to take")
    if kind == "mean":
        _check_floating("a mean", x)
    shape = tuple(1 if axis in folded else length for axis, length in enumerate(x.shape))
    dtype = np.dtype(np.int64) if kind.startswith("arg") else x.dtype
    return Node(nodes.Reduce(kind, folded), (x,), shape, dtype)


def softmax(x: Node, axis: int, logarithm: bool = False) -> Node:
    _check_floating("softmax", x)
    return Node(nodes.Softmax(axis_of(x, axis), logarithm), (x,), x.shape, x.dtype)


def layer_norm(x: Node, scale: Node, shift: Node, epsilon: float) -> Node:
    """Along the last axis, whose length `scale` and `shift` have."""
    _check_floating("a norm", x)
    if not scale.shape == shift.shape == x.shape[-1:]:
        raise ValueError(f"a scale {scale.shape} and a shift {shift.shape} do not fit {x.shape}")
    return Node(nodes.LayerNorm(epsilon), (x, scale, shift), x.shape, x.dtype)


def statistics(x: Node, groups: int, epsilon: float) -> tuple[Node, Node, Node]:
    """For each image and channel: its group's mean, what rounding took from that, and
    ``1 / sqrt(variance + epsilon)``. They broadcast against `x`."""
    _check_floating("a norm", x)
    if x.ndim < 2 or groups < 1 or x.shape[1] % groups:
        raise ValueError(f"{groups} groups do not divide the channels of {x.shape}")
    each = (*x.shape[:2], *(1,) * (x.ndim - 2))
    found = Node(nodes.Statistics(groups, epsilon), (x,), (3, *each), sum_type(x.dtype))
    mean, rest, scale = (reshape(sliced(found, [slice(i, i + 1)]), each) for i in range(3))
    return mean, rest, scale


def group_norm(x: Node, groups: int, epsilon: float, scale: Node, shift: Node) -> Node:
    """`scale` and `shift` have a number for each channel. An instance norm has a group for each."""
    if x.ndim < 2 or not scale.shape == shift.shape == x.shape[1:2]:
        raise ValueError(f"a scale {scale.shape} and a shift {shift.shape} do not fit {x.shape}")
    if image := _regrouped(x, groups):
        # PyTorch exports a group norm as an instance norm of the image as (N, groups, -1).
        wide = (groups, image.shape[1] // groups)
        scale, shift = (
            reshape(broadcast(reshape(one, (groups, 1)), wide), image.shape[1:2])
            for one in (scale, shift)
        )
        return reshape(_group_norm(image, groups, epsilon, scale, shift), x.shape)
    return _group_norm(x, groups, epsilon, scale, shift)


def _regrouped(x: Node, groups: int) -> Node | None:
    if not isinstance(x.op, nodes.Reshape) or groups != x.shape[1]:
        return None
    (image,) = x.inputs
    is_image = image.ndim > 2 and image.shape[0] == x.shape[0] and image.shape[1] % groups == 0
    return image if is_image else None


def _group_norm(x: Node, groups: int, epsilon: float, scale: Node, shift: Node) -> Node:
    mean, rest, inverse = statistics(x, groups, epsilon)
    centred = apply("subtract", apply("subtract", x, mean), rest)
    scale, shift = (reshape(one, mean.shape[1:]) for one in (scale, shift))
    return apply("add", apply("multiply", apply("multiply", centred, inverse), scale), shift)


def matmul(a: Node, b: Node) -> Node:
    """As ``numpy.matmul``, for two or more axes."""
    typed = b if isinstance(a.op, nodes.Constant) else a
    _check_floating("a matrix product", typed)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"matrices {a.shape} and {b.shape} cannot be multiplied")
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return Node(nodes.MatMul(), (a, b), shape, typed.dtype)


def reshape(x: Node, shape: Sequence[int]) -> Node:
    """With every length given."""
    shape = tuple(map(int, shape))
    if prod(shape) != x.size or min(shape, default=0) < 0:
        raise ValueError(f"shape {x.shape} cannot become {shape}")
    if isinstance(x.op, nodes.Constant):
        return constant(x.op.array.reshape(shape))
    if isinstance(x.op, nodes.Reshape):
        (x,) = x.inputs
    return x if shape == x.shape else Node(nodes.Reshape(), (x,), shape, x.dtype)


def transpose(x: Node, axes: Sequence[int]) -> Node:
    order = tuple(axis_of(x, axis) for axis in axes)
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"{tuple(axes)} is no order of the axes of {x.shape}")
    if isinstance(x.op, nodes.Constant):
        return constant(x.op.array.transpose(order))
    return Node(nodes.Transpose(order), (x,), tuple(x.shape[axis] for axis in order), x.dtype)


def sliced(x: Node, slices: Sequence[slice]) -> Node:
    """``x[slices]``, with any steps."""
    if isinstance(x.op, nodes.Constant):
        return constant(x.op.array[tuple(slices)])
    every = (*slices, *[slice(None)] * (x.ndim - len(slices)))
    ranges = tuple(range(length)[one] for length, one in zip(x.shape, every))
    if ranges == tuple(map(range, x.shape)):
        return x
    return Node(nodes.Slice(ranges), (x,), tuple(map(len, ranges)), x.dtype)


def broadcast(x: Node, shape: Shape) -> Node:
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"shape {x.shape} does not broadcast to {shape}")
    if isinstance(x.op, nodes.Constant):
        return constant(np.broadcast_to(x.op.array, shape))
    return x if shape == x.shape else Node(nodes.Broadcast(), (x,), shape, x.dtype)


def concat(parts: Sequence[Node], axis: int) -> Node:
    first = min(parts, key=lambda one: isinstance(one.op, nodes.Constant))
    axis = axis_of(first, axis)
    if len({(one.ndim, *one.shape[:axis], *one.shape[axis + 1 :]) for one in parts}) > 1:
        shapes = ", ".join(str(one.shape) for one in parts)
        raise ValueError(f"shapes {shapes} cannot be joined along axis {axis}")
    shape = (*first.shape[:axis], sum(one.shape[axis] for one in parts), *first.shape[axis + 1 :])
    filled = tuple(one for one in parts if one.shape[axis]) or (first,)
    return first if filled == (first,) else Node(nodes.Concat(axis), filled, shape, first.dtype)


def resample(x: Node, tables: Sequence[AxisTable | None], fill: Any = 0) -> Node:
    """With a table, or None, for each axis; see families/resample/job.py."""
    needed = tuple(map(_simplest, tables, x.shape))
    if not any(needed):
        return x
    if any(table and table.share for table in needed):
        _check_floating("linear resizing", x)
    return Node(nodes.Resample(needed, fill), (x,), resampled_shape(x.shape, needed), x.dtype)


def _simplest(table: AxisTable | None, length: int) -> AxisTable | None:
    if table and not any(table.share):
        return None if table.first == tuple(range(length)) else AxisTable(table.first)
    return table


def axis_of(x: Node, axis: int) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"shape {x.shape} has no axis {axis}")
    return int(axis) % x.ndim


def _check_floating(what: str, x: Node) -> None:
    if not is_float(x.dtype):
        raise UnsupportedException(f"{what} needs floating cells, got {x.dtype}")
