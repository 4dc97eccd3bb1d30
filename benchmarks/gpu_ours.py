"""clconv's side of a row of the GPU benchmark. No whole operand or result is ever on the host."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import pyopencl as cl
from gpu_clock import Clock, timing
from gpu_rows import Case, Mode, Row
from numpy.typing import NDArray

import clconv
from clconv.bench.layer_calls import our_call
from clconv.bench.layers import Layer
from clconv.cli.atoms import atoms_in_use
from clconv.core.case import relative_error
from clconv.core.device import Device
from clconv.core.elements import FLOAT32
from clconv.core.job import Job
from clconv.core.layout import LAYOUTS, Layout
from clconv.core.options import Shape
from clconv.core.plan import Candidate
from clconv.driver.quirks.apple import tick_seconds
from clconv.families.conv.job import PASSES, ConvJob, ConvProblem
from clconv.families.conv.sampled import Sample, sample
from clconv.families.registry import ranked
from clconv.tuning.choice import best_plans
from clconv.tuning.operands import RandomArray
from clconv.tuning.store import stored_plan

SAMPLES = 1000


@cache
def context_in(tf32: bool) -> clconv.GpuContext:
    # Either would make a row something other than its title says.
    for variable in ("CLCONV_TF32", "CLCONV_AUTOTUNE"):
        os.environ.pop(variable, None)
    default = clconv.get_default_context()
    return clconv.GpuContext.from_queue(default.queue, tf32=True) if tf32 else default


def facts() -> Row:
    ctx = context_in(False)
    names = {"device": ctx.queue.device.name, "planned_for": ctx.device.name}
    return names | {"atoms": atoms_in_use(ctx)}


def build(item: tuple[Job, Mode]) -> None:
    job, mode = item
    context_in(mode.tf32).executable(job, best_plans)


def is_tuned(job: Job, device: Device) -> bool:
    def candidates() -> Iterator[Candidate]:
        # Only if the file has the problem: to rank all of the rows takes many seconds.
        yield from ranked(job, device)

    return bool(stored_plan(job, device, candidates(), warns=False))


def timed(call: Callable[[], object], flops: int, ctx: clconv.GpuContext) -> Row:
    clock = Clock(
        lambda: cl.enqueue_marker(ctx.queue), ctx.sync, partial(_between, ctx.queue.device)
    )
    found = timing(call, clock)
    return {
        "seconds": found.seconds,
        "clock": "events" if found.agrees else "wall",
        "event_seconds": found.events,
        "wall_seconds": found.wall,
        "tflops": flops / found.seconds / 1e12,
    }


def verdict(error: float, limit: float) -> Row:
    return {"error": error} | ({} if error <= limit else {"failure": f"WRONG by {error:.1e}"})


def measure(case: Case) -> Row:
    ctx = context_in(case.mode.tf32)
    row = _measured(case.layer, case.job, ctx)
    # What the pool keeps could make PyTorch run out of memory.
    ctx.memory.release_idle()
    return row


def _measured(layer: Layer, job: ConvJob, ctx: clconv.GpuContext) -> Row:
    problem = job.problem
    plain = replace(problem, layout=LAYOUTS["channels_first"], dtype=FLOAT32)
    operands = {name: _operand(_values(plain)[name], problem, ctx) for name in job.inputs}
    # Zeros, because the pool may hand back an earlier, right, result.
    out = ctx.zeros(problem.shape(PASSES[job.kind][2]), problem.dtype)
    row = timed(our_call(layer, job, operands, ctx, out), problem.flops, ctx)
    row |= {"plan": ctx.executable(job, best_plans).plan.label, "tuned": is_tuned(job, ctx.device)}
    expected = _sample(plain, job.kind)
    cells = _cells(out, _stored(tuple(expected.cells), problem.layout))
    error = relative_error(cells, expected.values)
    return row | verdict(error, ctx.device.tolerance(problem.dtype))


@lru_cache(maxsize=32)
def _values(problem: ConvProblem) -> dict[str, RandomArray]:
    """One float64 sample of these serves every mode and layout. They fill all of float32's bits,
    so that TF32 cannot pass for it; a 16-bit row's error includes their rounding."""
    rng = np.random.default_rng(0)
    return {name: RandomArray.draw(problem.shape(name), FLOAT32, rng) for name in "xwy"}


@cache
def _sample(problem: ConvProblem, kind: str) -> Sample:
    arrays = {name: one.on_host() for name, one in _values(problem).items()}
    # Twice the batch, so that every image has a part.
    return sample(ConvJob(problem, kind), arrays, max(SAMPLES, 2 * problem.batch))


def _stored(axes: tuple[Any, ...], layout: Layout) -> Shape:
    """From channels first to `layout`."""
    return layout.join(axes[0], axes[1], axes[2:])


def _operand(values: RandomArray, problem: ConvProblem, ctx: clconv.GpuContext) -> clconv.GpuArray:
    shape, pitches = (_stored(axes, problem.layout) for axes in (values.shape, values.pitches))
    return RandomArray(values.pool.astype(problem.dtype), shape, pitches).on_device(ctx)


def _cells(array: clconv.GpuArray, index: Any) -> NDArray[Any]:
    offsets = np.ravel_multi_index(index, array.shape) * array.itemsize
    cells = np.empty((len(offsets), 1), array.dtype)
    for cell, offset in zip(cells, offsets.tolist()):
        cl.enqueue_copy(array.queue, cell, array.base_data, src_offset=offset)
    return cells.ravel()


def _between(device: cl.Device, start: cl.Event, end: cl.Event) -> float:
    try:
        return (end.profile.end - start.profile.end) * tick_seconds(device)
    except cl.Error:
        # A driver that keeps no times for markers is treated as one that stamps them with zero.
        return 0.0
