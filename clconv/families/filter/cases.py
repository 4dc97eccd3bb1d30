"""The rows of ``clconv check`` for filters."""

from functools import partial

import numpy as np

from clconv.core.case import Case
from clconv.families.filter import reference


def filter_cases(rng: np.random.Generator) -> list[Case]:
    """One for each kind of fold. The volume is large enough for a sorting network."""
    x = rng.random((21, 40, 45), np.float32)
    levels, line = (200 * x).astype(np.uint8), np.array([1, 4, 6, 4, 1]) / 16
    bell = np.einsum("i,j,k", line, line, line)
    ball = np.square(np.indices((5, 5, 5)) - 2).sum(0) <= 4
    box, by = reference.box, reference.folded
    by_fft = {"weights": rng.random((3, 9, 7)), "algorithm": "fft"}
    return [
        Case(f"ndimage.{name}", note, (image,), options, own_reference=meaning)
        for name, note, image, options, meaning in (
            ("correlate", "separable", x, {"weights": bell}, reference.correlate),
            ("correlate", "by the FFT", x, by_fft, reference.correlate),
            ("uniform_filter", "a long box", x, {"size": (1, 61, 1)}, partial(box, np.mean)),
            ("minimum_filter", "uint8, a ball", levels, {"footprint": ball}, partial(by, np.min)),
            ("median_filter", "by a network", x, {"size": (3, 3, 3)}, partial(box, np.median)),
            ("median_filter", "uint8", levels, {"size": (3, 5, 5)}, partial(box, np.median)),
            ("binary_propagation", "a mask", x < 0.01, {"mask": x < 0.4}, reference.propagation),
        )
    ]
