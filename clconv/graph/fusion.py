"""Rewriting a graph, in place, so that it passes over memory fewer times."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import DType, common_type, float_limits, is_float, sum_type
from clconv.core.expression import Expression
from clconv.core.formula import Formula, Term
from clconv.core.options import Shape
from clconv.families.elementwise.formula import MOST_CONSTANTS, MOST_SOURCES
from clconv.families.resample.job import OUTSIDE, AxisTable
from clconv.graph import make, nodes
from clconv.graph.nodes import Graph, Node, in_order

#: A longer formula would take long to build.
_MOST_TERMS = 48
#: The largest of folded weights is at least so many times the least normal number.
_LEAST_NORMALS = 64
#: NumPy's names for the padding modes of a convolution.
_PADS = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
#: Says whether a node is a convolution that one reader may still add to.
_IsOpen = Callable[[Node], bool]


def fuse(graph: Graph) -> None:
    """Every `Apply` must have one term, as `make` gives it."""
    for node in in_order(graph.values()):
        _settle_empty(node)
    order = in_order(graph.values())
    uses = _uses(graph, order)

    def is_open(node: Node) -> bool:
        op = node.op
        return isinstance(op, nodes.Conv) and uses[node] == 1 and not op.has_residual

    for node in order:
        if isinstance(node.op, nodes.Conv):
            _fold_pad(node, node.op)
        elif isinstance(node.op, nodes.Apply) and len(node.inputs) == 2:
            operation = node.op.expression.formula.terms[0].operation
            if not _fold_into_filters(node, operation, is_open) and operation == "add":
                _take_as_residual(node, is_open)
    _join_formulas(graph)
    order = in_order(graph.values())
    uses = _uses(graph, order)
    for node in order:
        if isinstance(node.op, nodes.Apply) and len(node.inputs) == 1:
            (conv,) = node.inputs
            if isinstance(conv.op, nodes.Conv) and uses[conv] == 1 and not conv.op.activation:
                _become(node, conv, conv.op._replace(activation=node.op.expression), conv.inputs)
    _widen_sums(graph)


def _widen_sums(graph: Graph) -> None:
    """Squares and their sums overflow half precision, so those that only pass between formulas and
    sums keep the type of the sums."""
    order = in_order(graph.values())
    readers: dict[Node, list[nodes.Op | None]] = {node: [] for node in order}
    for node in order:
        for one in node.inputs:
            readers[one].append(node.op if is_float(node.dtype) else None)
    for node in (one for one in order if is_float(one.dtype) and one not in graph.values()):
        is_term = isinstance(node.op, nodes.Apply) and all(map(_is_sum, readers[node]))
        if is_term or (
            _is_sum(node.op) and all(isinstance(op, nodes.Apply) for op in readers[node])
        ):
            node.dtype = sum_type(node.dtype)


def _is_sum(op: nodes.Op | None) -> bool:
    return isinstance(op, nodes.Reduce) and op.kind in ("sum", "mean")


def _uses(graph: Graph, order: Iterable[Node]) -> Counter[Node]:
    return Counter([*graph.values(), *(one for node in order for one in node.inputs)])


def _become(node: Node, conv: Node, op: nodes.Conv, inputs: Iterable[Node]) -> bool:
    """`node` takes the place of `conv`, unless it broadcasts or converts that."""
    if fits := (node.shape, node.dtype) == (conv.shape, conv.dtype):
        node.op, node.inputs, node.name = op, tuple(inputs), conv.name
    return fits


def _settle_empty(node: Node) -> None:
    """No kernel runs on no cells."""
    if isinstance(node.op, nodes.Input | nodes.Constant):
        return
    if node.size == 0:
        value = 0.0
    elif node.inputs[0].size or isinstance(node.op, nodes.Conv | nodes.MatMul | nodes.Concat):
        return
    elif isinstance(node.op, nodes.Resample):
        value = node.op.fill
    else:
        value = 0.0 if isinstance(node.op, nodes.Reduce) and node.op.kind == "sum" else np.nan
    node.op, node.inputs = nodes.Constant(np.full(node.shape, value, node.dtype)), ()


def _fold_pad(node: Node, op: nodes.Conv) -> None:
    padded, *others = node.inputs
    if op.transposed or not isinstance(padded.op, nodes.Resample) or any(padded.op.tables[:2]):
        return
    (image,), window = padded.inputs, op.window
    for mode in _PADS:
        if padded.op.fill != 0 if mode == "zeros" else any(window.low + window.high):
            continue
        axes = zip(padded.op.tables[2:], image.shape[2:])
        found = [pads for table, length in axes if (pads := _pads_of(table, length, mode))]
        if len(found) == window.rank:
            low = tuple(own + more for own, (more, _) in zip(window.low, found))
            high = tuple(own + more for own, (_, more) in zip(window.high, found))
            window = replace(window, size=image.shape[2:], low=low, high=high)
            node.op, node.inputs = op._replace(window=window, padding_mode=mode), (image, *others)
            return


def _pads_of(table: AxisTable | None, length: int, mode: str) -> Shape | None:
    """The low and the high pad that the table stands for, if it is a pad of that mode."""
    if table is None:
        return 0, 0
    extra, whole = len(table.first) - length, tuple(range(length))
    fill = {"constant_values": OUTSIDE} if mode == "zeros" else {}
    for low in range(extra + 1) if length and not table.share else ():
        # The ends first, or a long table would take quadratic time.
        ends = table.first[low], table.first[low + length - 1]
        if ends == (0, length - 1) and table.first[low : low + length] == whole:
            wanted = np.pad(whole, (low, extra - low), _PADS[mode], **fill)  # type: ignore[call-overload]
            if tuple(wanted) == table.first:
                return low, extra - low
    return None


def _fold_into_filters(node: Node, operation: str, is_open: _IsOpen) -> bool:
    """A factor or a term for each channel, as a batch norm has."""
    conv, number = node.inputs
    if operation in ("add", "multiply") and isinstance(conv.op, nodes.Constant):
        conv, number = number, conv
    if not (is_open(conv) and isinstance(conv.op, nodes.Conv) and node.shape == conv.shape):
        return False
    arrays = [
        one.op.array for one in (number, *conv.inputs[1:]) if isinstance(one.op, nodes.Constant)
    ]
    channels = conv.shape[1]
    each = (1, channels, *(1,) * (conv.ndim - 2))
    if len(arrays) < len(conv.inputs) or np.broadcast_shapes(number.shape, each) != each:
        return False
    numbers, w, *rest = arrays
    numbers = np.broadcast_to(numbers, each).ravel().astype(np.float64)
    bias = rest[0].astype(np.float64) if rest else np.zeros(channels)
    if operation in ("add", "subtract"):
        bias = bias + numbers if operation == "add" else bias - numbers
    elif operation in ("multiply", "divide") and np.isfinite(numbers).all() and numbers.all():
        factors = numbers if operation == "multiply" else 1 / numbers
        grouped = w.reshape(
            conv.op.groups, w.shape[0] // conv.op.groups, w.shape[1], prod(w.shape[2:])
        )
        along = (1, -1) if conv.op.transposed else (-1, 1)
        scaled = grouped * factors.reshape(conv.op.groups, *along, 1)
        w, bias = scaled.reshape(w.shape).astype(sum_type(conv.dtype)), bias * factors
    else:
        return False
    if not _keeps_range(arrays[1], w, bias, conv.dtype):
        return False
    inputs = (conv.inputs[0], make.constant(w), make.constant(bias))
    return _become(node, conv, conv.op._replace(has_bias=True), inputs)


def _keeps_range(old: NDArray[Any], w: NDArray[Any], bias: NDArray[Any], dtype: DType) -> bool:
    """Whether folded filters neither overflow `dtype` nor sink towards its subnormal numbers."""
    limits = float_limits(dtype)
    before, after, shift = (float(abs(one).max(initial=0)) for one in (old, w, bias))
    least = min(before, _LEAST_NORMALS * float(limits.tiny))
    return least <= after and max(after, shift) <= float(limits.max)


def _take_as_residual(node: Node, is_open: _IsOpen) -> None:
    for conv, other in (node.inputs, node.inputs[::-1]):
        is_like = (other.shape, other.dtype) == (conv.shape, conv.dtype)
        if is_like and is_open(conv) and isinstance(conv.op, nodes.Conv):
            _become(node, conv, conv.op._replace(has_residual=True), (*conv.inputs, other))
            return


def _is_scalar(node: Node) -> bool:
    """Not minus zero, since a job with it would equal the job with zero."""
    if not isinstance(node.op, nodes.Constant) or node.size != 1:
        return False
    return bool(node.op.array.any() or not np.signbit(node.op.array).any())


def _join_formulas(graph: Graph) -> None:
    """A floating `Apply` joins the formula of its readers, if they all belong to one."""
    #: For each node, the roots of the formulas that read it, and any other readers.
    readers: dict[Node, set[Node | None]] = defaultdict(
        set, {out: {None} for out in graph.values()}
    )
    members: dict[Node, list[Node]] = {}
    for node in reversed(in_order(graph.values())):
        root = node
        if isinstance(node.op, nodes.Apply) and is_float(node.dtype):
            reader, *others = readers[node]
            if reader in members and not others and _may_join(node, members[reader]):
                root = reader
            members.setdefault(root, []).insert(0, node)
        for one in node.inputs:
            readers[one].add(root)
    for root, own in members.items():
        root.op, root.inputs = _formula_of(own)


def _operands(members: list[Node]) -> tuple[list[Node], list[Node]]:
    """The sources and the constants of a formula."""
    read = dict.fromkeys(one for node in members for one in node.inputs if one not in members)
    return [one for one in read if not _is_scalar(one)], list(filter(_is_scalar, read))


def _may_join(node: Node, members: list[Node]) -> bool:
    sources, constants = _operands([node, *members])
    (first, *others) = node.inputs
    # A formula would skip the rounding of a cast to a type that holds less.
    is_cast = not others and is_float(first.dtype)
    narrows = is_cast and common_type(first.dtype, node.dtype) != node.dtype
    return not narrows and (
        (node.shape, node.dtype) == (members[-1].shape, members[-1].dtype)
        and len(members) < _MOST_TERMS
        and len(sources) <= MOST_SOURCES
        and len(constants) <= MOST_CONSTANTS
    )


def _formula_of(members: list[Node]) -> tuple[nodes.Apply, tuple[Node, ...]]:
    sources, constants = _operands(members)
    kinds = (("source", sources), ("constant", constants), ("term", members))
    names = {node: f"{kind}{i}" for kind, own in kinds for i, node in enumerate(own)}
    terms = tuple(
        Term(
            node.op.expression.formula.terms[0].operation, tuple(names[one] for one in node.inputs)
        )
        for node in members
        if isinstance(node.op, nodes.Apply)
    )
    numbers = (one.op.array.item() for one in constants if isinstance(one.op, nodes.Constant))
    return nodes.Apply(Expression(Formula(terms), tuple(map(float, numbers)))), tuple(sources)
