"""Running a job on arrays as people have them: any strides, offset, type and place."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from clconv.arrays.context import GpuContext
from clconv.arrays.elementwise import assign
from clconv.arrays.events import check_ran, events_before, record
from clconv.arrays.transfer import download
from clconv.arrays.views import may_share_memory
from clconv.core.job import Job, Operand
from clconv.core.options import Shape
from clconv.driver.executable import Binding
from clconv.driver.session import J, Planner
from clconv.errors import DeviceMemoryError, driver_errors
from clconv.ops.arguments import Array, Context, resolve_context
from clconv.ops.constants import Constants
from clconv.ops.cutting import Cut, cut_smaller, cut_to_fit, piece_jobs
from clconv.ops.host import check_host_room, host_copy, host_empty, separate_result
from clconv.ops.progress import no_progress_bar
from clconv.ops.streaming import stream
from clconv.tuning.auto import autotune
from clconv.tuning.choice import planner_of

#: To wait for kernels that read this many bytes in place is quicker than to copy them.
_WORTH_WAITING = 2**20
#: Enqueues a job's kernels on bound operands, after some events.
Launcher = Callable[[Mapping[str, Binding], Sequence[cl.Event]], cl.Event]


def execute(
    job: J,
    arrays: Mapping[str, Array],
    out: Any,
    context: Context,
    *,
    shape: Shape | None = None,
    values: Mapping[str, Any] | None = None,
    constants: Constants | None = None,
    planner: Planner[J] | None = None,
) -> list[Any]:
    """The job's outputs: NumPy arrays, or device arrays if any operand is one.

    `arrays` and `constants` hold the inputs, each with its operand's elements in C order. `shape`
    is the outputs' shape as the caller sees it, if the job's has more axes of length one.
    A call with a result on the host is run in pieces if it is too large for the device.
    """
    call = Call(job, arrays, out, context, shape, constants)
    planner = planner or planner_of(call.context)
    if cut := call.cut(planner):
        return call.stream(cut, planner, values or {})
    return call.run_or_cut(planner, values or {})


class Call:
    """Brings one call's arrays to the dense form that plans expect, and the results back."""

    def __init__(
        self, job: Job, arrays: Mapping[str, Array], out: Any, context: Context,
        shape: Shape | None = None, constants: Constants | None = None,
    ) -> None:  # fmt: skip
        self._job, self._arrays, self._out, self._constants = job, arrays, out, constants
        self._outputs = {
            name: operand if shape is None else Operand(shape, operand.dtype)
            for name, operand in job.outputs.items()
        }
        self._first = next(iter(self._outputs.values()))
        check_out(out, self._first, job.reads_output)
        self._on_device = [a for a in (*arrays.values(), out) if isinstance(a, DeviceArray)]
        self._to_host = not isinstance(out, DeviceArray) if out is not None else not self._on_device
        if out is None and self._to_host:
            check_host_room(self._first)
        self.context: GpuContext = resolve_context(context, self._on_device)
        # Only a call that waits for its result may leave kernels on the caller's memory.
        self._shares = self.context.memory.shares_host and (
            self._to_host
            or any(
                isinstance(a, np.ndarray) and a.nbytes >= _WORTH_WAITING for a in arrays.values()
            )
        )
        #: Whether a host result may have changed. Kernels write straight into one that they share.
        self._has_written = self._shares

    def cut(self, planner: Planner[Any]) -> Cut | None:
        """How to cut the call, or None to run it whole."""
        return cut_to_fit(self._job, planner, self.context) if self._to_host else None

    @property
    def may_retry(self) -> bool:
        """Whether a run that fails leaves the caller's arrays as they were, and can be cut."""
        return self._to_host and not (self._has_written and self._job.reads_output)

    def stream(self, cut: Cut, planner: Planner[Any], values: Mapping[str, Any]) -> list[Any]:
        job, out = self._job, self._out
        if self.context.autotune:
            # Now, since pieces that are under way leave no room.
            for part in piece_jobs(job, cut.blocks):
                autotune(part, self.context, cut.budget.nbytes)
        first, *others = self._outputs.values()
        target = host_empty(first) if out is None else out
        if out is not None and any(may_overlap(out, array) for array in self._arrays.values()):
            target = separate_result(first)
            if job.reads_output:
                np.copyto(target, out)
        results = [target, *map(host_empty, others)]
        operands = {**job.inputs, **job.outputs}
        # Each piece is a call of its own, and prepares the part of the constants that it needs.
        inputs = {**self._arrays, **(self._constants.arrays if self._constants else {})}
        arrays = {
            name: np.asarray(download(self.context, a) if isinstance(a, DeviceArray) else a)
            for name, a in (*inputs.items(), *zip(job.outputs, results))
        }

        def run(
            part: Job, inputs: dict[str, Any], into: Any, given: Mapping[str, Any]
        ) -> list[Any]:
            with no_progress_bar():
                return Call(part, inputs, into, self.context).run_or_cut(planner, given)

        shaped = {name: array.reshape(operands[name].shape) for name, array in arrays.items()}
        stream(job, cut, shaped, values, run, self.context)
        if out is not None and target is not out:
            np.copyto(out, target)
        return results if out is None else [out, *results[1:]]

    def run_or_cut(self, planner: Planner[Any], values: Mapping[str, Any]) -> list[Any]:
        """Runs the job whole or, if other users of the device leave no room for that, in pieces."""

        def launch(bindings: Mapping[str, Binding], events: Sequence[cl.Event]) -> cl.Event:
            executable = self.context.executable(self._job, planner)
            if self._constants:
                bindings = {**self._constants.bindings(self.context, executable), **bindings}
            return executable.run(bindings, values, events)

        autotune(self._job, self.context)
        try:
            return self.run(launch)
        except DeviceMemoryError:
            if not (cut := self.may_retry and cut_smaller(self._job, planner, self.context)):
                raise
        # Outside the handler, whose traceback holds the blocks of the failed run.
        return self.stream(cut, planner, values)

    def run(self, launch: Launcher) -> list[Any]:
        context = self.context
        bindings: dict[str, Binding] = {}
        results: list[Any] = []
        try:
            with context.lock:
                for name, operand in self._outputs.items():
                    results.append(self._result(operand, None if results else self._out))
                    old = self._job.reads_output and len(results) == 1
                    bindings[name] = self._bind(results[-1], reads=old, writes=True)
                if not self._first.size:
                    return results if self._out is None else [self._out, *results[1:]]
                dense = {
                    name: self._dense(array, self._job.inputs[name])
                    for name, array in self._arrays.items()
                }
                for name, array in dense.items():
                    bindings[name] = self._bind(array, reads=True, writes=False)
                if self._on_device:
                    read = [array for array in dense.values() if isinstance(array, DeviceArray)]
                    written = [array for array in results if isinstance(array, DeviceArray)]
                    event = launch(bindings, events_before(context.queue, read + written))
                    record(context.queue, event, written, read)
                else:
                    event = launch(bindings, [])
            return self._deliver(results, bindings, event)
        except BaseException:
            # Kernels may still be using host arrays that are about to be dropped. A forked child
            # is refused before it binds anything, and must not wait on the queue.
            if self._shares and bindings:
                context.queue.finish()
            with driver_errors(context.device.name):
                raise

    def _is_dense(self, array: Array, operand: Operand) -> bool:
        if array.dtype != operand.dtype or not array.flags.c_contiguous:
            return False
        alignment = self.context.device.alignment
        if isinstance(array, DeviceArray):
            return array.offset % max(alignment, array.dtype.itemsize) == 0
        return array.flags.aligned and (alignment == 1 or array.ctypes.data % alignment == 0)

    def _dense(self, array: Array, operand: Operand) -> Array:
        if self._is_dense(array, operand):
            return array
        return self._copied(array, Operand(array.shape, operand.dtype))

    def _copied(self, array: Array, operand: Operand) -> Array:
        if isinstance(array, DeviceArray):
            copy = self.context.empty(*operand)
            assign(self.context, copy, array)
            return copy
        return host_copy(array, operand.dtype)

    def _result(self, operand: Operand, out: Array | None) -> Array:
        """Where kernels write: `out` itself if they can."""
        if out is not None:
            if self._is_dense(out, operand) and not any(
                may_overlap(out, array) for array in self._arrays.values()
            ):
                return out
            if self._job.reads_output:
                return self._copied(out, operand)
        return host_empty(operand) if self._to_host else self.context.empty(*operand)

    def _bind(self, array: Array, reads: bool, writes: bool) -> Binding:
        memory = self.context.memory
        if isinstance(array, DeviceArray):
            return array.base_data, array.offset
        if not array.size:
            return None, 0
        if self._shares and array.nbytes <= self.context.device.max_buffer:
            return memory.share(array, writes), 0
        return memory.upload(array) if reads else memory.allocate(array.nbytes), 0

    def _deliver(
        self, results: list[Any], bindings: Mapping[str, Binding], event: cl.Event
    ) -> list[Any]:
        context, out = self.context, self._out
        if self._to_host:
            self._has_written = True
            for name, result in zip(self._outputs, results):
                # On shared memory this moves nothing; it waits, and makes the writes visible.
                if result.size:
                    context.memory.read(context.queue, result, bindings[name][0])
            check_ran([event], context.device.name)
        elif self._shares:
            context.queue.finish()
        if out is None or out is results[0]:
            return results
        if self._to_host:
            np.copyto(out, results[0])
        else:
            assign(context, out, results[0])
        return [out, *results[1:]]


def check_out(out: Any, operand: Operand, required: bool, name: str = "out") -> None:
    if out is None:
        if required:
            raise ValueError(
                "adding to a result (accumulate=True, or beta other than 0) needs out="
            )
        return
    if not isinstance(out, np.ndarray | DeviceArray):
        raise TypeError(f"{name} must be a NumPy or device array, got {type(out).__name__}")
    if out.shape != operand.shape:
        raise ValueError(f"{name} must have shape {operand.shape}, got {out.shape}")
    if out.dtype.newbyteorder("=") != operand.dtype:
        raise TypeError(f"{name} must have dtype {operand.dtype}, got {out.dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if out.size and any(n > 1 and not step for n, step in zip(out.shape, out.strides)):
        raise ValueError(f"{name} repeats its cells: it has strides {out.strides}")


def may_overlap(out: Array, array: Array) -> bool:
    if isinstance(out, np.ndarray):
        return isinstance(array, np.ndarray) and np.may_share_memory(out, array)
    return isinstance(array, DeviceArray) and may_share_memory(out, array)
