"""The benchmarks besides the layers: gemm, operations bound by memory, growth, and overhead."""

import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

import clconv
from clconv.arrays.context import GpuContext
from clconv.bench.bandwidth import bandwidth_rows
from clconv.bench.layer_calls import our_call
from clconv.bench.layers import load_layers
from clconv.bench.timing import alternate
from clconv.core.case import relative_error
from clconv.core.elements import FLOAT16, FLOAT32, FLOAT64, element
from clconv.families.conv.job import PASSES
from clconv.families.conv.sampled import sampled_error
from clconv.tuning.choice import best_plans
from clconv.tuning.operands import random_inputs

Row = dict[str, Any]
_TOLERANCE = element(FLOAT32).tolerance


def gemm_rows(context: GpuContext, seconds: float) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for size in tqdm((512, 2048), "gemm"):
        a, b = rng.standard_normal((2, size, size), np.float32)
        calls = {
            "clconv": partial(clconv.gemm, a, b, context=context),
            "peer": partial(np.matmul, a, b),
        }
        right = relative_error(calls["clconv"](), calls["peer"]()) <= context.device.tolerance(
            FLOAT32
        )
        # A BLAS's threads spin for about a tenth of a second after a call.
        times = alternate(calls, 8 * seconds, pause=0.15)
        yield {
            "name": f"{size}^3",
            "gflops": 2 * size**3 / times["clconv"] / 1e9,
            **_beside("NumPy", times),
            "right": right,
        }


def memory_rows(context: GpuContext, seconds: float) -> Iterator[Row]:
    """GB/s counts the operands and the result once. The copy makes a new array of the larger."""
    for row in tqdm(bandwidth_rows(np.random.default_rng(0)), "memory"):
        case = row.case
        ours = partial(
            getattr(clconv, case.function), *case.arguments, **case.options, context=context
        )
        result = ours()
        right = relative_error(result, row.peer()) <= _TOLERANCE
        arrays = [one for one in (*case.arguments, result) if isinstance(one, np.ndarray)]
        largest = max(arrays, key=lambda array: array.nbytes)
        times = alternate({"clconv": ours, "peer": row.peer, "copy": largest.copy}, seconds)
        yield {
            "name": f"{case.function} {case.note}",
            "gb_per_s": sum(array.nbytes for array in arrays) / times["clconv"] / 1e9,
            "copy_gb_per_s": 2 * largest.nbytes / times["copy"] / 1e9,
            **_beside(row.peer_name, times),
            "right": right,
        }


def array_rows(context: GpuContext, seconds: float) -> Iterator[Row]:
    """`GpuArray` operations on 2^24 cells that stay on the device, wait included."""
    rng = np.random.default_rng(0)
    for dtype in tqdm((FLOAT16, FLOAT32, FLOAT64)[: 2 + context.device.has_double], "arrays"):
        host = rng.standard_normal((4096, 4096)).astype(dtype)
        on_device = context.array(host)
        for name, function in _ARRAY_CALLS.items():
            right = np.array_equal(np.asarray(function(on_device)), function(host))
            calls = {
                "clconv": partial(_finished, function, on_device),
                "peer": partial(function, host),
            }
            times = alternate(calls, seconds / 2)
            yield {"name": f"{name}, {dtype}", **_beside("NumPy", times), "right": right}


def _finished(function: Callable[[Any], Any], array: clconv.GpuArray) -> None:
    function(array).finish()


def _filled(array: Any) -> Any:
    array.fill(2)
    return array


_ARRAY_CALLS: dict[str, Callable[[Any], Any]] = {
    "a + a": lambda a: a + a,
    "a * a[0]": lambda a: a * a[0],
    "maximum(a, 0)": lambda a: np.maximum(a, 0),
    "astype(float32)": lambda a: a.astype(np.float32),
    "a.T.copy()": lambda a: a.T.copy(),
    "a[:, ::2].copy()": lambda a: a[:, ::2].copy(),
    "fill": _filled,
}


def _beside(peer: str, times: Mapping[str, float]) -> Row:
    ours, theirs = times["clconv"], times["peer"]
    return {"seconds": ours, "peer": peer, "peer_seconds": theirs, "ratio": theirs / ours}


def growth_rows(context: GpuContext, seconds: float) -> Iterator[Row]:
    """One layer at its usual volume and at ten times that."""
    (layer,) = load_layers(names=["unet3d-top"])
    for kind, factor in tqdm([(kind, n) for kind in PASSES for n in (1, 10)], "growth"):
        grown = replace(layer, size=(layer.size[0] * factor, *layer.size[1:]))
        job = grown.job(kind)
        arrays = random_inputs(job)
        call = our_call(grown, job, arrays, context)
        right = sampled_error(job, arrays, call(), 20) <= context.device.tolerance(FLOAT32)
        tracemalloc.start()
        result_bytes = call().nbytes
        # A result in recycled memory is not traced.
        host_bytes = max(tracemalloc.get_traced_memory()[1], result_bytes)
        tracemalloc.stop()
        scratch = next(best_plans(job, context.device)).scratch.values()
        took = alternate({"clconv": call}, seconds)["clconv"]
        yield {
            "name": f"{layer.name} x{factor}",
            "pass": kind,
            "seconds": took,
            "gflops": job.problem.flops / took / 1e9,
            "host_mb": host_bytes / 1e6,
            "scratch_mb": sum(operand.nbytes for operand in scratch) / 1e6,
            "right": right,
        }


def overhead_rows(context: GpuContext, seconds: float) -> Iterator[Row]:
    """A warm call on a tiny problem, wait included."""
    rng, repeats = np.random.default_rng(0), 100
    x, w = (rng.standard_normal((2, 2, n, n, n), np.float32) for n in (4, 3))
    call = partial(clconv.conv, x, w, context=context)
    right = relative_error(call(), clconv.reference.conv(x, w)) <= _TOLERANCE
    took = alternate({"clconv": lambda: [call() for _ in range(repeats)]}, seconds)["clconv"]
    yield {"name": "tiny conv", "seconds": took / repeats, "right": right}
