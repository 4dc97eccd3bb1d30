"""The time of a pass's direct sum at the device's measured peak of arithmetic or memory."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clconv.arrays.context import GpuContext
from clconv.core.elements import FLOAT32, DType, ElementType, element, sum_type
from clconv.core.job import Operand
from clconv.core.options import ceil_div
from clconv.core.plan import Argument, Launch, Plan, Pointer, Real
from clconv.driver.describe import describe
from clconv.driver.executable import Binding, Executable
from clconv.driver.memory import Memory
from clconv.families.conv.job import ConvJob
from clconv.schedules.lanes import lanes_of

#: A launch is lengthened to so many seconds, which hides its start. The best of some runs counts.
_LAUNCH_SECONDS, _RUNS = 0.005, 5
#: Larger operands are past every cache, and so move no slower.
_MOST_BYTES = 2**29
#: The vectors that an item moves before it turns from reading to writing.
_TURN_VECTORS = 32
#: The items in a GPU's group, and the groups that fill one of its units.
_GPU_ITEMS, _GPU_UNIT_GROUPS = 256, 4


class Limit(NamedTuple):
    seconds: float
    #: "arithmetic" or "memory".
    bound: str
    flops_per_second: float
    bytes_per_second: float


@dataclass(frozen=True)
class ArithmeticParams:
    dtype: ElementType
    lanes: int
    sums: int
    unrolled: int = 4


@dataclass(frozen=True)
class TrafficParams:
    dtype: ElementType
    lanes: int
    interleaved: bool


@dataclass(frozen=True)
class _Probe:
    """The job of a plan whose buffers are bound by hand."""

    inputs: dict[str, Operand] = field(default_factory=dict, hash=False)
    outputs: dict[str, Operand] = field(default_factory=dict, hash=False)
    reads_output: bool = False


class Limits:
    """Measures the actual device, whatever the context plans for. It keeps each rate."""

    def __init__(self, context: GpuContext, launch_seconds: float = _LAUNCH_SECONDS) -> None:
        self._context, self._launch_seconds = context, launch_seconds
        self._device = device = describe(context.queue.device)
        self._is_cpu = device.schedule == "vector"
        self._items = 1 if self._is_cpu else min(_GPU_ITEMS, device.max_items)
        self._groups = device.compute_units * (1 if self._is_cpu else _GPU_UNIT_GROUPS)
        self._peaks: dict[DType, float] = {}
        self._rates: dict[tuple[int, int], float] = {}

    def of(self, job: ConvJob) -> Limit:
        operands = (job.inputs.values(), job.outputs.values())
        read, written = (sum(one.nbytes for one in group) for group in operands)
        peak, rate = self.peak(sum_type(job.problem.dtype)), self.rate(read, written)
        times = (job.problem.flops / peak, "arithmetic"), ((read + written) / rate, "memory")
        return Limit(*max(times), peak, rate)

    def peak(self, dtype: DType) -> float:
        """Operations a second, two for each multiply-add. Tensor cores are not counted."""
        if dtype not in self._peaks:
            lanes = lanes_of(element(dtype), self._device) if self._is_cpu else 1
            sums = self._device.vector_registers * 3 // 4 if self._is_cpu else 16
            params = ArithmeticParams(element(dtype), lanes, sums)
            cells = self._groups * self._items * lanes
            arguments: dict[str, Argument] = {
                "sums": Pointer("sums", dtype, writes=True),
                "scale": Real(0.5, dtype),
                "shift": Real(1.0, dtype),
            }
            memory = self._memory()
            buffers = {"sums": (memory.upload(np.ones(cells, dtype)), 0)}
            # Every row hangs on this one figure, so it gets more runs.
            seconds = self._round_seconds(
                "bench/multiply_adds", params, arguments, buffers, memory, 8 * _RUNS
            )
            self._peaks[dtype] = 2 * cells * sums * params.unrolled / seconds
        return self._peaks[dtype]

    def rate(self, read: int, written: int) -> float:
        """Bytes a second, when so many are read and written again and again: operands that fit a
        cache get that cache's rate."""
        if (read, written) not in self._rates:
            self._rates[read, written] = self._measured_rate(read, written)
        return self._rates[read, written]

    def _measured_rate(self, read: int, written: int) -> float:
        lanes = lanes_of(element(FLOAT32), self._device) if self._is_cpu else 4
        params = TrafficParams(element(FLOAT32), lanes, not self._is_cpu)
        cells = self._groups * self._items * lanes
        shrink = ceil_div(read + written, min(_MOST_BYTES, self._device.max_buffer // 2))
        reads, writes = (ceil_div(n, shrink * cells * FLOAT32.itemsize) for n in (read, written))
        memory = self._memory()
        # Written first: pages that never were are all one page of zeros.
        buffers = {
            name: (memory.upload(np.ones(count * cells, FLOAT32)), 0)
            for name, count in (("source", reads), ("target", writes))
        }
        arguments: dict[str, Argument] = {
            "source": Pointer("source", FLOAT32),
            "target": Pointer("target", FLOAT32, writes=True),
            "reads": reads,
            "writes": writes,
            "turns": ceil_div(max(reads, writes), _TURN_VECTORS),
        }
        # A CPU may be faster when it writes past its caches.
        seconds = min(
            self._round_seconds(
                "bench/traffic", params, {**arguments, "streams": streams}, buffers, memory, _RUNS
            )
            for streams in range(1 + self._is_cpu)
        )
        return (reads + writes) * cells * FLOAT32.itemsize / seconds

    def _memory(self) -> Memory:
        """Its own, so that the context's pool is left as the calls leave it."""
        return Memory(self._context.queue, self._device, None)

    def _round_seconds(
        self, template: str, params: ArithmeticParams | TrafficParams,
        arguments: Mapping[str, Argument], buffers: Mapping[str, Binding], memory: Memory,
        runs: int,
    ) -> float:  # fmt: skip
        """The least time of one of the kernel's `rounds`."""
        context = self._context

        def seconds(rounds: int) -> float:
            own = {**arguments, "rounds": rounds}
            plan = Plan(template, (Launch(template, params, own, (self._groups,), self._items),))
            with context.lock:
                executable = Executable(
                    _Probe(), plan, self._device, context.queue, context.programs, memory
                )
                start = time.perf_counter()
                executable.run(buffers, {}).wait()
                return time.perf_counter() - start

        # Twice, because a first launch builds, and any may be held up.
        rounds = 1
        while min(seconds(rounds), seconds(rounds)) < self._launch_seconds:
            rounds *= 4
        return min(seconds(rounds) for _ in range(runs)) / rounds
