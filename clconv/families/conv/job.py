"""A convolution in forward terms, and the three passes over it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

from clconv.core.elements import DType
from clconv.core.epilogue import IDENTITY, Epilogue
from clconv.core.job import Operand
from clconv.core.layout import LAYOUTS, Embedding, Layout, Tensor, filter_rank
from clconv.core.options import Plain, Shape, choice, integer, plain
from clconv.core.window import PADDING_MODES, Window, sliding_window, transposed_window
from clconv.families.norm.job import Grouping, StatisticsJob

ALGORITHMS = ("auto", "direct", "im2col", "winograd", "fft")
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
    #: In a network, how "x" and "y" lie; `layout` is then that of "w". Not for im2col.
    embeddings: tuple[Embedding, Embedding] | None = None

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
        if self.embeddings and name != "w":
            return self.embeddings[name == "y"].tensor(*self._axes(name))
        return self.layout.tensor(*self._axes(name))


@dataclass(frozen=True)
class ConvJob:
    """One pass of a problem. Transposed convolution is "grad_input" with a bias.

    The first two passes may have a bias and an activation. "grad_weight" has the run-time value
    "scale" as its epilogue's alpha, and may add to its result.
    """

    problem: ConvProblem
    kind: str = "forward"
    epilogue: Epilogue = IDENTITY
    #: One of ALGORITHMS, or "exact": "auto" among the solvers that sum as written.
    algorithm: str = "auto"
    #: Whether a plan's preparation will run once for many calls, and so cost nothing.
    keeps_filters: bool = False
    #: Whether it is one of many whose prepared filters share the host's memory.
    is_frugal: bool = False
    #: For a norm that follows: then it also writes "statistics". Channels must come last.
    grouping: Grouping | None = None

    @property
    def statistics(self) -> StatisticsJob | None:
        if not self.grouping:
            return None
        result = self.problem.tensor(PASSES[self.kind][2])
        axes = (result.batch, prod(result.size), result.channels, result.pitch[2])
        return StatisticsJob(*axes, self.problem.dtype, self.grouping)

    def unfused(self) -> "ConvJob":
        """Without what only a network asks for, which leaves the same plan fastest."""
        epilogue = replace(self.epilogue, residual=False, expression=None)
        problem = self.problem
        if problem.embeddings:
            problem = replace(problem, layout=LAYOUTS["channels_last"], embeddings=None)
        return replace(self, problem=problem, epilogue=epilogue, grouping=None)

    @cached_property
    def inputs(self) -> dict[str, Operand]:
        problem = self.problem
        inputs = {
            name: Operand(problem.shape(name), problem.dtype) for name in PASSES[self.kind][:2]
        }
        if self.epilogue.bias:
            length = problem.filters if self.kind == "forward" else problem.channels
            inputs["bias"] = Operand((length,), problem.dtype)
        if self.epilogue.residual:
            inputs["residual"] = Operand(problem.shape(PASSES[self.kind][2]), problem.dtype)
        return inputs

    @cached_property
    def outputs(self) -> dict[str, Operand]:
        name = PASSES[self.kind][2]
        outputs = {name: Operand(self.problem.shape(name), self.problem.dtype)}
        return outputs | (self.statistics.outputs if self.statistics else {})

    @property
    def reads_output(self) -> bool:
        return self.epilogue.reads_output


#: Equal jobs are one object, which works out its operands once and compares at once.
shared_job = lru_cache(maxsize=512)(ConvJob)
#: The epilogue of a weight gradient.
SCALED = Epilogue(alpha="scale")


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


def conv_job(
    problem: ConvProblem, kind: str, algorithm: str, epilogue: Epilogue = IDENTITY,
    floating: bool = True, keeps_filters: bool = False,
) -> ConvJob:  # fmt: skip
    """`floating` says that an operand was given in a floating type."""
    # Counts and single images are expected to be filtered exactly.
    if algorithm == "auto" and (problem.group_channels == 1 or not floating):
        algorithm = "exact"
    if kind == "grad_weight":
        epilogue = SCALED.adding(epilogue.reads_output)
    return shared_job(problem, kind, epilogue, algorithm, keeps_filters)
