"""What every operation's problem tells the runtime about its arrays."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple, Protocol

from clconv.core.elements import DType
from clconv.core.options import Shape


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


@lru_cache(maxsize=256)
def operand_bytes(job: Job) -> tuple[int, ...]:
    return tuple(operand.nbytes for operand in (*job.inputs.values(), *job.outputs.values()))
