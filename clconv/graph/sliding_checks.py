"""What a sliding window asks of its arguments and of the model."""

from typing import Any

import numpy as np

from clconv.core.elements import is_float
from clconv.core.job import Operand
from clconv.core.options import PerAxis, Shape, ceil_div, per_axis
from clconv.graph.model import Model, Port
from clconv.ops.arguments import Array, real_number


def image_port(model: Model) -> Port:
    needed = [port for port in model.inputs if port.default is None]
    if len(needed) != 1 or needed[0].is_setting:
        ports = "; ".join(map(str, needed)) or "none"
        raise ValueError(f"the model must take one image, but it takes {ports}")
    return needed[0]


def window_shape(port: Port, x: Array, window: PerAxis | None) -> Shape:
    """What the model is given: (N, C, ...)."""
    if not 3 <= x.ndim <= 5 or (port.shape is not None and x.ndim != len(port.shape)):
        raise ValueError(
            f"x must have a batch, channels and the 1 to 3 spatial axes of the model's input "
            f"{port}; got shape {x.shape}"
        )
    if not all(x.shape[2:]):
        raise ValueError(f"x has an empty spatial axis: its shape is {x.shape}")
    if is_float(x.dtype) and not is_float(port.dtype):
        raise TypeError(f"the model takes {port}, but x is {x.dtype}")
    batch, _, *sides = port.shape or ("?",) * x.ndim
    if window is None and not all(isinstance(side, int) for side in sides):
        raise ValueError(f"give a window, since the model's input {port} has no fixed size")
    spatial = per_axis("window", sides if window is None else window, x.ndim - 2)
    shape = (batch if isinstance(batch, int) else 1, x.shape[1], *spatial)
    if not port.fits(shape):
        raise ValueError(f"the model takes {port}, but a window of x has shape {shape}")
    if not shape[0] or x.shape[0] % shape[0]:
        raise ValueError(f"the model takes {shape[0]} images at a time, but x has {x.shape[0]}")
    return shape


def overlap_shares(overlap: Any, rank: int) -> list[float]:
    entries = list(overlap) if np.ndim(overlap) else [overlap] * rank
    shares = [real_number("overlap", entry) for entry in entries]
    if len(shares) != rank or not all(0 <= share < 1 for share in shares):
        raise ValueError(
            f"overlap must be at least 0 and below 1, as one number or one for each of the {rank} "
            f"spatial axes; got {overlap}"
        )
    return shares


def check_result(name: str, result: Operand, window: Operand) -> None:
    is_image = len(result.shape) == len(window.shape) and result.shape[0] == window.shape[0]
    if not (is_image and result.size):
        raise ValueError(
            f"the output {name!r} is no image: it has shape {result.shape} for a window "
            f"{window.shape}"
        )
    if not is_float(result.dtype):
        raise ValueError(
            f"the output {name!r} is {result.dtype}, and only floating scores can be blended"
        )
    cell_ratios(name, window.shape[2:], result.shape[2:], "so its windows cannot be blended")


def cell_ratios(name: str, taken: Shape, given: Shape, consequence: str) -> list[float]:
    """How many of the input's cells one of the output's spans, on each spatial axis."""
    each = list(map(_whole_ratios, taken, given))
    if not all(each):
        raise ValueError(
            f"the output {name!r} has sides {given} for an input of {taken}, which is no whole "
            f"ratio: it may be cropped, as by unpadded convolutions, or rescaled, {consequence}"
        )
    # A short axis allows several, and the other axes tell which.
    return [max(own, key=lambda ratio: sum(ratio in other for other in each)) for own in each]


def _whole_ratios(taken: int, given: int) -> list[float]:
    """The likeliest comes first. A stride rounds a length that it does not divide either way."""
    if given >= taken or not given:
        return [taken / given] if given and given % taken == 0 else []
    longest = taken if given == 1 else taken // (given - 1)
    strides = [k for k in range(2, longest + 1) if given in (taken // k, ceil_div(taken, k))]
    return [float(k) for k in sorted(strides, key=lambda k: (taken != k * given, k.bit_count()))]
