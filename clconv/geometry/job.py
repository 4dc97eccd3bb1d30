"""What every operation's problem tells the runtime about its arrays."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from clconv.geometry.options import Shape

DType: TypeAlias = np.dtype[Any]
FLOAT16, FLOAT32, FLOAT64 = FLOAT_TYPES = tuple(map(np.dtype, ("float16", "float32", "float64")))


class Operand(NamedTuple):
    """A dense array in C order."""

    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Job(Protocol):
    """A frozen, validated problem. Plans refer to its operands by name."""

    @property
    def inputs(self) -> Mapping[str, Operand]: ...

    @property
    def outputs(self) -> Mapping[str, Operand]:
        """The first is the one that ``out=`` stands for."""

    @property
    def reads_output(self) -> bool:
        """Whether the first output's old values count."""

    def __hash__(self) -> int: ...


def sum_type(dtype: DType) -> DType:
    """The type in which values stored as `dtype` are summed."""
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def tolerance(dtype: DType) -> float:
    """The relative error, in the 2-norm, that a result of this type may have."""
    return {2: 2e-3, 4: 2e-5, 8: 1e-12}[dtype.itemsize]
