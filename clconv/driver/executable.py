"""A plan with its kernels built and its fixed arguments packed: running it only binds buffers."""

import logging
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import pyopencl as cl

from clconv.codegen.signature import index_bytes
from clconv.core.device import Device
from clconv.core.elements import element
from clconv.core.formula import Formula
from clconv.core.job import Job
from clconv.core.plan import Launch, Plan, Pointer, Real, pointers
from clconv.driver.memory import Memory
from clconv.driver.profile import KernelTime, PlanRun, recordings, timed
from clconv.driver.programs import Programs
from clconv.driver.quirks.pyopencl import NULL_BUFFER, bytes_setter
from clconv.errors import BuildError, DeviceMemoryError, GroupLimitError, UnsupportedException

#: A buffer, or None for an empty array, and an offset in bytes.
Binding: TypeAlias = tuple[Any, int]
_log = logging.getLogger("clconv")
_pack_offset = struct.Struct("=Q").pack


def check_limits(launch: Launch, device: Device) -> None:
    """Refuses what the described device could not launch, even if the actual one could."""
    if not device.has_double and any(
        isinstance(value, Pointer) and element(value.dtype).is_double
        for value in launch.arguments.values()
    ):
        raise UnsupportedException(f"{device.name} has no float64; pass dtype='float32'")
    for what, wanted, limit in (
        ("items in a group", launch.items, device.max_items),
        ("bytes of local memory", launch.local_bytes, device.local_bytes),
        *(("groups on an axis", *pair) for pair in zip(launch.groups, device.max_groups)),
    ):
        if wanted > limit:
            raise UnsupportedException(
                f"{launch.template} needs {wanted} {what}, but {device.name} allows {limit}"
            )


def check_plan(plan: Plan, device: Device) -> None:
    for launch in plan.steps:
        check_limits(launch, device)
    if (largest := max(plan.workspace, default=0)) > device.max_buffer:
        raise MemoryError(
            f"{plan.label} needs a workspace of {largest:,} bytes, past the largest buffer that "
            f"{device.name} allows, {device.max_buffer:,} bytes"
        )


