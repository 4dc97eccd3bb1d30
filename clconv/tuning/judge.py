"""Checking a candidate's result before its time counts."""

from collections.abc import Mapping
from functools import partial
from math import isfinite, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.core.elements import element, sum_type
from clconv.core.family import Arrays
from clconv.core.job import Job
from clconv.families.registry import tuning_of

#: The cells that are downloaded and compared at once.
_PIECE = 2**20


class Judge:
    """Checks samples of a result against the reference, and every cell against the first result
    that passed."""

    def __init__(self, job: Job, inputs: Arrays, context: GpuContext) -> None:
        self._job, self._context = job, context
        self._sampled = partial(tuning_of(job).error, job, inputs)
        self._first: Arrays | None = None
        self._first_error = 0.0

    @property
    def limit(self) -> float:
        dtypes = [operand.dtype for operand in self._job.outputs.values()]
        if tuning_of(self._job).multiplies:
            return max(map(self._context.device.tolerance, dtypes))
        return max(element(dtype).tolerance for dtype in dtypes)

    def error(self, results: Mapping[str, GpuArray]) -> float:
        if self._first is None:
            hosts = _downloaded(results)
            is_finite = all(np.isfinite(host).all() for host in hosts.values())
            error = self._sampled(hosts) if is_finite else float("inf")
            if error <= self.limit:
                self._first, self._first_error = hosts, error
            return error
        apart = max(_distance(results[name], want) for name, want in self._first.items())
        # So near the first result, it is near the reference too, whose sums are slow to make.
        if self._first_error + apart <= self.limit:
            return self._first_error + apart
        return max(self._sampled(_downloaded(results)), apart / 2)


def _downloaded(arrays: Mapping[str, GpuArray]) -> Arrays:
    return {name: array.get() for name, array in arrays.items()}


def _distance(got: GpuArray, want: NDArray[Any]) -> float:
    """The relative error in the 2-norm, a piece at a time, so that the work stays in the cache."""
    got, want, dtype = got.ravel(), want.ravel(), sum_type(want.dtype)
    wrong = whole = 0.0
    for start in range(0, want.size, _PIECE):
        wanted = want[start : start + _PIECE].astype(dtype, copy=False)
        difference = got[start : start + _PIECE].get().astype(dtype, copy=False) - wanted
        # Not by BLAS, whose threads would go on spinning while the next kernel is timed.
        wrong += float(np.einsum("i,i", difference, difference))
        whole += float(np.einsum("i,i", wanted, wanted))
    return sqrt(wrong / (whole or 1.0)) if isfinite(wrong) else float("inf")


def spoil(results: Mapping[str, GpuArray], is_added_to: bool) -> None:
    """So that a plan which leaves cells out cannot pass on the work of the one before."""
    for result in results.values():
        result.fill(0 if is_added_to or not element(result.dtype).is_float else np.nan)
