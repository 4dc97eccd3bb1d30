"""The rows of ``clconv check`` for convolution."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from clconv.core.case import Case
from clconv.core.layout import LAYOUTS
from clconv.families.conv.reference import conv

#: A note, (batch, channels, filters), size, window, and options.
_PROBLEMS: list[tuple[str, tuple[int, int, int], tuple[int, ...], int, dict[str, Any]]] = [
    ("3-D direct", (2, 24, 40), (6, 9, 18), 3, {"padding": 1, "algorithm": "direct"}),
    ("3-D Winograd", (2, 24, 40), (6, 9, 18), 3, {"padding": 1, "algorithm": "winograd"}),
    ("3-D im2col", (2, 6, 10), (6, 9, 11), 3, {"padding": 1, "algorithm": "im2col"}),
    ("3-D FFT", (2, 3, 4), (14, 19, 37), 5, {"padding": 2, "algorithm": "fft"}),
    ("1-D FFT", (2, 1, 1), (5000,), 300, {"padding": 9, "algorithm": "fft"}),
    ("3-D one channel", (1, 1, 1), (20, 30, 40), 5, {"padding": 2, "padding_mode": "reflect"}),
    ("2-D strided", (3, 16, 48), (31, 29), 3, {"stride": 2, "layout": "channels_last"}),
    ("2-D depthwise", (2, 36, 36), (30, 31), 3, {"groups": 36, "layout": "channels_last"}),
    ("1-D dilated", (4, 8, 24), (300,), 4, {"dilation": 3, "flip": True, "layout": "batch_last"}),
    ("2-D float16", (2, 24, 40), (17, 18), 3, {"algorithm": "direct", "dtype": "float16"}),
    # Large enough for tensor cores, which repack the first and read the second where it lies.
    ("3-D float16", (2, 36, 72), (6, 9, 18), 3, {"padding": 1, "dtype": "float16"}),
    ("2-D bfloat16", (3, 96, 80), (21, 22), 3, {"layout": "channels_last", "dtype": "bfloat16"}),
    ("2-D float64", (2, 24, 40), (17, 18), 3, {"algorithm": "direct", "dtype": "float64"}),
]


def conv_cases(rng: np.random.Generator) -> Iterator[Case]:
    for note, (batch, channels, filters), size, taps, given in _PROBLEMS:
        options = dict(given)
        dtype = options.pop("dtype", "float32")
        layout = LAYOUTS[options.get("layout", "channels_first")]
        w_shape = layout.join(filters, channels // options.get("groups", 1), (taps,) * len(size))
        x = rng.standard_normal(layout.join(batch, channels, size)).astype(dtype)
        w, bias = (rng.standard_normal(shape).astype(dtype) for shape in (w_shape, filters))
        forward = Case("conv", note, (x, w, bias), options)
        dy = rng.standard_normal(conv(x, w, **forward.meaning).shape).astype(dtype)
        yield forward
        yield Case("conv_grad_input", note, (dy, w, x.shape), options)
        yield Case("conv_grad_weight", note, (x, dy, w_shape), options)
        if "stride" in options or "direct" in note:
            yield Case("conv_transpose", note, (dy, w), {**options, "activation": "relu"})
            yield Case("conv_grad_bias", note, (dy, w_shape), {"layout": layout.name})
