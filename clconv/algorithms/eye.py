"""The plan of an identity matrix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from clconv.algorithms.sliding import bits_of
from clconv.algorithms.steps import per_item
from clconv.geometry.device import Device
from clconv.geometry.options import ceil_div
from clconv.geometry.patches import EyeJob
from clconv.geometry.plan import Argument, Plan, Pointer, needs_wide


@dataclass(frozen=True)
class EyeParams:
    #: The bits of a one: the matrix is written as unsigned integers.
    one: int


def eye_plans(job: EyeJob, device: Device) -> Iterator[Plan]:
    bits = bits_of(job.dtype)
    run = min(job.columns, 4096) if device.schedule == "vector" else 1
    runs = ceil_div(job.columns, run)
    arguments: dict[str, Argument] = {
        "eye": Pointer("eye", bits, writes=True),
        "columns": job.columns,
        "diagonal": job.diagonal,
        "run": run,
        "runs": runs,
    }
    params = EyeParams(int(np.ones((), job.dtype).view(bits)))
    wide = needs_wide((job.rows + 1) * (job.columns + 1))
    yield Plan("eye", (per_item("linalg/eye", params, arguments, job.rows * runs, device, wide),))
