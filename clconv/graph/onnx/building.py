"""Walking a model's nodes, for one set of input shapes."""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field

from clconv.core.elements import DType, is_float
from clconv.errors import UnsupportedException
from clconv.graph import make
from clconv.graph.nodes import Node
from clconv.graph.onnx.folding import folded
from clconv.graph.onnx.operators.operator import Value, cast, is_constant, values_of
from clconv.graph.onnx.statements import Body, Statement
from clconv.graph.onnx.support import OPERATORS, is_folded, refusal


@dataclass
class Walk:
    opset: int
    #: The type of all floating data, if one was asked for.
    dtype: DType | None
    #: The walk goes on past a node that cannot run, to name the others too.
    refusals: list[str] = field(default_factory=list)
    #: The nodes that need a refused one's result.
    unchecked: list[str] = field(default_factory=list)

    def through(self, body: Body, around: MutableMapping[str, Value]) -> list[Value | None]:
        """The body's outputs, with None for each that needs a refused node."""
        values = ChainMap({}, around)
        for name, array in body.constants.items():
            # An input takes the place of its default.
            if name not in around:
                values[name] = named(make.constant(array), name)
        for one in body.statements:
            if not all(name in values for name in one.inputs if name):
                self.unchecked.append(str(one))
                continue
            try:
                results = self._results(one, values)
            except UnsupportedException as error:
                self.refusals.append(f"{one}: {error}")
                continue
            except (ValueError, TypeError, IndexError, ArithmeticError) as error:
                raise ValueError(f"{one}: {error}") from error
            for name, result in zip(one.outputs, results):
                if name and result is not None:
                    values[name] = self.typed(result, one.name)
        return [values.get(name) for name in body.outputs]

    def typed(self, value: Value, name: str) -> Value:
        if isinstance(value, list):
            return [named(part, name) for part in value]
        if self.dtype is not None and is_float(value.dtype) and not is_constant(value):
            value = cast(value, self.dtype)
        return named(value, name)

    def _results(
        self, one: Statement, values: MutableMapping[str, Value]
    ) -> Sequence[Value | None]:
        inputs = [values[name] if name else None for name in one.inputs]
        are_data = [not all(map(is_constant, _nodes([value]))) for value in inputs]
        if reason := refusal(one, are_data, [node.dtype for node in _nodes(inputs)], {}):
            raise UnsupportedException(reason)
        if one.operator == "If":
            (condition,) = _nodes(inputs)
            taken = "then_branch" if values_of(condition).item() else "else_branch"
            return self.through(one.branches[taken], values)
        if is_folded(one, are_data):
            return folded(one, inputs, self.opset)
        facts = {"opset": self.opset, "count": len(one.outputs), "dtype": self.dtype}
        return OPERATORS[one.operator].results(inputs, one.attributes, facts)


def _nodes(values: Iterable[Value | None]) -> list[Node]:
    lists = (value if isinstance(value, list) else [value] for value in values)
    return [node for nodes in lists for node in nodes if node is not None]


def named(result: Node, name: str) -> Node:
    """Names `result` and the nodes that were made with it. All earlier ones have names."""
    waiting = [result]
    while waiting:
        node = waiting.pop()
        if not node.name:
            node.name = name
            waiting += node.inputs
    return result
