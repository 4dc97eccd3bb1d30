"""nnU-Net's 3-D U-Net with random weights, for clconv and for PyTorch.

clconv's graph is made directly, as the ONNX reader would make it, so that neither onnx nor MONAI is
needed.
"""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil, prod, sqrt
from typing import Any, NamedTuple

import numpy as np
from gpu_rows import Mode
from numpy.typing import NDArray

import clconv
from clconv.core.job import Job, Operand
from clconv.core.options import Shape
from clconv.core.window import sliding_window, transposed_window
from clconv.graph import make
from clconv.graph.cases import MadeModel
from clconv.graph.nodes import Node
from clconv.graph.runner import Runner

_CLASSES, _EPSILON, _SLOPE = 3, 1e-5, 0.01


class Size(NamedTuple):
    name: str
    widths: tuple[int, ...]
    shape: Shape

    @classmethod
    def of(cls, batch_factor: int) -> "Size":
        """A factor of 16 gives nnU-Net's usual batch and patch, and 1 a toy for a rehearsal."""
        if batch_factor == 1:
            return cls("toy U-Net", (16, 32), (1, 1, 12, 12, 12))
        return cls("U-Net", (32, 64, 128, 256, 320), (ceil(batch_factor / 8), 1, 128, 128, 128))

    def volume(self) -> NDArray[Any]:
        return np.random.default_rng(0).standard_normal(self.shape, np.float32)


class Operations(NamedTuple):
    """What the network needs of a library."""

    #: From a name and a shape.
    weights: Callable[[str, Shape], Any]
    #: From x, w, the bias and the stride. It pads by half the window.
    conv: Callable[[Any, Any, Any, int], Any]
    #: From x and w, with a stride of two.
    conv_transpose: Callable[[Any, Any], Any]
    #: An instance norm from x, a scale and a shift, and then a leaky ReLU.
    activated: Callable[[Any, Any, Any], Any]
    concat: Callable[[Sequence[Any], int], Any]


def u_net(ops: Operations, widths: Sequence[int], x: Any) -> Any:
    def block(name: str, x: Any, width: int, stride: int) -> Any:
        for layer, step in ((f"{name}a", stride), (f"{name}b", 1)):
            w = ops.weights(layer, (width, x.shape[1], 3, 3, 3))
            scale, shift = (ops.weights(f"{layer} {part}", (width,)) for part in ("scale", "shift"))
            x = ops.activated(ops.conv(x, w, None, step), scale, shift)
        return x

    skips = []
    for level, width in enumerate(widths):
        skips.append(x := block(f"down{level}", x, width, 2 if level else 1))
    for level, width in reversed(list(enumerate(widths[:-1]))):
        x = ops.conv_transpose(x, ops.weights(f"enlarge{level}", (x.shape[1], width, 2, 2, 2)))
        x = block(f"up{level}", ops.concat([x, skips[level]], 1), width, 1)
    w = ops.weights("head", (_CLASSES, widths[0], 1, 1, 1))
    return ops.conv(x, w, ops.weights("head shift", (_CLASSES,)), 1)


@cache
def _weights(name: str, shape: Shape) -> NDArray[Any]:
    """The same in every process."""
    values = np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
    if len(shape) > 1:
        return values / sqrt(prod(shape[1:]))
    return 0.1 * values + name.endswith("scale")


def _conv(x: Node, w: Node, bias: Node | None, stride: int) -> Node:
    return make.conv(x, w, bias, sliding_window(x.shape[2:], w.shape[2:], stride, "half"), 1)


def _conv_transpose(x: Node, w: Node) -> Node:
    window = transposed_window(x.shape[2:], w.shape[2:], 2, 0, 1, 0)
    return make.conv(x, w, None, window, 1, transposed=True)


def _activated(x: Node, scale: Node, shift: Node) -> Node:
    return make.apply("leaky_relu", make.group_norm(x, x.shape[1], _EPSILON, scale, shift), _SLOPE)


_OURS = Operations(
    lambda *key: make.constant(_weights(*key)), _conv, _conv_transpose, _activated, make.concat
)


class OurNetwork(clconv.Network):
    def __init__(self, size: Size, mode: Mode, context: clconv.GpuContext) -> None:
        self._input = Operand(size.shape, mode.dtype)
        model = MadeModel(lambda _, x: [u_net(_OURS, size.widths, x)], self._input)
        self._runner, self._device = Runner(model, mode.dtype, context), context.device

    def jobs(self) -> list[Job]:
        """Of each step. Nothing is built."""
        return [step.job for step in self._runner.compiled({"x": self._input}, self._device).steps]


def torch_network(torch: Any, size: Size, tensor: Callable[[NDArray[Any]], Any]) -> Any:
    """The network as a function. `tensor` gives an array its device, type and memory format."""
    nn = torch.nn.functional

    def activated(x: Any, scale: Any, shift: Any) -> Any:
        return nn.leaky_relu_(nn.instance_norm(x, weight=scale, bias=shift, eps=_EPSILON), _SLOPE)

    ops = Operations(
        cache(lambda *key: tensor(_weights(*key))),
        lambda x, w, bias, stride: nn.conv3d(x, w, bias, stride, w.shape[-1] // 2),
        lambda x, w: nn.conv_transpose3d(x, w, stride=2),
        activated,
        torch.cat,
    )
    return lambda x: u_net(ops, size.widths, x)
