"""The bias gradient: partial sums across the device, then their sum in a fixed order."""

from collections.abc import Iterator
from dataclasses import dataclass

from clconv.algorithms.steps import empty_sum, per_item, sum_parts
from clconv.geometry.conv import BiasGradJob
from clconv.geometry.device import Device
from clconv.geometry.job import Operand, sum_type
from clconv.geometry.options import ceil_div
from clconv.geometry.plan import Argument, Plan, Pointer, Real, needs_wide

#: The most parts per filter, which one item then adds in turn.
_MAX_PARTS = 1024


@dataclass(frozen=True)
class BiasGradParams:
    dtype: str
    lanes: int
    across_filters: bool


def plans(job: BiasGradJob, device: Device) -> Iterator[Plan]:
    real, beta = sum_type(job.dtype), float(job.reads_output)
    target = Pointer("bias", job.dtype, writes=True)
    y = job.layout.tensor(job.batch, job.filters, job.size)
    if not y.elements:
        yield Plan("grad_bias", (empty_sum(target, job.filters, beta, device),))
        return
    on_cpu = device.schedule == "vector"
    lanes = 64 // real.itemsize if on_cpu else 1
    inner = y.channel_pitch
    outer = y.elements // (job.filters * inner)
    arguments: dict[str, Argument] = {
        "y": Pointer("y", job.dtype),
        "parts": Pointer("parts", real, writes=True),
        "outer": outer,
        "filters": job.filters,
    }
    if inner == 1:
        share = max(64, ceil_div(outer, _MAX_PARTS))
        parts = ceil_div(outer, share)
        count = parts * ceil_div(job.filters, lanes)
        arguments["share"] = share
    else:
        team, share = (1 if on_cpu else 32), 4096
        parts = team * min(outer * ceil_div(inner, share), _MAX_PARTS // team)
        count = parts * job.filters
        arguments |= {"inner": inner, "share": share, "team": team, "parts_per_filter": parts}
    params = BiasGradParams(job.dtype.name, lanes, inner == 1)
    scale = Real("scale", real)
    steps = (
        per_item("conv/grad_bias", params, arguments, count, device, needs_wide(y.elements)),
        sum_parts(
            Pointer("parts", real), parts, target, job.filters, scale, Real(beta, real), device
        ),
    )
    yield Plan("grad_bias", steps, {"parts": Operand((parts, job.filters), real)})
