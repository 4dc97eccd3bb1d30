"""One row of the convolution benchmark: NumPy in and out, beside PyTorch and OpenVINO."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

import clconv
from clconv.arrays.context import GpuContext
from clconv.bench.layer_calls import our_call, torch_call
from clconv.bench.layers import Layer
from clconv.bench.limits import Limits
from clconv.bench.openvino_peer import SPIN_SECONDS, forward_call
from clconv.bench.timing import alternate
from clconv.core.case import relative_error
from clconv.core.interchange import as_numpy, as_tensor
from clconv.families.conv.job import ConvJob
from clconv.families.conv.sampled import sampled_error
from clconv.tuning.operands import random_inputs


def _peer_call(
    torch: Any, layer: Layer, job: ConvJob, arrays: Mapping[str, NDArray[Any]]
) -> Callable[[], Any]:
    """The same pass on the same memory layout. It gives a tensor with our order of axes."""
    problem, rank = job.problem, len(layer.size)
    batch, channels, spatial = problem.layout.split(tuple(range(rank + 2)))
    # PyTorch has no channels-last format in 1-D, but runs the 2-D one on a height of one.
    lift = rank == 1 and problem.layout.name == "channels_last"

    def tensor(name: str) -> Any:
        if name in arrays:
            stored = as_tensor(torch, arrays[name])
        else:
            stored = torch.empty(problem.shape(name), dtype=getattr(torch, problem.dtype.name))
        if lift:
            return stored.unsqueeze(1).permute(0, 3, 1, 2)
        return stored.permute(batch, channels, *spatial)

    call = torch_call(torch, layer, job.kind, {name: tensor(name) for name in "xwy"})
    back = problem.layout.join(0, 1, tuple(range(2, rank + 2)))
    return lambda: (call().squeeze(2) if lift else call()).permute(back)


def conv_row(
    layer: Layer, job: ConvJob, context: GpuContext, torch: Any, seconds: float,
    openvino: Any = None, limits: Limits | None = None,
) -> dict[str, Any]:  # fmt: skip
    """A peer that is None is left out. `openvino` serves forward passes, and takes float32."""
    limit = (limits or Limits(context)).of(job)
    arrays, problem = random_inputs(job), job.problem
    calls = {"clconv": our_call(layer, job, arrays, context)}
    with clconv.profile() as runs:
        result = calls["clconv"]()
    error = sampled_error(job, arrays, result, 100)
    tolerance = context.device.tolerance(problem.dtype)
    right = error <= tolerance
    if torch is not None:
        calls["torch"] = _peer_call(torch, layer, job, arrays)
        # PyTorch's own rounding in a long weight gradient can pass our tolerance.
        right &= relative_error(result, as_numpy(calls["torch"]())) <= 10 * tolerance
    theirs = None
    if openvino is not None and job.kind == "forward":
        theirs = forward_call(openvino, problem, arrays["x"], arrays["w"])
        right &= relative_error(result, theirs()) <= 10 * tolerance
    del result
    # Turns of its own, so that the wait for its threads falls on clconv and never on PyTorch.
    pair = {"clconv": calls["clconv"], "openvino": theirs} if theirs else {}
    beside = alternate(pair, seconds, spins={"openvino": SPIN_SECONDS})
    times = alternate(calls, seconds)
    return {
        "name": layer.name,
        "rank": len(layer.size),
        "pass": job.kind,
        "layout": problem.layout.name,
        "plan": runs[0].plan,
        "seconds": times["clconv"],
        "gflops": problem.flops / times["clconv"] / 1e9,
        "peak_gflops": limit.flops_per_second / 1e9,
        "limit_gb_per_s": limit.bytes_per_second / 1e9,
        "limit_seconds": limit.seconds,
        "share": limit.seconds / times["clconv"],
        "bound": limit.bound,
        "peer_seconds": times.get("torch"),
        "ratio": times["torch"] / times["clconv"] if torch is not None else None,
        "openvino_seconds": beside.get("openvino"),
        "seconds_beside_openvino": beside.get("clconv"),
        "openvino_ratio": beside["openvino"] / beside["clconv"] if beside else None,
        "error": error,
        "right": bool(right),
    }
