"""``algorithm="direct"``: the products summed as written, with no column buffer."""

from collections.abc import Iterator

from clconv.core.device import Device
from clconv.core.plan import Candidate
from clconv.families.conv.direct import plain
from clconv.families.conv.direct.tiled import candidates as tiled
from clconv.families.conv.direct.vector import candidates as vector
from clconv.families.conv.job import ConvJob


def why_not(job: ConvJob, device: Device) -> str | None:
    return None


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    yield from (vector.candidates if device.schedule == "vector" else tiled.listed)(job, device)
    yield from plain.candidates(job, device)
