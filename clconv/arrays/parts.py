"""Host and device arrays that are sliced and assigned alike, and the parts of complex ones."""

from typing import Any

import numpy as np
from pyopencl.array import Array

from clconv.arrays import views
from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.core.elements import DType
from clconv.core.options import Shape


def plain_array(array: Any) -> Any:
    """The same cells as a plain NumPy array or a `GpuArray`."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    return GpuArray(
        array.queue or array.context,
        array.shape,
        array.dtype,
        allocator=array.allocator,
        data=array.base_data,
        offset=array.offset,
        strides=array.strides,
        events=array.events,
    )


def parts_of(array: Any) -> list[Any]:
    """Itself, or views of its real and imaginary parts."""
    array = plain_array(array)
    if array.dtype.kind != "c":
        return [array]
    if isinstance(array, np.ndarray):
        return [array.real, array.imag]
    real = np.empty(0, array.dtype).real.dtype
    return [views.view(array, array.shape, array.strides, real, n * real.itemsize) for n in (0, 1)]


def device_empty(context: GpuContext, shape: Shape, dtype: DType) -> Any:
    """A `GpuArray` holds only real numbers, so a complex array is PyOpenCL's own."""
    if dtype.kind == "c":
        return Array(context.queue, shape, dtype, allocator=context.allocate)
    return context.empty(shape, dtype)
