"""A sample of a layer's results in float64, where all of them would take too long.

`clconv.reference.sampled` serves every option, but makes one value at a time, and each value of a
weight gradient reads the whole batch. This makes a thousand together, under zero padding only.

Arrays are channels first, and named "x", "w" and "y" whether they are values or gradients.
"""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clconv.geometry.conv import PASSES, ConvJob, ConvProblem

SAMPLES = 1000
Arrays: TypeAlias = Mapping[str, NDArray[Any]]


class Sample(NamedTuple):
    #: One row for each axis of the result, one column for each value.
    index: NDArray[Any]
    values: NDArray[Any]

    def error(self, result: NDArray[Any]) -> float:
        """Relative, in the 2-norm."""
        difference = result[tuple(self.index)] - self.values
        return float(np.linalg.norm(difference) / np.linalg.norm(self.values))


def sample(job: ConvJob, arrays: Arrays, rng: np.random.Generator) -> Sample:
    """At least `SAMPLES` results of a zero-padded job, or all of them if it has fewer."""
    if job.kind == "grad_weight":
        return _weights(job.problem, arrays, rng)
    problem, window, forward = job.problem, job.problem.window, job.kind == "forward"
    source, w = arrays[PASSES[job.kind][0]], arrays["w"]
    shape = problem.shape(PASSES[job.kind][2])
    chosen = rng.choice(prod(shape), min(SAMPLES, prod(shape)), replace=False)
    index = np.array(np.unravel_index(chosen, shape))
    image, channel, cell = index[0, :, None], index[1, :, None], index[2:].T
    depth, width = source.shape[1] // problem.groups, shape[1] // problem.groups
    summed = channel // width * depth + np.arange(depth)
    pair = (channel, summed % depth) if forward else (summed, channel % width)
    values = np.zeros(len(chosen))
    for tap in np.ndindex(window.taps):
        shift = np.multiply(tap, window.dilation) - window.low
        at, rest = (
            (cell * window.stride + shift, 0) if forward else divmod(cell - shift, window.stride)
        )
        inside = (at >= 0) & (at < source.shape[2:]) & (rest == 0)
        terms = source[(image, summed, *(at * inside).T[..., None])].astype("float64")
        values += (terms * w[(*pair, *tap)]).sum(axis=1) * inside.all(axis=1)
    return Sample(index, values)


def _weights(problem: ConvProblem, arrays: Arrays, rng: np.random.Generator) -> Sample:
    """In blocks of filters and channels at one tap, because each block reads whole images."""
    window, index, values = problem.window, [], []
    blocks = list(np.ndindex(problem.groups, *window.taps))
    for group, *tap in rng.permutation(blocks):
        if len(values) >= SAMPLES:
            break
        filters = rng.permutation(problem.group_filters)[:16] + group * problem.group_filters
        channels = rng.permutation(problem.group_channels)[:16]
        x_cells, y_cells = [], []
        for axis, stride in enumerate(window.stride):
            shift = tap[axis] * window.dilation[axis] - window.low[axis]
            first = max(-(shift // stride), 0)
            count = max(
                min(window.out[axis], (window.size[axis] - 1 - shift) // stride + 1) - first, 0
            )
            y_cells.append(slice(first, first + count))
            x_cells.append(slice(first * stride + shift, (first + count) * stride + shift, stride))
        total = np.zeros((len(filters), len(channels)))
        for x, y in zip(arrays["x"], arrays["y"]):
            x = x[(channels + group * problem.group_channels, *x_cells)].astype("float64")
            y = y[(filters, *y_cells)].astype("float64")
            total += y.reshape(len(y), -1) @ x.reshape(len(x), -1).T
        index += [(f, c, *tap) for f in filters for c in channels]
        values += list(total.ravel())
    return Sample(np.array(index).T, np.array(values))
