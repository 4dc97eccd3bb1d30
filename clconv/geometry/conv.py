"""A convolution in forward terms, and the three passes over it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

from clconv.geometry.job import DType, Operand
from clconv.geometry.layout import LAYOUTS, Layout, Tensor
from clconv.geometry.options import Plain, Shape, choice, integer, plain
from clconv.geometry.window import (
    MAX_RANK,
    PADDING_MODES,
    Window,
    sliding_window,
    transposed_window,
)

ALGORITHMS = ("auto", "direct", "im2col", "winograd")
#: For each pass, the two arrays that it reads and the one that it writes. A gradient has the
#: name of the array whose shape it shares.
PASSES = {
    "forward": ("x", "w", "y"),
    "grad_input": ("y", "w", "x"),
    "grad_weight": ("x", "y", "w"),
}


@dataclass(frozen=True)
class ConvProblem:
    batch: int
    channels: int
    filters: int
    groups: int
    window: Window
    layout: Layout
    dtype: DType
    flip: bool = False
    padding_mode: str = "zeros"

    def __hash__(self) -> int:
        # Taken several times in every call, so it leaves out the fields that seldom differ.
        return hash((self.batch, self.channels, self.filters, self.window.size, self.window.out))

    @property
    def group_channels(self) -> int:
        return self.channels // self.groups

    @property
    def group_filters(self) -> int:
        return self.filters // self.groups

    @property
    def flops(self) -> int:
        """Multiplications and additions of the direct sum, in any one pass."""
        outputs = self.batch * self.filters * prod(self.window.out)
        return 2 * outputs * self.group_channels * self.window.tap_count

    def _axes(self, name: str) -> tuple[int, int, Shape]:
        if name == "x":
            return self.batch, self.channels, self.window.size
        if name == "y":
            return self.batch, self.filters, self.window.out
        return self.filters, self.group_channels, self.window.taps

    def shape(self, name: str) -> Shape:
        """The shape of "x", "w" or "y"."""
        return self.layout.join(*self._axes(name))

    def tensor(self, name: str) -> Tensor:
        """The kernels' view of "x", "w" or "y"; the batch axis of "w" counts filters."""
        return self.layout.tensor(*self._axes(name))


@dataclass(frozen=True)
class ConvJob:
    """One pass of a problem. Transposed convolution is "grad_input" with a bias.

    The result is ``relu(sum + bias)`` in the first two passes, and ``scale * sum``, added to the
    old value under `accumulate`, in "grad_weight". The scale is the run-time value "scale".
    """

    problem: ConvProblem
    kind: str = "forward"
    bias: bool = False
    relu: bool = False
    accumulate: bool = False
    #: One of ALGORITHMS, or "exact": the fastest that is not Winograd.
    algorithm: str = "auto"
    #: Whether a plan's `filter_steps` will run once for many calls, and so cost nothing.
    keeps_filters: bool = False

    @cached_property
    def inputs(self) -> dict[str, Operand]:
        problem = self.problem
        inputs = {
            name: Operand(problem.shape(name), problem.dtype) for name in PASSES[self.kind][:2]
        }
        if self.bias:
            length = problem.filters if self.kind == "forward" else problem.channels
            inputs["bias"] = Operand((length,), problem.dtype)
        return inputs

    @cached_property
    def outputs(self) -> dict[str, Operand]:
        name = PASSES[self.kind][2]
        return {name: Operand(self.problem.shape(name), self.problem.dtype)}

    @property
    def reads_output(self) -> bool:
        return self.accumulate


#: Equal jobs are one object, which works out its operands once and compares at once.
shared_job = lru_cache(maxsize=512)(ConvJob)


@dataclass(frozen=True)
class BiasGradJob:
    """``bias = scale * (the sum of y over all axes but its channels)``, or added to it."""

    batch: int
    filters: int
    size: Shape
    layout: Layout
    dtype: DType
    reads_output: bool

    @property
    def inputs(self) -> dict[str, Operand]:
        return {"y": Operand(self.layout.join(self.batch, self.filters, self.size), self.dtype)}

    @property
    def outputs(self) -> dict[str, Operand]:
        return {"bias": Operand((self.filters,), self.dtype)}


