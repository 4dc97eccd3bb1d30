"""Plans: kernel launches over named buffers, as plain data that needs no driver."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from clconv.geometry.job import DType, Operand
from clconv.geometry.options import Shape

#: Sizes below this leave a 32-bit index room to step past the end of its array.
NARROW_LIMIT = 2**31 - 2**24


class Pointer(NamedTuple):
    """An operand, scratch buffer or table of the plan; `offset` counts elements."""

    buffer: str
    dtype: DType
    offset: int = 0
    writes: bool = False


class Real(NamedTuple):
    """A floating argument: a number, or the name of a value that is given at run time."""

    value: float | str
    dtype: DType


#: An int is an ``index_t``. Any other NamedTuple is passed by value as a struct of its class's
#: name; its fields are ints, tuples of ints, or such NamedTuples.
Argument: TypeAlias = Pointer | Real | int | tuple[Any, ...]


@dataclass(frozen=True)
class Launch:
    """One kernel run. Its C signature is written from `arguments`, so the two cannot differ."""

    #: A file under kernels/, without ".mako".
    template: str
    #: What is compiled in: a small frozen dataclass, ``p`` in the template.
    params: Hashable
    arguments: Mapping[str, Argument]
    #: Work-groups on up to three axes. Keep large counts on the first.
    groups: Shape
    #: Items per group, all on the first axis.
    items: int = 1
    #: Whether ``index_t`` has 64 bits.
    wide: bool = False
    local_bytes: int = 0


@dataclass(frozen=True)
class Plan:
    #: Names the algorithm and its variant, such as "direct/tiled 128x128x16".
    label: str
    steps: tuple[Launch, ...]
    #: Buffers that live for one run; they start dirty.
    scratch: Mapping[str, Operand] = field(default_factory=dict)
    #: Index tables, uploaded once and kept with the plan.
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    #: How many leading steps only turn "w" and "bias" into scratch. `Convolution` runs them once.
    filter_steps: int = 0

    def then(self, other: "Plan") -> "Plan":
        """This plan followed by `other`. They share the scratch buffers that share a name."""
        scratch = dict(self.scratch)
        for name, operand in other.scratch.items():
            scratch[name] = max(operand, scratch.get(name, operand), key=lambda one: one.nbytes)
        tables = {**self.tables, **other.tables}
        return Plan(self.label, self.steps + other.steps, scratch, tables, self.filter_steps)


@dataclass(frozen=True)
class Candidate:
    """A plan that is made only if it is wanted, and the cost model's guess at its time."""

    #: Starts with the algorithm's name; unique among a job's candidates, and stable.
    label: str
    seconds: float
    plan: Callable[[], Plan]


def pointers(steps: Iterable[Launch]) -> list[Pointer]:
    return [one for step in steps for one in step.arguments.values() if isinstance(one, Pointer)]


def written(steps: Iterable[Launch]) -> set[str]:
    return {pointer.buffer for pointer in pointers(steps) if pointer.writes}


def needs_wide(*sizes: int) -> bool:
    return max(sizes) >= NARROW_LIMIT
