"""OpenVINO as a peer: on the CPU, and held to float32."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.families.conv.job import ConvProblem

#: Its threads spin for less than this after a call.
SPIN_SECONDS = 0.01


def load_openvino() -> Any:
    """OpenVINO, or None if it is not installed."""
    # Otherwise importing OpenVINO reports to its makers.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return import_module("openvino")
    except ImportError:
        return None


def compiled(openvino: Any, model: Any) -> Any:
    """`model` is one of OpenVINO's, or a file."""
    return openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def described(openvino: Any) -> str:
    """Its version, and the threads that it gives a model."""
    ops = import_module("openvino.opset13")
    x = ops.parameter([1], np.float32)
    model = compiled(openvino, openvino.Model([ops.relu(x)], [x]))
    return f"{openvino.__version__}, {model.get_property('INFERENCE_NUM_THREADS')} threads"


def forward_call(
    openvino: Any, problem: ConvProblem, x: NDArray[Any], w: NDArray[Any]
) -> Callable[[], Any]:
    """A model of one convolution with constant filters. Its arrays are in the problem's layout."""
    ops, window, layout = import_module("openvino.opset13"), problem.window, problem.layout
    batch, channels, spatial = layout.split(tuple(range(x.ndim)))
    order, back = (batch, channels, *spatial), layout.join(0, 1, tuple(range(2, x.ndim)))

    def transposed(node: Any, axes: tuple[int, ...]) -> Any:
        return node if list(axes) == sorted(axes) else ops.transpose(node, np.array(axes))

    filters, convolution = np.ascontiguousarray(w.transpose(order)), ops.convolution
    if problem.groups > 1:
        filters = filters.reshape(problem.groups, -1, *filters.shape[1:])
        convolution = ops.group_convolution
    images = ops.parameter(list(x.shape), np.float32)
    options = map(list, (window.stride, window.low, window.high, window.dilation))
    sums = convolution(transposed(images, order), ops.constant(filters), *options)
    model = openvino.Model([transposed(sums, back)], [images])
    request = compiled(openvino, model).create_infer_request()
    # As clconv does, it reads the input where it lies and reuses the result's memory.
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]
