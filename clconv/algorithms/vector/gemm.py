from collections.abc import Iterator

from clconv.geometry.device import Device
from clconv.geometry.gemm import Product
from clconv.geometry.plan import Candidate


def candidates(product: Product, device: Device) -> Iterator[Candidate]:
    yield from ()