class ConvOptions(NamedTuple):
    """The options that every convolution call takes, hashable but not yet fitted to shapes."""

    stride: Plain
    padding: Plain
    dilation: Plain
    groups: int
    flip: bool
    padding_mode: str
    layout: str
    algorithm: str


def conv_options(
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    flip: Any,
    padding_mode: Any,
    layout: Any,
    algorithm: Any,
) -> ConvOptions:
    return ConvOptions(
        plain("stride", stride),
        plain("padding", padding),
        plain("dilation", dilation),
        integer("groups", groups, 1),
        bool(flip),
        choice("padding_mode", padding_mode, PADDING_MODES),
        choice("layout", layout, LAYOUTS),
        choice("algorithm", algorithm, ALGORITHMS),
    )


def filter_rank(w_shape: Shape) -> int:
    if not 1 <= len(w_shape) - 2 <= MAX_RANK:
        raise ValueError(
            "the filters must have 3, 4 or 5 axes (filters, channels and 1 to 3 spatial ones); "
            f"got {len(w_shape)}: shape {w_shape}"
        )
    return len(w_shape) - 2


@lru_cache(maxsize=512)
def conv_problem(x_shape: Shape, w_shape: Shape, options: ConvOptions, dtype: DType) -> ConvProblem:
    layout = LAYOUTS[options.layout]
    batch, channels, size = layout.split(layout.batched("the input", x_shape, filter_rank(w_shape)))
    _, group_channels, taps = layout.split(w_shape)
    if channels != group_channels * options.groups:
        raise ValueError(
            f"the input {x_shape} has {channels} channels in layout {layout.name!r}, but filters "
            f"{w_shape} with groups={options.groups} take {group_channels * options.groups}"
        )
    window = sliding_window(size, taps, options.stride, options.padding, options.dilation)
    return _problem(batch, w_shape, window, options, dtype)


@lru_cache(maxsize=512)
def transposed_problem(
    y_shape: Shape, w_shape: Shape, options: ConvOptions, dtype: DType, output_padding: Plain
) -> ConvProblem:
    """The forward problem whose output has the shape of a transposed convolution's input."""
    layout = LAYOUTS[options.layout]
    batch, channels, out = layout.split(layout.batched("the input", y_shape, filter_rank(w_shape)))
    filters, _, taps = layout.split(w_shape)
    if channels != filters:
        raise ValueError(
            f"the input {y_shape} has {channels} channels in layout {layout.name!r}, "
            f"but the transpose of filters {w_shape} takes {filters}"
        )
    window = transposed_window(
        out, taps, options.stride, options.padding, options.dilation, output_padding
    )
    return _problem(batch, w_shape, window, options, dtype)


def _problem(
    batch: int, w_shape: Shape, window: Window, options: ConvOptions, dtype: DType
) -> ConvProblem:
    layout, groups = LAYOUTS[options.layout], options.groups
    filters, group_channels, _ = layout.split(w_shape)
    if filters % groups:
        raise ValueError(f"groups={groups} must divide the number of filters, {filters}")
    if options.padding_mode != "zeros" and min(window.size) == 0:
        raise ValueError(
            f"padding_mode {options.padding_mode!r} needs a cell on every axis, got {window.size}"
        )
    channels = group_channels * groups
    return ConvProblem(
        batch, channels, filters, groups, window, layout, dtype, options.flip, options.padding_mode
    )


def bias_grad_job(
    y_shape: Shape, w_shape: Shape, layout_name: Any, dtype: DType, accumulate: bool
) -> BiasGradJob:
    layout = LAYOUTS[choice("layout", layout_name, LAYOUTS)]
    batch, channels, size = layout.split(layout.batched("dy", y_shape, filter_rank(w_shape)))
    filters = layout.split(w_shape)[0]
    if channels != filters:
        raise ValueError(
            f"dy {y_shape} has {channels} channels in layout {layout.name!r}, "
            f"but weight_shape {w_shape} has {filters} filters"
        )
    return BiasGradJob(batch, filters, size, layout, dtype, accumulate)
