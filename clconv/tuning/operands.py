"""Random operands for timing."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from clconv.arrays import views
from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.core.elements import DType, element, sum_type
from clconv.core.job import Job
from clconv.core.layout import dense_pitches
from clconv.core.options import Shape

#: The range from which a `RandomArray` draws its longest pitches.
_PITCHES = (8192, 16384)


class RandomArray(NamedTuple):
    """Normal values that cost the host little at any size: the slices of a large array are windows
    on one short pool, each at its own offset. Only the device holds the dense array."""

    pool: NDArray[Any]
    shape: Shape
    #: In cells of the pool.
    pitches: Shape

    @classmethod
    def draw(cls, shape: Shape, dtype: DType, rng: np.random.Generator) -> "RandomArray":
        # Random pitches, because operands that overlapped alike would repeat their products.
        pitches = tuple(min(one, int(rng.integers(*_PITCHES))) for one in dense_pitches(shape))
        last = sum((length - 1) * pitch for length, pitch in zip(shape, pitches))
        return cls(_normal((last + 1 if all(shape) else 0,), dtype, rng), shape, pitches)

    @property
    def _strides(self) -> Shape:
        return tuple(pitch * self.pool.itemsize for pitch in self.pitches)

    def on_host(self) -> NDArray[Any]:
        return as_strided(self.pool, self.shape, self._strides, writeable=False)

    def on_device(self, context: GpuContext) -> GpuArray:
        # Under a limit, the device may have no room for the pool beside the array.
        if self.pitches == dense_pitches(self.shape) or context.max_memory:
            return context.array(self.on_host())
        pool = context.array(self.pool)
        return context.array(views.view(pool, self.shape, self._strides, pool.dtype))


def _normal(shape: Shape, dtype: DType, rng: np.random.Generator) -> NDArray[Any]:
    """Scaled down in a narrow type, so that no sum overflows it. Integers are small instead."""
    if not element(dtype).is_float:
        return rng.integers(2 if element(dtype).is_truth else 128, size=shape).astype(dtype)
    scale = 1.0 if element(dtype).fills_lane else 0.25
    return (scale * rng.standard_normal(shape, sum_type(dtype))).astype(dtype, copy=False)


def random_inputs(job: Job) -> dict[str, NDArray[Any]]:
    """Dense host arrays of normal values."""
    rng = np.random.default_rng(0)
    return {name: _normal(*operand, rng) for name, operand in job.inputs.items()}
