"""PyTorch's tensors as NumPy arrays and back. PyTorch itself passes bfloat16 neither way."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.elements import BFLOAT16


def as_numpy(values: Any) -> NDArray[Any]:
    """``numpy.asarray``."""
    torch = sys.modules.get("torch")
    # Whoever holds a tensor has imported PyTorch.
    if torch and isinstance(values, getattr(torch, "Tensor", ())):
        tensor: Any = values
        if tensor.dtype == torch.bfloat16:
            return np.asarray(tensor.view(torch.int16)).view(BFLOAT16)
    return np.asarray(values)


def as_tensor(torch: Any, array: NDArray[Any]) -> Any:
    """``torch.from_numpy``."""
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
