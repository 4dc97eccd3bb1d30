"""A convolution that keeps its filters prepared."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike
from pyopencl.array import Array as DeviceArray

from clconv.geometry.conv import ConvJob, conv_options, conv_problem, filter_rank
from clconv.geometry.job import DType
from clconv.geometry.layout import LAYOUTS
from clconv.geometry.options import Padding, PerAxis, per_axis
from clconv.geometry.plan import Plan, pointers
from clconv.geometry.window import spans
from clconv.ops.arguments import (
    Array,
    Context,
    Input,
    as_array,
    floating_type,
    operation,
    resolve_context,
    working_type,
)
from clconv.ops.conv import add_bias, conv_job, shape_as_given
from clconv.ops.execute import Call, execute
from clconv.runtime.cache import Cache
from clconv.runtime.executable import Binding, Executable
from clconv.tuning.choice import conv_plans


class Convolution:
    """`conv` with fixed filters, which are packed or transformed once and stay on the device.

    It copies `w` and `bias`, so later changes to them do not reach it. The arguments are those of
    `conv`. Call it with images of any batch and size.
    """

    @operation
    def __init__(
        self,
        w: Input,
        bias: Input | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        flip: bool = False,
        padding_mode: str = "zeros",
        layout: str = "channels_first",
        algorithm: str = "auto",
        dtype: DTypeLike | None = None,
        activation: str | None = None,
        context: Context = None,
    ) -> None:
        self._options = conv_options(
            stride, padding, dilation, groups, flip, padding_mode, layout, algorithm
        )
        self._dtype, self._activation = dtype, activation
        arrays = {"w": as_array("w", w)}
        self._w_shape, self._has_bias = arrays["w"].shape, bias is not None
        # Stands for w where types are chosen.
        self._w_type = np.empty(0, floating_type([w]) or np.int8)
        add_bias(self._job(self._least_input(), self._w_type), arrays, bias)
        on_device = [array for array in arrays.values() if isinstance(array, DeviceArray)]
        self._context = resolve_context(context, on_device)
        self._arrays = {
            name: self._context.array(array) if isinstance(array, DeviceArray) else array.copy()
            for name, array in arrays.items()
        }
        self._converted: dict[DType, dict[str, Binding]] = {}
        self._by_preparation: Cache[dict[str, Binding]] = Cache(4)
        self._keys: Cache[Hashable] = Cache(16)

    @operation
    def __call__(self, x: Input, *, out: Array | None = None) -> Any:
        """The convolution of `x`: a device array if `x` is one, or `out`."""
        images = as_array("x", x)
        job, context = self._job(images.shape, x), self._context
        shape = shape_as_given(job.problem, "y", images.shape)

        def launch(bindings: Mapping[str, Binding], events: Sequence[cl.Event]) -> cl.Event:
            executable = context.executable(job, conv_plans)
            operands = {**self._prepared(executable, job.problem.dtype), **bindings}
            return executable.run(operands, {}, events, executable.plan.filter_steps)

        call = Call(job, {"x": images}, out, context, shape)
        if call.blocks(conv_plans):
            # Each piece is a call of its own, and prepares the filters that it needs.
            filters = {name: np.asarray(array) for name, array in self._arrays.items()}
            job = replace(job, keeps_filters=False)
            return execute(job, conv_plans, {"x": images, **filters}, out, context, shape=shape)[0]
        return call.run(launch)[0]

    def _job(self, x_shape: tuple[int, ...], x: Input) -> ConvJob:
        dtype = working_type(self._dtype, x, self._w_type)
        problem = conv_problem(x_shape, self._w_shape, self._options, dtype)
        options, operands = self._options, (x, self._w_type)
        return conv_job(
            problem,
            "forward",
            options,
            operands,
            self._has_bias,
            self._activation,
            keeps_filters=True,
        )

    def _least_input(self) -> tuple[int, ...]:
        """The shape of one window, on which the options can be checked before any call."""
        layout, rank = LAYOUTS[self._options.layout], filter_rank(self._w_shape)
        _, channels, taps = layout.split(self._w_shape)
        span = spans(
            per_axis("the window", taps, rank), per_axis("dilation", self._options.dilation, rank)
        )
        return layout.join(1, channels * self._options.groups, span)

    def _prepared(self, executable: Executable, dtype: DType) -> dict[str, Binding]:
        if dtype not in self._converted:
            copies = {name: self._context.array(a, dtype) for name, a in self._arrays.items()}
            self._converted[dtype] = {name: (copy.base_data, 0) for name, copy in copies.items()}
        operands = self._converted[dtype]
        key = self._keys.get(executable, lambda: _preparation(executable.plan))
        return {**operands, **self._by_preparation.get(key, lambda: executable.prepare(operands))}


def _preparation(plan: Plan) -> Hashable:
    """Equal for plans that prepare filters alike, as those for different images often do."""
    steps = plan.steps[: plan.filter_steps]
    tables = [plan.tables[one.buffer] for one in pointers(steps) if one.buffer in plan.tables]
    return (repr(steps), *(table.tobytes() for table in tables))
