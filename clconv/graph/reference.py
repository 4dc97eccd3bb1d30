"""A graph as `make` gives it, in NumPy and float64."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import FLOAT64, is_float
from clconv.core.epilogue import Epilogue
from clconv.core.layout import LAYOUTS
from clconv.families.conv.job import ConvJob, ConvProblem
from clconv.families.conv.reference import conv_pass
from clconv.families.norm.layer_reference import layer_norm
from clconv.families.pool import reference as pools
from clconv.families.resample.reference import resample
from clconv.families.softmax.reference import softmax
from clconv.graph import nodes
from clconv.graph.nodes import Graph, Node, in_order


def evaluate(graph: Graph, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
    values: dict[Node, NDArray[Any]] = {}
    for node in in_order(graph.values()):
        if isinstance(node.op, nodes.Input):
            value = inputs[node.op.name]
        else:
            value = _value(node, *(values[one] for one in node.inputs))
        values[node] = np.asarray(value, FLOAT64 if is_float(node.dtype) else node.dtype)
    return [values[node] for node in graph.values()]


def _value(node: Node, *operands: NDArray[Any]) -> Any:
    op = node.op
    if isinstance(op, nodes.Constant):
        return op.array
    x, *others = operands
    match op:
        case nodes.Apply(expression):
            return expression.reference(*operands)
        case nodes.Conv():
            return _conv(node, op, *operands)
        case nodes.Pool(kind, window, count_include_pad):
            options: dict[str, Any] = {
                "stride": window.stride,
                "padding": tuple(zip(window.low, window.high)),
                "ceil_mode": any(map(int.__gt__, window.reach, window.padded)),
            }
            if kind == "max":
                return pools.max_pool(x, window.taps, dilation=window.dilation, **options)
            return pools.avg_pool(x, window.taps, count_include_pad=count_include_pad, **options)
        case nodes.Reduce(kind, axes):
            return getattr(x, kind)(axes[0] if kind.startswith("arg") else axes, keepdims=True)
        case nodes.Statistics(groups, epsilon):
            grouped, width = x.reshape(len(x), groups, -1), x.shape[1] // groups
            mean, variance = grouped.mean(-1), grouped.var(-1)
            rows = np.stack([mean, 0 * mean, (variance + epsilon) ** -0.5])
            return rows.repeat(width, -1).reshape(node.shape)
        case nodes.Softmax(axis, logarithm):
            return softmax(x, axis, logarithm)
        case nodes.LayerNorm(epsilon):
            return layer_norm(x, others[0], others[1], -1, epsilon)
        case nodes.Resample(tables, fill):
            return resample(x, tables, fill)
        case nodes.MatMul():
            return x @ others[0]
        case nodes.Concat(axis):
            return np.concatenate(operands, axis)
        case nodes.Transpose(axes):
            return x.transpose(axes)
        case nodes.Slice(ranges):
            return x[np.ix_(*ranges)]
        case nodes.Broadcast():
            return np.broadcast_to(x, node.shape)
    return x.reshape(node.shape)


def _conv(node: Node, op: nodes.Conv, *operands: NDArray[Any]) -> Any:
    way, layout = -1 if op.transposed else 1, LAYOUTS["channels_first"]
    channels, filters = (node.inputs[0].shape[1], node.shape[1])[::way]
    problem = ConvProblem(node.shape[0], channels, filters, op.groups, op.window, layout, FLOAT64)
    job = ConvJob(problem, "grad_input" if op.transposed else "forward", Epilogue(op.has_bias))
    return conv_pass(job, dict(zip(job.inputs, operands)))
