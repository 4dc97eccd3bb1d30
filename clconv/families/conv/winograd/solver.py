"""``algorithm="winograd"``: fewer products, for small windows."""

from collections.abc import Iterator
from functools import lru_cache

from clconv.core.device import Device
from clconv.core.elements import DType
from clconv.core.options import Shape
from clconv.core.plan import Candidate
from clconv.families.conv.job import ConvJob
from clconv.families.conv.winograd.accuracy import tiles
from clconv.families.conv.winograd.matrices import MAX_POINTS
from clconv.families.conv.winograd.split import split_taps
from clconv.families.conv.winograd.tiled import candidates as tiled
from clconv.families.conv.winograd.vector import candidates as vector


def why_not(job: ConvJob, device: Device) -> str | None:
    window = job.problem.window
    return why_not_window(window.taps, window.stride, window.dilation, job.problem.dtype)


@lru_cache(maxsize=256)
def why_not_window(taps: Shape, stride: Shape, dilation: Shape, dtype: DType) -> str | None:
    split = split_taps(taps, stride, dilation)
    if tiles(split, dtype):
        return None
    got = f"{taps}" if split == taps else f"{taps}, which stride {stride} splits into {split}"
    return (
        f"it needs a window of at most {MAX_POINTS} taps on every axis, and of 2 to "
        f"{MAX_POINTS - 1} on one; got {got}"
    )


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    yield from (vector if device.schedule == "vector" else tiled).candidates(job, device)


def unlisted(job: ConvJob, device: Device, label: str) -> Candidate | None:
    named = vector.named if device.schedule == "vector" else tiled.named
    return named(job, device, label)
