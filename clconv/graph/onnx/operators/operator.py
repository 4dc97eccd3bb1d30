"""A row of the table of operators, and what the operators' functions share."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from clconv.core.elements import BFLOAT16, DType
from clconv.core.formula import OPERATIONS
from clconv.graph import make, nodes
from clconv.graph.nodes import Node

#: A tensor, or a sequence of them.
Value: TypeAlias = Node | list[Node]
Ints: TypeAlias = Sequence[int]
#: The types that data may have, by ONNX's codes.
TYPES: dict[int, DType] = {
    onnx.helper.np_dtype_to_tensor_dtype(dtype): dtype
    for dtype in map(np.dtype, "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split())  # noqa: SIM905
}
# Before 1.19, onnx reads and folds bfloat16 as other types.
if onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16) == BFLOAT16:
    TYPES[onnx.TensorProto.BFLOAT16] = BFLOAT16


class Role(Enum):
    """What an operator does with an input, and what its function is given."""

    #: A node.
    DATA = auto()
    #: A flat list of numbers, like an attribute. It may come from an input of the model.
    SETTING = auto()
    #: An array, which the host must know without making a setting of an input.
    CONSTANT = auto()
    #: A node whose cells are not read.
    SHAPE = auto()


@dataclass(frozen=True)
class Operator:
    """`build` takes the inputs by position and the attributes by name, so one parameter serves an
    attribute that became an input. If it asks, it also gets the `opset`, the `count` of outputs
    and the network's `dtype`. It returns a value, or a tuple for several outputs."""

    build: Callable[..., Any]
    #: By parameter, where it is not DATA.
    roles: Mapping[str, Role] = field(default_factory=dict)
    #: By attribute, the values that are supported.
    choices: Mapping[str, Collection[Any]] = field(default_factory=dict)
    #: How many it can give; None for any number.
    outputs: int | None = 1
    #: Whether `build` makes constants of constants, without ONNX's evaluator.
    takes_constants: bool = False
    #: Why it cannot run whatever the shapes are, from its attributes and constant inputs by name.
    check: Callable[[Mapping[str, Any]], str] | None = None

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.build).parameters

    def _input_name(self, position: int) -> str:
        names = list(self._parameters)
        return names[position] if position < len(names) else ""

    def role(self, position: int) -> Role:
        return self.roles.get(self._input_name(position), Role.DATA)

    def refusals(
        self, attributes: Mapping[str, Any], are_data: Sequence[bool],
        constants: Mapping[int, NDArray[Any]],
    ) -> list[str]:  # fmt: skip
        reasons = [
            f"its input {self._input_name(i)!r} is computed from data, which stays on the device"
            for i, is_data in enumerate(are_data)
            if is_data and self.role(i) in (Role.SETTING, Role.CONSTANT)
        ]
        for key, value in attributes.items():
            if key not in self._parameters:
                reasons.append(f"the attribute {key} is not supported")
            elif key in self.choices and value not in self.choices[key]:
                shown = type_name(value) if self.choices[key] is TYPES else repr(value)
                reasons.append(f"{key}={shown} is not supported")
        known = {self._input_name(i): array for i, array in constants.items()}
        if self.check and (reason := self.check({**known, **attributes})):
            reasons.append(reason)
        return reasons

    def results(
        self, inputs: Sequence[Value | None], attributes: Mapping[str, Any], facts: dict[str, Any]
    ) -> tuple[Value, ...]:
        arguments = [_argument(value, self.role(i)) for i, value in enumerate(inputs)]
        asked = {key: fact for key, fact in facts.items() if key in self._parameters}
        found = self.build(*arguments, **attributes, **asked)
        return found if isinstance(found, tuple) else (found,)


def _argument(value: Value | None, role: Role) -> Any:
    if not isinstance(value, Node) or role in (Role.DATA, Role.SHAPE):
        return value
    return values_of(value) if role == Role.CONSTANT else values_of(value).ravel().tolist()


def settings(*names: str) -> dict[str, Role]:
    return dict.fromkeys(names, Role.SETTING)


def type_code(dtype: DType) -> int:
    if dtype == BFLOAT16:
        return onnx.TensorProto.BFLOAT16
    return onnx.helper.np_dtype_to_tensor_dtype(dtype)


def type_name(code: int) -> str:
    names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    return str(names.get(code, code))


def is_constant(x: Node) -> bool:
    return isinstance(x.op, nodes.Constant)


def values_of(x: Node) -> NDArray[Any]:
    assert isinstance(x.op, nodes.Constant)
    return x.op.array


def computed(operation: str, *operands: Node | float) -> Node:
    """`make.apply` for floating cells. Of constants it makes a constant, in float64."""
    each = [one if isinstance(one, Node) else make.constant(one) for one in operands]
    if not all(map(is_constant, each)):
        return make.apply(operation, *each)
    with np.errstate(all="ignore"):
        arrays = (values_of(one).astype(np.float64) for one in each)
        return make.constant(OPERATIONS[operation].reference(*arrays))


def cast(x: Node, dtype: DType) -> Node:
    if x.dtype == dtype:
        return x
    if is_constant(x):
        return make.constant(values_of(x).astype(dtype))
    return make.apply("copy", x, dtype=dtype)


def axes_of(rank: int, axes: Ints) -> list[int]:
    """Counted from the start."""
    found = [axis + rank if axis < 0 else axis for axis in axes]
    if len(set(found)) < len(found) or not all(0 <= axis < rank for axis in found):
        raise ValueError(f"{list(axes)} are not distinct axes of an array that has {rank}")
    return found


def along(x: Node, axis: int, part: slice) -> Node:
    return make.sliced(x, [*[slice(None)] * make.axis_of(x, axis), part])


def check_broadcast(what: str, one: Node, x: Node) -> None:
    """For an operand that may not enlarge `x`."""
    if np.broadcast_shapes(one.shape, x.shape) != x.shape:
        raise ValueError(f"{what} {one.shape} does not broadcast to {x.shape}")
