"""Reductions in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import is_float


def reduced(name: str, array: NDArray[Any], **options: Any) -> NDArray[Any]:
    """NumPy's method `name`, with floating cells in float64."""
    exact = array.astype(np.float64) if is_float(array.dtype) else array
    return np.asarray(getattr(exact, name)(**options))
