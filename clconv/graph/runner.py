"""Running a model on checked arrays: a program for each set of shapes, on each context."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np
from pyopencl.array import Array as DeviceArray

from clconv.arrays.context import GpuContext
from clconv.arrays.transfer import download
from clconv.core.device import Device
from clconv.core.elements import DType, is_float
from clconv.core.job import Operand
from clconv.driver.cache import Cache
from clconv.errors import DeviceMemoryError, driver_errors
from clconv.graph.compiled import Compiled, operand_name
from clconv.graph.model import Given, Model, Port
from clconv.graph.program import ADVICE, Keeping, Program
from clconv.ops.arguments import Array, Context, resolve_context
from clconv.ops.cutting import memory_limit
from clconv.ops.execute import Call

#: The programs that are kept on a context. The older ones may hold as many bytes of filters as the
#: newest, or else so many.
_MOST_PROGRAMS, _SPARE_BYTES = 32, 2**26


class Runner:
    def __init__(self, model: Model, dtype: DType | None, context: Context) -> None:
        self.model, self.dtype, self._context = model, dtype, context
        self._kept: WeakKeyDictionary[GpuContext, tuple[Cache[Program], Keeping]]
        self._kept = WeakKeyDictionary()
        #: Of the latest call.
        self.latest: Compiled | None = None

    def context_for(self, arrays: Iterable[Array]) -> GpuContext:
        on_device = [one for one in arrays if isinstance(one, DeviceArray)]
        return resolve_context(self._context, on_device)

    def working_type(self, port: Port) -> DType:
        """What an input is converted to."""
        if self.dtype is None or port.is_setting or not is_float(port.dtype):
            return port.dtype
        return self.dtype

    def compiled(self, given: Given, device: Device) -> Compiled:
        data = {name: one for name, one in given.items() if isinstance(one, Operand)}
        return Compiled(self.model.graph(given, self.dtype), data, device)

    def program(self, context: GpuContext, given: Given) -> Program:
        def build() -> Program:
            # A proxy, since the program must not keep its context alive.
            return Program(self.compiled(given, context.device), proxy(context), keeping)

        with context.lock, driver_errors(context.device.name):
            programs, keeping = self._kept.setdefault(context, (Cache(_MOST_PROGRAMS), Keeping()))
            # Tuning clears the executables, and its winners need a new program.
            key = (context.executables.generation, *map(partial(_key, given), sorted(given)))
            program = programs.get(key, build)
            if program.compiled is not self.latest:
                _make_room(programs, keeping, program, memory_limit(context))
        self.latest = program.compiled
        return program

    def run(self, context: GpuContext, arrays: Mapping[str, Array]) -> list[Any]:
        """The outputs: device arrays if any data is one."""
        given: dict[str, Any] = {}
        for port in (port for port in self.model.inputs if port.name in arrays):
            array, dtype = arrays[port.name], self.working_type(port)
            if not port.is_setting:
                given[port.name] = Operand(array.shape, dtype)
            else:
                values = download(context, array) if isinstance(array, DeviceArray) else array
                given[port.name] = np.array(values, dtype)
        try:
            program = self.program(context, given)
            job = program.compiled
            call = Call(job, {name: arrays[name] for name in job.inputs}, None, context)
            results = dict(zip(job.outputs, call.run(program.launch)))
        except DeviceMemoryError as error:
            raise DeviceMemoryError(f"{error}; {ADVICE}") from error
        return [results[operand_name(name)] for name in self.model.outputs]


def _make_room(programs: Cache[Program], keeping: Keeping, newest: Program, limit: int) -> None:
    """Shapes that get different plans prepare their filters differently, and all are kept."""
    own = newest.kept_bytes
    room = own + min(limit - newest.nbytes, max(own, _SPARE_BYTES))
    while len(programs) > 1 and sum(one.nbytes for one in keeping.values()) > room:
        programs.drop_oldest()


def _key(given: Given, name: str) -> Hashable:
    one = given[name]
    return name, one if isinstance(one, Operand) else (one.shape, one.tobytes())
