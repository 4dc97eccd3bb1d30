"""``algorithm="direct"``: the products summed as written, with no column buffer."""

from collections.abc import Iterator

from clconv.algorithms import plain
from clconv.algorithms.tiled import direct as tiled
from clconv.algorithms.vector import direct as vector
from clconv.geometry.conv import ConvJob
from clconv.geometry.device import Device
from clconv.geometry.plan import Candidate


def why_not(job: ConvJob, device: Device) -> str | None:
    return None


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    yield from (vector if device.schedule == "vector" else tiled).candidates(job, device)
    yield from plain.candidates(job, device)
