"""The rows of ``clconv check`` for pooling."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv.core.case import Case
from clconv.core.elements import BFLOAT16
from clconv.core.options import Shape
from clconv.families.pool.reference import max_pool


def pool_cases(rng: np.random.Generator) -> list[Case]:
    """Small enough for the reference, and large enough for the kernels that real problems get."""

    def draw(shape: Shape) -> NDArray[np.float32]:
        return rng.standard_normal(shape, np.float32)

    shape = (2, 8, 9, 22, 30)
    sliding: dict[str, Any] = {"stride": 2, "padding": 1}
    x, note = draw(shape), "window 3, stride 2, pad 1"
    dy = draw(max_pool(x, 3, **sliding).shape)
    last = {"layout": "channels_last", "ceil_mode": True}
    return [
        Case("max_pool", note, (x, 3), sliding),
        Case("max_pool", "channels last, ceil mode", (x, 2), last),
        Case("max_pool", "bfloat16", (x.astype(BFLOAT16), 3), sliding),
        Case("max_pool_grad", note, (x, dy, 3), sliding),
        Case("max_pool_grad", "all ties", (x.round(), dy, 3), {**sliding, "ties": "all"}),
        Case("max_pool_grad", "dilated", (x, dy, 2), {**sliding, "dilation": 2}),
        Case("max_pool_rop", note, (x, draw(shape), 3), sliding),
        Case("avg_pool", note, (x, 3), {**sliding, "count_include_pad": False}),
        Case("avg_pool", "bfloat16", (x.astype(BFLOAT16), 3), sliding),
        Case("avg_pool", "global", (x, shape[2:])),
        Case("avg_pool_grad", note, (dy, shape, 3), sliding),
    ]
