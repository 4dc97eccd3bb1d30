"""A compiled graph on one context, with its kernels built and its filters prepared."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import pyopencl as cl
from numpy.typing import NDArray

from clconv.arrays.context import GpuContext
from clconv.core.plan import pointers
from clconv.driver.executable import Binding, Executable
from clconv.driver.session import Planner
from clconv.families.registry import modelled_plans
from clconv.graph.arenas import arenas_for
from clconv.graph.compiled import Compiled
from clconv.graph.places import Block
from clconv.graph.steps import Step
from clconv.ops.constants import preparation_key
from clconv.ops.cutting import memory_limit
from clconv.ops.progress import shown
from clconv.tuning.auto import autotune
from clconv.tuning.choice import planner_of

ADVICE = "run it a window at a time with sliding_window, or try dtype='float16'"
#: What the matrix products read at run time.
_VALUES = {"alpha": 1.0}


@dataclass(eq=False)
class Kept:
    """Buffers that hold constants, by the names that a plan has for them."""

    bindings: Mapping[str, Binding]
    nbytes: int


#: By their contents, so that the programs for different shapes share them.
Keeping = WeakValueDictionary[Hashable, Kept]


class Program:
    """Hold the context's lock to make one, and to launch it."""

    def __init__(self, compiled: Compiled, context: GpuContext, keeping: Keeping) -> None:
        self.compiled, self.outputs = compiled, compiled.results
        self._context, self._keeping = context, keeping
        #: The device memory that a run takes.
        self.nbytes = sum(compiled.memory.values())
        self._check_room()
        builds = context.programs.builds
        self._build(planner_of(context))
        if context.autotune and self.nbytes > memory_limit(context):
            # Each winner fits alone, but together they may want more than the cost model's plans.
            self._build(modelled_plans)
        self._check_room()
        #: Some drivers finish a build at the kernel's first launch.
        self._is_new = context.programs.builds > builds
        self._digests = {block: _digest(block.values) for block in compiled.constants}
        self._kept = list(map(self._constants, compiled.steps, self._executables))
        for block in compiled.constants:
            block.values = None

    def _build(self, planner: Planner[Any]) -> None:
        compiled, context = self.compiled, self._context
        self._executables: list[Executable] = []
        for step in shown(compiled.steps, "building", "step"):
            autotune(step.job, context)
            self._executables.append(context.executable(step.job, planner))
        self._scratch = [
            {name: Block(nbytes) for name, nbytes in one.passing_scratch.items()}
            for one in self._executables
        ]
        blocks = [[*step.blocks, *own.values()] for step, own in zip(compiled.steps, self._scratch)]
        self._arenas = arenas_for(blocks, context.device.max_buffer)
        self.nbytes = sum(compiled.memory.values()) - sum(compiled.arenas.sizes)
        self.nbytes += sum(self._arenas.sizes)
        self.nbytes += sum(one.prepared_bytes for one in self._executables)

    @property
    def kept_bytes(self) -> int:
        return sum(one.nbytes for one in set().union(*self._kept))

    def _check_room(self) -> None:
        device, limit = self._context.device, memory_limit(self._context)
        if self.nbytes > limit:
            need = f"{self.nbytes:,} bytes, but may take {limit:,}"
        elif self.compiled.largest > device.max_buffer:
            need = (
                f"{self.compiled.largest:,} bytes in one buffer, but may have {device.max_buffer:,}"
            )
        else:
            return
        raise MemoryError(f"on this input the model needs {need} on {device.name}; {ADVICE}")

    def _constants(self, step: Step, executable: Executable) -> list[Kept]:
        """What a step reads of its constants, as they are or as its plan prepares them."""
        blocks = {name: at.block for name, at in step.places.items() if at.block in self._digests}
        keys = {name: (name, self._digests[block]) for name, block in blocks.items()}

        def uploaded(name: str) -> Kept:
            return self._keep(keys[name], partial(self._upload, name, blocks[name]))

        def prepared() -> Kept:
            raw = list(map(uploaded, blocks))
            given = {name: binding for one in raw for name, binding in one.bindings.items()}
            return Kept(executable.prepare(given), executable.prepared_bytes)

        plan = executable.plan
        read = {one.buffer for one in pointers(plan.preparation.steps if plan.preparation else ())}
        if not read or not read & step.places.keys() <= blocks.keys():
            return list(map(uploaded, blocks))
        kept = [
            uploaded(name) for name in blocks.keys() & {one.buffer for one in pointers(plan.body)}
        ]
        return [*kept, self._keep((preparation_key(plan), *keys.values()), prepared)]

    def _keep(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        return self._keeping.get(key) or self._keeping.setdefault(key, make())

    def _upload(self, name: str, block: Block) -> Kept:
        assert block.values is not None
        kept = Kept({name: (None, 0)}, block.nbytes)
        if block.nbytes:
            kept.bindings = {name: (self._context.memory.constant(block.values, kept), 0)}
        return kept

    def launch(self, operands: Mapping[str, Binding], wait_for: Sequence[cl.Event]) -> cl.Event:
        arenas = list(map(self._context.memory.allocate, self._arenas.sizes))
        spots = {block: (arenas[arena], at) for block, (arena, at) in self._arenas.spots.items()}
        event = cl.enqueue_marker(self._context.queue, list(wait_for) or None)
        steps = list(zip(self.compiled.steps, self._executables, self._kept, self._scratch))
        for step, executable, kept, scratch in (
            shown(steps, "first run", "step") if self._is_new else steps
        ):
            bindings = {name: binding for one in kept for name, binding in one.bindings.items()}
            bindings |= {name: spots[block] for name, block in scratch.items()}
            for name, place in step.places.items():
                if place.block.operand or place.block in spots:
                    buffer, start = spots.get(place.block) or operands[place.block.operand]
                    bindings[name] = buffer, start + place.start
            event = executable.run(bindings, _VALUES)
            if self._is_new:
                event.wait()
        self._is_new = False
        return event


def _digest(values: NDArray[Any] | None) -> bytes:
    assert values is not None
    return hashlib.sha256(values.reshape(-1).view("u1").data).digest()
