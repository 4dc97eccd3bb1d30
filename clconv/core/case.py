"""The rows of ``clconv check`` and of the bandwidth table of ``clconv bench``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Case:
    """A call of ``clconv.<function>``, to be compared with ``clconv.reference.<function>``."""

    function: str
    note: str
    arguments: tuple[Any, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    #: If set, `function` is a method of the first argument as a device array, and this its meaning.
    method_reference: Callable[..., Any] | None = None
    #: The meaning of a function that ``clconv.reference`` does not have.
    own_reference: Callable[..., Any] | None = None

    @property
    def meaning(self) -> dict[str, Any]:
        """The options that the reference takes: it has no choice of algorithm."""
        return {key: value for key, value in self.options.items() if key != "algorithm"}


def relative_error(got: Any, want: Any) -> float:
    """In the 2-norm; infinite if the shapes differ or a value is not finite."""
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    if got.shape != want.shape or not np.isfinite(got).all():
        return float("inf")
    # Not by BLAS, whose threads would go on spinning while the next kernel is timed.
    return float(np.sqrt(np.square(got - want).sum() / (np.square(want).sum() or 1.0)))
