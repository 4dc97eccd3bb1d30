"""Subclasses of PyTorch's layers that change nothing but where the work is done."""

import warnings
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from clconv.arrays.context import get_default_context
from clconv.core.options import choice
from clconv.families.conv.job import ALGORITHMS
from clconv.ops.arguments import operation
from clconv.torch.functional import is_exported, serve
from clconv.torch.tensors import why_not

M = TypeVar("M", bound=nn.Module)
_ALGORITHM = "_clconv_algorithm"


class _Layer:
    """A call that is exported or traced goes to PyTorch's own layer, the next base class."""

    def _get_name(self) -> str:
        return f"clconv.{type(self).__name__}"


class _Filtering(_Layer):
    def _algorithm(self) -> str:
        """Only a layer that was given another than "auto" holds one."""
        return str(vars(self).get(_ALGORITHM, "auto"))

    def _get_name(self) -> str:
        return super()._get_name() + (f"[{self._algorithm()}]" if _ALGORITHM in vars(self) else "")


class _Conv(_Filtering):
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        if is_exported(input, weight):
            return super()._conv_forward(input, weight, bias)  # type: ignore[misc]
        placing = (self.stride, self.padding, self.dilation, self.groups)
        options = {"padding_mode": self.padding_mode, "algorithm": self._algorithm()}
        return serve("conv", len(self.kernel_size), input, weight, bias, *placing, **options)


class _ConvTranspose(_Filtering):
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Any:
        if is_exported(input, self.weight):
            return super().forward(input, output_size)  # type: ignore[misc]
        rank, stride, padding = len(self.kernel_size), self.stride, self.padding
        extra = self._output_padding(
            input, output_size, stride, padding, self.kernel_size, rank, self.dilation
        )
        arguments = (self.weight, self.bias, stride, padding, extra, self.groups, self.dilation)
        return serve("conv_transpose", rank, input, *arguments, algorithm=self._algorithm())


class _MaxPool(_Layer):
    _rank: ClassVar[int]

    def forward(self: Any, input: Tensor) -> Any:
        if is_exported(input):
            return super().forward(input)  # type: ignore[misc]
        window = (self.kernel_size, self.stride, self.padding, self.dilation)
        return serve("max_pool", self._rank, input, *window, self.ceil_mode, self.return_indices)


class _AvgPool(_Layer):
    _rank: ClassVar[int]

    def forward(self: Any, input: Tensor) -> Any:
        if is_exported(input):
            return super().forward(input)  # type: ignore[misc]
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        divisor = getattr(self, "divisor_override", None)
        return serve("avg_pool", self._rank, input, *window, self.count_include_pad, divisor)


class Conv1d(_Conv, nn.Conv1d):
    """`torch.nn.Conv1d`, run by clconv."""


class Conv2d(_Conv, nn.Conv2d):
    """`torch.nn.Conv2d`, run by clconv."""


class Conv3d(_Conv, nn.Conv3d):
    """`torch.nn.Conv3d`, run by clconv."""


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d):
    """`torch.nn.ConvTranspose1d`, run by clconv."""


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d):
    """`torch.nn.ConvTranspose2d`, run by clconv."""


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d):
    """`torch.nn.ConvTranspose3d`, run by clconv."""


class MaxPool1d(_MaxPool, nn.MaxPool1d):
    """`torch.nn.MaxPool1d`, run by clconv."""

    _rank = 1


class MaxPool2d(_MaxPool, nn.MaxPool2d):
    """`torch.nn.MaxPool2d`, run by clconv."""

    _rank = 2


class MaxPool3d(_MaxPool, nn.MaxPool3d):
    """`torch.nn.MaxPool3d`, run by clconv."""

    _rank = 3


class AvgPool1d(_AvgPool, nn.AvgPool1d):
    """`torch.nn.AvgPool1d`, run by clconv."""

    _rank = 1


class AvgPool2d(_AvgPool, nn.AvgPool2d):
    """`torch.nn.AvgPool2d`, run by clconv."""

    _rank = 2


class AvgPool3d(_AvgPool, nn.AvgPool3d):
    """`torch.nn.AvgPool3d`, run by clconv."""

    _rank = 3


_OURS: dict[type, Any] = {
    layer.__bases__[1]: layer
    for kind in (_Conv, _ConvTranspose, _MaxPool, _AvgPool)
    for layer in kind.__subclasses__()
}


_THEIRS = {ours: theirs for theirs, ours in _OURS.items()}


@operation
def convert(model: M, *, algorithm: str = "auto") -> M:
    """Makes the model's convolution and pooling layers run on clconv, in place, and returns it.

    Each layer stays the same object, so parameters, hooks, optimizers and ``state_dict`` keys
    carry on. Left as they were are subclasses, which may compute something else, and layers
    whose parameters are not CPU tensors of a floating type that the device has. Pools stay too if
    all of the model's parameters are of another type, or not on the CPU. It warns if that leaves
    nothing to convert.

    Args:
        model: Any module, or a single layer. To keep the original, pass a `copy.deepcopy`.
        algorithm: That of `clconv.conv`. Layers that "winograd" cannot serve, and strided
            ones under "fft", take "auto".
    """
    layers, algorithm = _layers(model), choice("algorithm", algorithm, ALGORITHMS)
    # A pool has no parameters, so the model's tell what it will be given.
    refusals = [why_not(parameter) for parameter in model.parameters()]
    refusal = refusals[0] if refusals and all(refusals) else None
    for layer in layers:
        if type(layer) in _OURS and not refusal and all(map(_can_serve, layer.parameters())):
            layer.__class__ = _OURS[type(layer)]
        if isinstance(layer, _Filtering):
            vars(layer).pop(_ALGORITHM, None)
            vars(layer).update({} if algorithm == "auto" else {_ALGORITHM: algorithm})
    if not any(isinstance(layer, _Layer) for layer in layers):
        warnings.warn(f"convert changed nothing: {_reason(layers, refusal)}", stacklevel=3)
    return model


@operation
def revert(model: M) -> M:
    """Gives a converted model PyTorch's own layers again, in place, and returns it."""
    for layer in _layers(model):
        kind = parametrize.type_before_parametrizations(layer)
        if kind not in _THEIRS:
            continue
        if kind is type(layer):
            layer.__class__ = _THEIRS[kind]
        else:
            # Parametrizing gave the layer a class of its own, which its deep copies share.
            layer.__class__ = type(type(layer).__name__, (_THEIRS[kind],), dict(vars(type(layer))))
        vars(layer).pop(_ALGORITHM, None)
    return model


def _layers(model: nn.Module) -> list[nn.Module]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    return list(model.modules())


def _reason(layers: list[nn.Module], refusal: str | None) -> str:
    if refusal:
        return f"the model's parameters {refusal}"
    is_script = any(isinstance(layer, torch.jit.ScriptModule) for layer in layers)
    kind = "is TorchScript" if is_script else "has no plain layer of torch.nn that clconv can serve"
    return f"the model {kind}. Run it within `with clconv.torch.accelerated():` instead"


def _can_serve(parameter: Tensor) -> bool:
    if type(parameter) is not nn.Parameter or why_not(parameter):
        return False
    return parameter.dtype != torch.float64 or get_default_context().device.has_double
