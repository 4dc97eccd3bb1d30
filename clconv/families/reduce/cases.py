"""The rows of ``clconv check`` for reductions."""

from functools import partial

import numpy as np

from clconv.core.case import Case
from clconv.core.elements import BFLOAT16
from clconv.families.reduce.reference import reduced


def reduce_cases(rng: np.random.Generator) -> list[Case]:
    """Large enough to be split into parts."""
    x = rng.random((37, 90, 101), np.float32)
    levels = (200 * x).astype(np.uint8)
    return [
        Case(name, note, (array,), {"axis": axis}, method_reference=partial(reduced, name))
        for name, note, array, axis in (
            ("sum", "all axes", x, None),
            ("sum", "uint8, first and last axes", levels, (0, 2)),
            ("mean", "first two axes", x, (0, 1)),
            ("mean", "bfloat16, last axis", x.astype(BFLOAT16), -1),
            ("max", "last axis", x, -1),
            ("min", "uint8, first axis", levels, 0),
            ("argmax", "uint8 with ties, all axes", levels, None),
            ("argmin", "middle axis", x, 1),
        )
    ]
