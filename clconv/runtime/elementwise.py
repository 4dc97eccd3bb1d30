"""Strided copies on the device."""

from typing import Any

import pyopencl.array as cl_array


def assign(context: Any, target: cl_array.Array, source: cl_array.Array) -> None:
    """``target[...] = source`` for views of any strides and real dtypes."""
    raise NotImplementedError
