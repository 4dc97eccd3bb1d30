"""`Network.sliding_window`: where the volume, the sums and the results lie."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.arrays.elementwise import assign
from clconv.core.job import Operand
from clconv.core.options import PerAxis, Shape, choice
from clconv.errors import DeviceMemoryError, driver_errors
from clconv.graph import sliding_grid
from clconv.graph.program import ADVICE, Program
from clconv.graph.runner import Runner
from clconv.graph.sliding_checks import check_result, image_port, overlap_shares, window_shape
from clconv.graph.sliding_grid import BLENDS, Axis
from clconv.graph.sliding_sums import Output
from clconv.graph.sliding_sweep import Sweep
from clconv.ops.arguments import Array, Input, as_array
from clconv.ops.cutting import memory_limit
from clconv.ops.execute import check_out, may_overlap
from clconv.ops.host import check_host_room, host_empty, host_memory, separate_result
from clconv.ops.progress import shown

#: The share of the free memory that is planned with; the pool rounds sizes up.
_USABLE = 0.9
#: Each program's weights by blend, so that a second call uploads only the volume.
_weights: "WeakKeyDictionary[Program, dict[str, list[DeviceArray]]]" = WeakKeyDictionary()


def sliding_window(
    runner: Runner, x: Input, window: PerAxis | None, overlap: float | Sequence[float], blend: str,
    out: Any,
) -> Any:  # fmt: skip
    x = as_array("x", x)
    outs = [] if out is None else list(out) if isinstance(out, tuple | list) else [out]
    context = runner.context_for([x, *outs])
    results = Sliding(runner, context, x, window, overlap, blend).run(x, outs)
    return results[0] if len(results) == 1 else tuple(results)


class Sliding:
    """A checked call. `x` is used for its shape and type."""

    def __init__(
        self, runner: Runner, context: GpuContext, x: Array, window: PerAxis | None,
        overlap: float | Sequence[float], blend: str,
    ) -> None:  # fmt: skip
        self._runner, self._context, self._port = runner, context, image_port(runner.model)
        self._blend, self._batch = choice("blend", blend, BLENDS), x.shape[0] if x.ndim else 0
        taken = Operand(window_shape(self._port, x, window), runner.working_type(self._port))
        overlaps = overlap_shares(overlap, x.ndim - 2)
        axes = tuple(map(Axis.overlapping, x.shape[2:], taken.shape[2:], overlaps))
        # From the graph, since making a program already launches kernels.
        graph = runner.model.graph({self._port.name: taken}, runner.dtype)
        for name, node in graph.items():
            check_result(name, Operand(node.shape, node.dtype), taken)
        outputs = tuple(Output(axes, Operand(one.shape, one.dtype)) for one in graph.values())
        self._sweep = Sweep(context, axes, taken, outputs)
        self.results = [one.whole(self._batch) for one in outputs]
        #: For each output and spatial axis, how many of the volume's cells one of its own spans.
        self.ratios = [
            [axis.window / side for axis, side in zip(axes, one.result.shape[2:])]
            for one in outputs
        ]

    @cached_property
    def program(self) -> Program:
        try:
            return self._runner.program(self._context, {self._port.name: self._sweep.window})
        except MemoryError as error:
            raise MemoryError(str(error).replace(ADVICE, "take a smaller window")) from None

    def run(self, x: Array, outs: Sequence[Any], waits: bool = False) -> list[Any]:
        """`outs` are for the first outputs. With `waits`, the bar follows a device's work too."""
        if len(outs) > len(self.results):
            raise ValueError(f"out has {len(outs)} arrays for {len(self.results)} outputs")
        outs = [*outs, *[None] * (len(self.results) - len(outs))]
        for out, result in zip(outs, self.results):
            check_out(out, result, required=False)
        first = next(one for one in (*outs, x) if one is not None)
        to_host = [not isinstance(first if one is None else one, DeviceArray) for one in outs]
        for out, result, is_host in zip(outs, self.results, to_host):
            if is_host and out is None:
                check_host_room(result)
        with driver_errors(self._context.device.name):
            targets = [self._device_target(x, *one) for one in zip(outs, self.results, to_host)]
            room, waits = self._room(x, targets), waits or any(to_host)
            results = None
            if not any(map(_is_mapped, (x, *outs))) and self._fits_whole(x, targets, room):
                # Others may be using the device.
                with suppress(DeviceMemoryError):
                    results = self._whole(x, targets, waits)
            results = results or self._streamed(x, outs, targets, room, waits)
            return list(map(self._delivered, results, outs))

    def _device_target(self, x: Array, out: Any, result: Operand, is_host: bool) -> Any:
        """Where a result that stays on the device is made; None for one that goes to the host."""
        if is_host:
            return None
        return self._context.empty(*result) if out is None or may_overlap(out, x) else out

    def _room(self, x: Array, targets: Sequence[Any]) -> int:
        """The device memory for the sums, and for what comes from or goes to the host."""
        context, sweep = self._context, self._sweep
        held = sum(one.nbytes for one in (x, *targets) if isinstance(one, DeviceArray))
        limit = min(memory_limit(context), context.device.memory - held)
        if not context.memory.is_separate:
            limit = min(limit, max(host_memory() // 2, 2 * self.program.nbytes))
        weights = sum(one.plane_bytes(sweep.window.shape[2:]) for one in sweep.outputs)
        # A window at a padded edge is uploaded apart, and then copied.
        return int(_USABLE * (limit - self.program.nbytes)) - weights - sweep.window.nbytes

    def _fits_whole(self, x: Array, targets: Sequence[Any], room: int) -> bool:
        sweep = self._sweep
        sizes = [result.nbytes for result, target in zip(self.results, targets) if target is None]
        if not isinstance(x, DeviceArray):
            sizes.append(x.size * sweep.window.dtype.itemsize)
        for one in sweep.outputs:
            sizes.append(one.plane_bytes(sweep.whole))
            # Else the sums are made in the result.
            if one.sum_type != one.result.dtype:
                sizes.append(one.sum_bytes(sweep.whole))
        return sum(sizes) <= room and max(sizes) <= self._context.device.max_buffer

    def _whole(self, x: Array, targets: Sequence[Any], waits: bool) -> list[Any]:
        context = self._context
        if not isinstance(x, DeviceArray):
            x = context.array(x, self._sweep.window.dtype)
        made = [context.empty(*r) if t is None else t for r, t in zip(self.results, targets)]
        self._fill(x, made, self._sweep.whole, waits)
        return [one.get() if target is None else one for one, target in zip(made, targets)]

    def _streamed(
        self, x: Array, outs: Sequence[Any], targets: Sequence[Any], room: int, waits: bool
    ) -> list[Any]:
        context = self._context
        if not (sides := self._sweep.sides_within(room)):
            raise MemoryError(
                f"the model takes {self.program.nbytes:,} of the {memory_limit(context):,} bytes "
                f"allowed on {context.device.name}, and its sums do not fit; take a smaller window"
            )
        made = [
            _host_target(x, out, result) if target is None else target
            for out, result, target in zip(outs, self.results, targets)
        ]
        self._fill(x, made, sides, waits)
        return made

    def _delivered(self, result: Any, out: Any) -> Any:
        if out is None or out is result:
            return result
        if isinstance(out, DeviceArray):
            assign(self._context, out, result)
        else:
            np.copyto(out, result)
        return out

    def _fill(self, x: Array, targets: Sequence[Array], sides: Shape, waits: bool) -> None:
        context, sweep = self._context, self._sweep

        def predict(window: GpuArray) -> list[Any]:
            return self._runner.run(context, {self._port.name: window})

        x, *targets = (_sliceable(context, one) for one in (x, *targets))
        windows = sweep.run(predict, self._blend_weights(), x, targets, sides)
        bar = shown(range(sweep.runs(self._batch, sides)), "sliding", "window")
        for _ in zip(_paced(context, windows) if waits else windows, bar, strict=True):
            pass

    def _blend_weights(self) -> list[GpuArray]:
        context, sweep = self._context, self._sweep
        kept = _weights.setdefault(self.program, {})
        if self._blend not in kept:
            shapes = [one.result.shape[2:] for one in sweep.outputs]
            tables = sliding_grid.weights(self._blend, sweep.window.shape[2:], shapes)
            hosts = [table.astype(one.sum_type) for table, one in zip(tables, sweep.outputs)]
            # Plain arrays, which unlike a GpuArray do not keep the context alive.
            kept[self._blend] = [
                DeviceArray(context.queue, (1, 1, *a.shape), a.dtype, data=context.memory.upload(a))
                for a in hosts
            ]
        return [_sliceable(context, one) for one in kept[self._blend]]


def _host_target(x: Array, out: Any, result: Operand) -> Any:
    if out is None:
        return host_empty(result)
    return separate_result(result) if may_overlap(out, x) else out


def _is_mapped(array: Any) -> bool:
    """Whether it is a memmap, or any view of one."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def _sliceable(context: GpuContext, array: Any) -> Any:
    """A device array as one of this context, whose views are right on any strides."""
    if not isinstance(array, DeviceArray):
        return array
    return GpuArray(
        array.queue or array.context, array.shape, array.dtype, allocator=context.allocate,
        data=array.base_data, offset=array.offset, strides=array.strides, events=array.events,
    )  # fmt: skip


def _paced(context: GpuContext, windows: Iterator[None]) -> Iterator[None]:
    """Keeps one window ahead of the device, so that the bar is true and Ctrl-C is prompt."""
    previous = None
    for _ in windows:
        with context.lock:
            latest = cl.enqueue_marker(context.queue)
        if previous:
            previous.wait()
        previous = latest
        yield
