"""Plans: kernel launches over named buffers, as plain data that needs no driver."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from clconv.core.elements import DType
from clconv.core.formula import Formula
from clconv.core.job import Operand
from clconv.core.options import Shape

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
#: name; its fields are ints, tuples of ints, or such NamedTuples. A formula is compiled in.
Argument: TypeAlias = Pointer | Real | Formula | int | tuple[Any, ...]


@dataclass(frozen=True)
class Launch:
    """One kernel run. Its C signature is written from `arguments`, so the two cannot differ."""

    #: A file under kernels/families or kernels/schedules, without ".mako".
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
    body: tuple[Launch, ...]
    #: Buffers that live for one run; they start dirty.
    scratch: Mapping[str, Operand] = field(default_factory=dict)
    #: Index tables, uploaded once and kept with the plan.
    tables: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    #: Runs first, and fills some of this plan's scratch from operands that are often constant, as
    #: when it packs the filters. `Convolution` runs it once for many calls.
    preparation: "Plan | None" = None

    @property
    def steps(self) -> tuple[Launch, ...]:
        """Every launch, in order."""
        return (*(self.preparation.steps if self.preparation else ()), *self.body)

    @property
    def workspace(self) -> list[int]:
        """The bytes of each scratch buffer that a run takes."""
        own = [operand.nbytes for operand in self.scratch.values()]
        return own + (self.preparation.workspace if self.preparation else [])


@dataclass(frozen=True)
class Candidate:
    """A plan that is made only if it is wanted, and the cost model's guess at its time."""

    #: Starts with the algorithm's name; unique among a job's candidates, and stable.
    label: str
    seconds: float
    plan: Callable[[], Plan]


def only(plan: Plan) -> Candidate:
    """For a job that has no choice."""
    return Candidate(plan.label, 0.0, lambda: plan)


def pointers(steps: Iterable[Launch]) -> list[Pointer]:
    return [one for step in steps for one in step.arguments.values() if isinstance(one, Pointer)]


def needs_wide(*sizes: int) -> bool:
    return max(sizes) >= NARROW_LIMIT
