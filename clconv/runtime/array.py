"""The device array."""

from typing import Any

import numpy as np
import pyopencl.array as cl_array
from numpy.typing import NDArray


class GpuArray(cl_array.Array):
    """A PyOpenCL array that knows its `GpuContext`."""

    gpu_context: Any

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.get(), dtype)
