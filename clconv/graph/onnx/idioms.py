"""What an exporter spells with operators that the device lacks, though it has the whole."""

from clconv.core.elements import is_float
from clconv.graph.onnx.statements import Body, Statement

#: From here on, softplus(x) and x are the same in float32.
_LINEAR_FROM = 16


def simplified(body: Body) -> Body:
    """PyTorch writes ``where(x * b > threshold, x, softplus(x * b) / b)`` for fear of overflow.
    The device's softplus does not overflow, so the last term is enough."""
    makers = {name: one for one in body.statements for name in one.outputs}

    def operands(name: str, operator: str) -> tuple[str, ...]:
        one = makers.get(name)
        return one.inputs if one and one.operator == operator and not one.flaw else ()

    def number(name: str) -> float:
        """NaN, which no comparison accepts, unless it is a constant scalar."""
        array = body.constants.get((*operands(name, "CastLike"), name)[0])
        if array is None or array.ndim or not is_float(array.dtype):
            return float("nan")
        return float(array)

    def is_guard(one: Statement) -> bool:
        if one.operator != "Where" or one.flaw or not operands(one.inputs[0], "Greater"):
            return False
        condition, x, smooth = one.inputs
        scaled, threshold = operands(condition, "Greater")
        if scaled != x:
            product, quotient = operands(scaled, "Mul"), operands(smooth, "Div")
            if not (product[:1] == (x,) and quotient and number(product[1]) == number(quotient[1])):
                return False
            smooth = quotient[0]
        return operands(smooth, "Softplus") == (scaled,) and number(threshold) >= _LINEAR_FROM

    statements = (
        one._replace(operator="Identity", inputs=one.inputs[2:]) if is_guard(one) else one
        for one in body.statements
    )
    return body._replace(statements=tuple(statements))
