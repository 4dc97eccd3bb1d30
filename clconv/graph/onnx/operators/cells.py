"""Operators on single cells: arithmetic, activations and casts."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from clconv.core.elements import FLOAT32, DType, common_type, is_float
from clconv.errors import UnsupportedException
from clconv.graph import make
from clconv.graph.make import apply
from clconv.graph.nodes import Node
from clconv.graph.onnx.operators.operator import (
    TYPES,
    Operator,
    Role,
    cast,
    check_broadcast,
    is_constant,
    settings,
    values_of,
)

_POWERS: dict[float, Callable[[Node], Node]] = {
    1: lambda x: x,
    2: lambda x: apply("multiply", x, x),
    3: lambda x: apply("multiply", apply("multiply", x, x), x),
    0.5: lambda x: apply("sqrt", x),
    -1: lambda x: apply("divide", 1, x),
}


def _unary(operation: str) -> Operator:
    return Operator(lambda x: apply(operation, x))


def _chain(operation: str) -> Operator:
    return Operator(lambda *parts: reduce(partial(apply, operation), parts))


def _mean(*parts: Node) -> Node:
    return apply("divide", reduce(partial(apply, "add"), parts), len(parts))


def _power(x: Node, exponent: Node) -> Node:
    is_number = is_constant(exponent) and exponent.size == 1
    if is_number and (simple := _POWERS.get(values_of(exponent).item())):
        return make.reshape(simple(x), np.broadcast_shapes(x.shape, exponent.shape))
    if not is_float(x.dtype):
        raise UnsupportedException(f"a power needs floating cells, got {x.dtype}")
    return apply("power", x, exponent if is_constant(exponent) else cast(exponent, x.dtype))


def _clip(x: Node, low: Node | None = None, high: Node | None = None) -> Node:
    for operation, bound in (("maximum", low), ("minimum", high)):
        x = apply(operation, x, make.reshape(bound, ())) if bound else x
    return x


def _prelu(x: Node, slope: Node) -> Node:
    check_broadcast("the slope", slope, x)
    return apply("leaky_relu", x, slope)


def _selu(x: Node, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Node:
    return apply("multiply", apply("elu", x, alpha), gamma)


def _celu(x: Node, *, alpha: float = 1.0) -> Node:
    below = apply("divide", apply("minimum", x, 0), alpha)
    if alpha > 0:
        return apply("add", apply("relu", x), apply("elu", below, alpha))
    curve = apply("multiply", apply("subtract", apply("exp", below), 1), alpha)
    return apply("add", apply("relu", x), curve)


def _hard_sigmoid(x: Node, *, alpha: float = 0.2, beta: float = 0.5) -> Node:
    return apply("minimum", apply("relu", apply("add", apply("multiply", x, alpha), beta)), 1)


def _swish(x: Node, *, alpha: float = 1.0) -> Node:
    return apply("multiply", x, apply("sigmoid", x if alpha == 1 else apply("multiply", x, alpha)))


def _gelu(x: Node, *, approximate: str = "none") -> Node:
    if approximate == "tanh":
        # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel in the tail.
        twice = 2 * math.sqrt(2 / math.pi)
        factor = apply("add", apply("multiply", apply("multiply", x, x), 0.044715 * twice), twice)
        return apply("multiply", x, apply("sigmoid", apply("multiply", x, factor)))
    erf = apply("erf", apply("multiply", x, math.sqrt(0.5)))
    return apply("multiply", x, apply("multiply", apply("add", erf, 1), 0.5))


def _cast(
    x: Node, *, to: int, dtype: DType | None, saturate: int = 1, round_mode: str = "up"
) -> Node:
    """`saturate` and `round_mode` concern only floats of 8 bits."""
    return cast(x, dtype if dtype is not None and is_float(TYPES[to]) else TYPES[to])


def _cast_like(
    x: Node, like: Node, *, dtype: DType | None, saturate: int = 1, round_mode: str = "up"
) -> Node:
    if dtype is None or not is_float(like.dtype):
        return cast(x, like.dtype)
    if not is_constant(x):
        return cast(x, dtype)
    # The network's type must not round shape arithmetic.
    return cast(x, like.dtype if is_constant(like) else common_type(like.dtype, FLOAT32))


def _dropout(
    x: Node, ratio: Node | float | None = None, training_mode: Sequence[bool] | None = None,
    *, seed: int = 0,
) -> tuple[Node, Node]:  # fmt: skip
    drops = not (isinstance(ratio, Node) and is_constant(ratio) and not values_of(ratio).any())
    if drops and any(training_mode or ()):
        raise UnsupportedException("training mode is not supported")
    return x, make.constant(np.broadcast_to(True, x.shape))


OPERATORS = {
    "Add": _chain("add"),
    "Sub": _chain("subtract"),
    "Mul": _chain("multiply"),
    "Div": _chain("divide"),
    "Sum": _chain("add"),
    "Max": _chain("maximum"),
    "Min": _chain("minimum"),
    "Mean": Operator(_mean),
    "Pow": Operator(_power),
    "Clip": Operator(_clip),
    "Neg": _unary("negative"),
    "Abs": _unary("absolute"),
    "Sqrt": _unary("sqrt"),
    "Exp": _unary("exp"),
    "Log": _unary("log"),
    "Erf": _unary("erf"),
    "Tanh": _unary("tanh"),
    "Relu": _unary("relu"),
    "Sigmoid": _unary("sigmoid"),
    "Softplus": _unary("softplus"),
    "Reciprocal": Operator(lambda x: apply("divide", 1, x)),
    "LeakyRelu": Operator(lambda x, *, alpha=0.01: apply("leaky_relu", x, alpha)),
    "PRelu": Operator(_prelu),
    "Elu": Operator(lambda x, *, alpha=1.0: apply("elu", x, alpha)),
    "Selu": Operator(_selu),
    "Celu": Operator(_celu),
    "HardSigmoid": Operator(_hard_sigmoid),
    "HardSwish": Operator(lambda x: apply("multiply", x, _hard_sigmoid(x, alpha=1 / 6))),
    "Swish": Operator(_swish),
    "Mish": Operator(lambda x: apply("multiply", x, apply("tanh", apply("softplus", x)))),
    "Softsign": Operator(lambda x: apply("divide", x, apply("add", apply("absolute", x), 1))),
    "Gelu": Operator(_gelu, choices={"approximate": ("none", "tanh")}),
    "Cast": Operator(_cast, choices={"to": TYPES}),
    "CastLike": Operator(_cast_like, {"like": Role.SHAPE}, takes_constants=True),
    "Identity": Operator(lambda x: x, takes_constants=True),
    "Dropout": Operator(_dropout, settings("training_mode"), outputs=2, takes_constants=True),
}
