"""A PyTorch module as an ONNX model."""

import inspect
import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch

from clconv.core.interchange import as_tensor
from clconv.errors import UnsupportedException
from clconv.graph.onnx.operators.operator import type_code
from clconv.graph.onnx.tracing import CellGuard

#: The first with LayerNormalization.
_OPSET = 17


def exported(module: torch.nn.Module, examples: tuple[Any, ...]) -> onnx.ModelProto:
    """The module in eval mode, for the examples' shapes and no others.

    A trace records one path through Python and bakes in sizes that it took as plain numbers, so
    a model with dynamic axes could give wrong results in silence.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    if not examples:
        raise TypeError("an example of each of the module's inputs is needed")
    tensors = tuple(map(_tensor, examples))
    names = _input_names(module, len(tensors))
    # The exporter gives every layer the mode that the outermost had. Frozen TorchScript has none.
    modes = {layer: layer.training for layer in module.modules() if hasattr(layer, "training")}
    file: Any = io.BytesIO()
    try:
        module.eval()
        with warnings.catch_warnings(), torch.no_grad(), CellGuard(len(tensors)):
            warnings.simplefilter("ignore")
            # The tracing exporter takes TorchScript too, and needs no further package.
            torch.onnx.export(
                module, tensors, file, input_names=names, opset_version=_OPSET, dynamo=False
            )
    except torch.onnx.OnnxExporterError as error:
        raise UnsupportedException(f"PyTorch cannot export the module: {error}") from error
    finally:
        for layer, mode in modes.items():
            layer.training = mode
    model = onnx.load_model_from_string(file.getvalue())
    _declare(model.graph, names, tensors)
    return model


def _tensor(example: Any) -> torch.Tensor:
    """A plain copy, since a module may write to its input."""
    if isinstance(example, torch.Tensor):
        return example.detach().as_subclass(torch.Tensor).clone()
    array = np.asarray(example)
    tensor: torch.Tensor = as_tensor(torch, array.astype(array.dtype.newbyteorder("="), order="C"))
    return tensor


def _input_names(module: torch.nn.Module, count: int) -> list[str]:
    """Those of `forward`'s parameters, as far as they go."""
    if isinstance(module.forward, torch.ScriptMethod):
        names = [argument.name for argument in module.forward.schema.arguments[1:]]
    else:
        parameters = inspect.signature(module.forward).parameters.values()
        names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"input{i}" for i in range(len(names), count))][:count]


def _declare(graph: onnx.GraphProto, names: Sequence[str], tensors: Sequence[torch.Tensor]) -> None:
    """One input for each example: the exporter drops those whose cells it does not need."""
    others = [one for one in graph.input if one.name not in names]
    if others:
        lacking = ", ".join(repr(one.name) for one in others)
        raise ValueError(f"the module also takes {lacking}, for which there is no example")
    del graph.input[:]
    for name, tensor in zip(names, tensors):
        code = type_code(np.dtype(str(tensor.dtype).split(".")[1]))
        graph.input.append(onnx.helper.make_tensor_value_info(name, code, tuple(tensor.shape)))
