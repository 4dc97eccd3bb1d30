from collections.abc import Iterator

from clconv.geometry.conv import ConvJob
from clconv.geometry.device import Device
from clconv.geometry.plan import Candidate


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    yield from ()
