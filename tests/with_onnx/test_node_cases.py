"""ONNX's own node cases, from the installed package. Each is either refused or right."""

import warnings

import numpy as np
import onnx
import pytest
from helpers import widened
from onnx.backend.test.loader import load_model_tests

import clconv
from clconv.core.elements import is_float
from clconv.core.job import Operand
from clconv.graph.onnx.reader import read

#: Of the float32 cases for these operators, 85% must run.
PROMISED = {
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"),
    *("BatchNormalization", "InstanceNormalization", "GroupNormalization", "LayerNormalization"),
    *("Relu", "LeakyRelu", "PRelu", "Elu", "Sigmoid", "Tanh", "Gelu", "Erf", "HardSigmoid"),
    *("HardSwish", "Softplus", "Clip", "Softmax", "LogSoftmax", "Add", "Sub", "Mul", "Div"),
    *("Min", "Max", "Pow", "Sqrt", "Exp", "Log", "Neg", "Abs", "Concat", "Split", "Slice", "Pad"),
    *("Resize", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Cast", "Gemm"),
    *("MatMul", "ReduceMean", "ReduceSum", "ReduceMax", "ArgMax"),
}


def array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def is_accepted(case):
    try:
        model = read(case.model)
        arrays = zip(model.inputs, map(array, case.data_sets[0][0]))
        given = {
            port.name: one if port.is_setting else Operand(one.shape, one.dtype)
            for port, one in arrays
        }
        model.graph(given, None)
    except clconv.UnsupportedException:
        return False
    return True


def is_promised(case):
    graph = case.model.graph
    is_float32 = graph.input and graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    return is_float32 and {node.op_type for node in graph.node} <= PROMISED


with warnings.catch_warnings():
    # The cases compute their expected values as they load, overflows included.
    warnings.simplefilter("ignore")
    CASES = load_model_tests(kind="node")
ACCEPTED = {case.name: case for case in CASES if is_accepted(case)}


def test_most_promised_cases_run():
    promised = [case for case in CASES if is_promised(case)]
    assert {node.op_type for case in promised for node in case.model.graph.node} == PROMISED
    assert sum(case.name in ACCEPTED for case in promised) >= 0.85 * len(promised)


@pytest.mark.parametrize("name", ACCEPTED)
def test_case(name):
    case = ACCEPTED[name]
    net = clconv.Network(case.model)
    for inputs, outputs in case.data_sets:
        found = net(*map(array, inputs))
        found = found if isinstance(found, tuple) else (found,)
        for got, want in zip(found, map(array, outputs), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if is_float(want.dtype):
                np.testing.assert_allclose(
                    widened(got), widened(want), case.rtol, least_error(case, want.dtype)
                )
            else:
                np.testing.assert_array_equal(got, want)


def least_error(case, dtype):
    """Spelled out as log(sum(exp(x))), a log-softmax rounds to zero what is below epsilon."""
    is_spelled_out = "small_log_probability" in case.name and "expanded" in case.name
    return np.finfo(dtype).eps if is_spelled_out else case.atol