class Step:
    def __init__(self, launch: Launch, kernel: cl.Kernel) -> None:
        self.launch, self._kernel = launch, kernel
        self._set_bytes = bytes_setter(kernel)
        self._local = (launch.items, 1, 1)[: len(launch.groups)]
        self._global = tuple(count * items for count, items in zip(launch.groups, self._local))
        self._fixed: list[tuple[int, bytes]] = []
        self._pointers: list[tuple[int, str, int, int]] = []
        self._values: list[tuple[int, str, Any]] = []
        slot = 0
        for value in launch.arguments.values():
            if isinstance(value, Formula):
                continue
            if isinstance(value, Pointer):
                self._pointers.append((slot, value.buffer, value.offset, value.dtype.itemsize))
                slot += 1
            elif not isinstance(value, Real):
                self._fixed.append((slot, index_bytes(value, launch.wide)))
            elif isinstance(value.value, str):
                self._values.append((slot, value.value, value.dtype.type))
            else:
                self._fixed.append((slot, value.dtype.type(value.value).tobytes()))
            slot += 1

    def enqueue(
        self,
        queue: cl.CommandQueue,
        bindings: Mapping[str, Binding],
        values: Mapping[str, Any],
        wait_for: Sequence[cl.Event] | None = None,
    ) -> cl.Event:
        set_arg, set_bytes = self._kernel.set_arg, self._set_bytes
        for slot, packed in self._fixed:
            set_bytes(slot, packed)
        for slot, name, offset, itemsize in self._pointers:
            buffer, start = bindings[name]
            set_arg(slot, NULL_BUFFER if buffer is None else buffer)
            set_bytes(slot + 1, _pack_offset(start // itemsize + offset))
        for slot, name, convert in self._values:
            set_bytes(slot, convert(values[name]).tobytes())
        return cl.enqueue_nd_range_kernel(
            queue, self._kernel, self._global, self._local, None, wait_for
        )


class Executable:
    """Kernels are not thread-safe: hold the context's lock to make or run one."""

    def __init__(
        self, job: Job, plan: Plan, device: Device, queue: cl.CommandQueue,
        programs: Programs, memory: Memory,
    ) -> None:  # fmt: skip
        self.plan, self.job, self._queue, self._memory = plan, job, queue, memory
        self._device = device
        check_plan(plan, device)
        self._scratch = {name: operand.nbytes for name, operand in plan.scratch.items()}
        self._preparation = plan.preparation and Executable(
            job, plan.preparation, device, queue, programs, memory
        )
        self._steps = [Step(launch, self._kernel(programs, launch, job)) for launch in plan.body]
        filled = pointers(plan.preparation.steps) if plan.preparation else ()
        self._prepared = {one.buffer for one in filled} & self._scratch.keys()
        self._tables = {name: (memory.table(table), 0) for name, table in plan.tables.items()}

    @property
    def prepared_bytes(self) -> int:
        """Of what `prepare` gives."""
        return sum(self._scratch[name] for name in self._prepared)

    @property
    def passing_scratch(self) -> dict[str, int]:
        """The bytes of the other buffers, which a caller may bind in place of the pool's."""
        return {name: size for name, size in self._scratch.items() if name not in self._prepared}

    def _kernel(self, programs: Programs, launch: Launch, job: Job) -> cl.Kernel:
        kernel = programs.kernel(launch, job)
        device = self._queue.device
        limit = int(kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device))
        if launch.items > limit:
            raise GroupLimitError(
                f"{launch.template} needs {launch.items} items in a group, "
                f"but {device.name} allows this kernel {limit}",
                limit,
            )
        return kernel

    def run(
        self,
        operands: Mapping[str, Binding],
        values: Mapping[str, Any],
        wait_for: Sequence[cl.Event] | None = None,
    ) -> cl.Event:
        """Enqueues the plan; its preparation too, unless `operands` has what `prepare` gave."""
        return self._launch(self._bound(operands), values, wait_for)

    def prepare(self, operands: Mapping[str, Binding]) -> dict[str, Binding]:
        """Runs the preparation, and gives the scratch that it has filled."""
        filled = {name: (self._memory.allocate(self._scratch[name]), 0) for name in self._prepared}
        if self._preparation:
            self._preparation.run({**operands, **filled}, {})
        return filled

    def _bound(self, operands: Mapping[str, Binding]) -> list[tuple[Step, dict[str, Binding]]]:
        """The steps that are to run, with their buffers. All are allocated before any launch."""
        bindings = {**operands, **self._tables}
        for name, nbytes in self._scratch.items():
            if name not in bindings:
                bindings[name] = (self._memory.allocate(nbytes), 0)
        steps = [(step, bindings) for step in self._steps]
        if self._preparation and not self._prepared <= operands.keys():
            return self._preparation._bound(bindings) + steps
        return steps

    def _launch(
        self, steps: Sequence[tuple[Step, Mapping[str, Binding]]], values: Mapping[str, Any],
        wait_for: Sequence[cl.Event] | None,
    ) -> cl.Event:  # fmt: skip
        event = None
        if recordings.get():
            self._record(steps, values, wait_for)
        else:
            for step, bindings in steps:
                event = self._enqueue(step, bindings, values, wait_for)
                wait_for = None
        return event or cl.enqueue_marker(self._queue, wait_for)

    def _enqueue(
        self, step: Step, bindings: Mapping[str, Binding], values: Mapping[str, Any],
        wait_for: Sequence[cl.Event] | None,
    ) -> cl.Event:  # fmt: skip
        return self._memory.with_room(lambda: step.enqueue(self._queue, bindings, values, wait_for))

    def _record(
        self,
        steps: Sequence[tuple[Step, Mapping[str, Binding]]],
        values: Mapping[str, Any],
        wait_for: Sequence[cl.Event] | None,
    ) -> None:
        queue = self._queue
        kernels = [
            KernelTime(
                step.launch.template,
                timed(queue, partial(self._enqueue, step, bindings, values, wait_for)),
            )
            for step, bindings in steps
        ]
        for runs in recordings.get():
            runs.append(PlanRun(self.plan.label, kernels, self.job, queue, self._device))


def first_executable(
    job: Job, plans_for: Callable[[Device], Iterable[Plan]], device: Device,
    queue: cl.CommandQueue, programs: Programs, memory: Memory,
) -> Executable:  # fmt: skip
    """The first plan that builds and fits; if none does, the first one's error.

    Only a built kernel tells how many items its groups may have. If that is too few, planning
    starts again under that limit.
    """
    errors: list[Exception] = []
    max_items, plans = device.max_items, iter(plans_for(device))
    while plan := next(plans, None):
        try:
            return Executable(job, plan, device, queue, programs, memory)
        except DeviceMemoryError:
            # Room may come free, and a worse plan would be kept for good.
            raise
        except (BuildError, UnsupportedException, MemoryError) as error:
            _log.warning("%s cannot run on %s: %s", plan.label, device.name, error)
            errors.append(error)
            if isinstance(error, GroupLimitError) and 0 < error.limit < max_items:
                max_items = error.limit
                plans = iter(plans_for(replace(device, max_items=max_items)))
    raise errors[0] if errors else UnsupportedException(f"no kernel fits {device.name}")
