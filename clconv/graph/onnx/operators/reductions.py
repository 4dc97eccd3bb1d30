"""Operators that fold axes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clconv.core.elements import element, is_float
from clconv.graph import make
from clconv.graph.nodes import Node
from clconv.graph.onnx.operators.operator import Ints, Operator, along, axes_of, computed, settings


def _fold(kind: str, x: Node, axes: Ints) -> Node:
    if not axes:
        return x
    if all(x.shape[axis] for axis in axes):
        return make.reduce(kind, x, axes)
    shape = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    return make.constant(np.full(shape, _of_no_cells(kind, x), x.dtype))


def _of_no_cells(kind: str, x: Node) -> float:
    if is_float(x.dtype):
        return {"sum": 0, "mean": np.nan, "max": -np.inf, "min": np.inf}[kind]
    least, most = (0, 1) if x.dtype.kind == "b" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return {"max": least, "min": most}.get(kind, 0)


def _sum_of_squares(x: Node, axes: Ints) -> Node:
    return _fold("sum", make.apply("multiply", x, x), axes)


def _length(x: Node, axes: Ints) -> Node:
    # The squares of halves overflow from 256 on.
    wide = make.apply("copy", x, dtype=np.float32) if element(x.dtype).codec else x
    root = computed("sqrt", _sum_of_squares(wide, axes))
    return root if root.dtype == x.dtype else make.apply("copy", root, dtype=x.dtype)


def _without(x: Node, axes: Ints) -> Node:
    return make.reshape(x, [length for axis, length in enumerate(x.shape) if axis not in axes])


def _reduction(fold: Callable[[Node, Ints], Node]) -> Operator:
    def build(
        x: Node, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Node:
        axes = axes_of(x.ndim, axes or ([] if noop_with_empty_axes else range(x.ndim)))
        return fold(x, axes) if keepdims else _without(fold(x, axes), axes)

    return Operator(build, settings("axes"))


def _place(
    kind: str, x: Node, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Node:
    axis = make.axis_of(x, axis)
    if select_last_index:
        from_end = make.reduce(kind, along(x, axis, slice(None, None, -1)), [axis])
        found = make.apply("subtract", make.constant(np.int64(x.shape[axis] - 1)), from_end)
    else:
        found = make.reduce(kind, x, [axis])
    return found if keepdims else _without(found, [axis])


OPERATORS = {
    "ReduceSum": _reduction(partial(_fold, "sum")),
    "ReduceMean": _reduction(partial(_fold, "mean")),
    "ReduceMax": _reduction(partial(_fold, "max")),
    "ReduceMin": _reduction(partial(_fold, "min")),
    "ReduceL1": _reduction(lambda x, axes: _fold("sum", make.apply("absolute", x), axes)),
    "ReduceL2": _reduction(_length),
    "ReduceSumSquare": _reduction(_sum_of_squares),
    "ArgMax": Operator(partial(_place, "argmax")),
    "ArgMin": Operator(partial(_place, "argmin")),
    "GlobalAveragePool": Operator(lambda x: _fold("mean", x, range(2, x.ndim))),
    "GlobalMaxPool": Operator(lambda x: _fold("max", x, range(2, x.ndim))),
}
