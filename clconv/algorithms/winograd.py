"""``algorithm="winograd"``: fewer products, for small windows at stride 1."""

from collections.abc import Iterator

from clconv.algorithms.tiled import winograd as tiled
from clconv.algorithms.vector import winograd as vector
from clconv.algorithms.winograd_matrices import MAX_POINTS, tiles
from clconv.geometry.conv import ConvJob
from clconv.geometry.device import Device
from clconv.geometry.plan import Candidate


def why_not(job: ConvJob, device: Device) -> str | None:
    window = job.problem.window
    if max(window.stride) > 1:
        return f"it needs stride 1, got {window.stride}"
    if not tiles(window.taps, job.problem.dtype):
        return (
            f"it needs a window of at most {MAX_POINTS} taps on every axis, and of 2 to "
            f"{MAX_POINTS - 1} on one; got {window.taps}"
        )
    return None


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    yield from (vector if device.schedule == "vector" else tiled).candidates(job, device)
