"""What the rest of clconv needs to know of a kind of operation. See docs/architecture.md."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from clconv.core.case import Case
from clconv.core.cutter import Cutter
from clconv.core.device import Device
from clconv.core.elements import DType
from clconv.core.job import Job
from clconv.core.options import Shape
from clconv.core.plan import Candidate

J = TypeVar("J", bound=Job)
Arrays: TypeAlias = Mapping[str, NDArray[Any]]
#: "exact" sums the products as written. "local" rounds differently, from cells near the result's
#: own window. "global" errs in proportion to a whole block of the input.
Promise: TypeAlias = Literal["exact", "local", "global"]


def _serves_all(job: object, device: Device) -> None:
    return None


def none_unlisted(job: object, device: Device, label: str) -> None:
    return None


@dataclass(frozen=True)
class Solver(Generic[J]):
    """One algorithm."""

    name: str
    #: Their labels are unique among the job's, and stable, since the tuning file holds them.
    candidates: Callable[[J, Device], Iterable[Candidate]]
    #: The reason why it cannot serve a job, or None.
    why_not: Callable[[J, Device], str | None] = _serves_all
    promise: Promise = "exact"
    #: For a label in a tuning file: the candidate, if it serves but is no longer among the listed.
    unlisted: Callable[[J, Device, str], Candidate | None] = none_unlisted


class Tuning(NamedTuple):
    """How a family's jobs are told apart and checked when they are timed."""

    #: All that changes which plan is fastest, as the tuning file names it.
    key: Callable[[Any], str]
    #: The relative error of a job's outputs, given its inputs. Every run-time value is one, and
    #: the first output's old value zero.
    error: Callable[[Any, Arrays, Arrays], float]
    #: Whether a job's preparation is run once for many calls, and so is not timed.
    is_prepared: Callable[[Any], bool] = lambda job: False
    #: The job that is timed in a job's place. It has the same key, and dense operands.
    timed: Callable[[Any], Job] = lambda job: job
    #: Whether its results are sums of products, which tensor cores may make in TF32.
    multiplies: bool = False


class Request(NamedTuple):
    """A problem that is given by shapes, as to `clconv.dump`."""

    input_shape: Shape
    #: The filters' shape, a pool's window, or the shape of a product's second matrix.
    weight_shape: Shape
    dtype: DType
    #: The keywords of `clconv.conv`, with a `bias` that is True or False.
    options: Mapping[str, Any]

    def allow_only(self, name: str, used: Collection[str]) -> None:
        """Refuses the other options, which mean nothing to the pass `name`."""
        for option, default in DEFAULT_OPTIONS.items():
            if option not in used and (given := self.options[option]) != default:
                raise ValueError(f"{name} takes no {option}: it must be {default!r}, got {given!r}")


#: A request's options when none is given.
DEFAULT_OPTIONS = {
    "stride": 1, "padding": 0, "dilation": 1, "groups": 1, "flip": False, "padding_mode": "zeros",
    "layout": "channels_first", "algorithm": "auto", "bias": False, "activation": None,
}  # fmt: skip


@dataclass(frozen=True)
class Family(Generic[J]):
    """A kind of job. The registry finds each that a ``families/*/family.py`` defines."""

    job: type[J]
    solvers: Sequence[Solver[J]]
    #: The rows of ``clconv check``.
    cases: Callable[[np.random.Generator], Iterable[Case]] | None = None
    #: The solvers that a job allows; by default all.
    allowed: Callable[[J], Sequence[Solver[J]]] | None = None
    #: Without one, a job that does not fit the device is refused.
    cutter: Callable[[J], Cutter] | None = None
    #: Without it, the cost model alone chooses.
    tuning: Tuning | None = None
    #: The passes that ``dump`` and ``clconv tune`` can be asked for by name.
    passes: Mapping[str, Callable[[Request], J]] = field(default_factory=dict)
