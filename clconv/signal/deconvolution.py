"""Richardson-Lucy deconvolution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pyopencl.array import Array as DeviceArray

from clconv.arrays.context import GpuContext
from clconv.arrays.elementwise import compute
from clconv.core.elements import FLOAT32, FLOAT64, DType, is_float
from clconv.core.options import integer
from clconv.ops.arguments import Context, Input, as_array, operation, real_number, resolve_context
from clconv.ops.convolution import Convolution
from clconv.ops.progress import counted
from clconv.signal.layer import Layer, Pairing, convolved, is_one_layer
from clconv.signal.numbers import check_double, narrowed, quicker

#: The image over the blurred estimate `b`, or zero where that is under `c`.
_RATIO = "b + (value)1e-12f < c ? 0 : a / (b + (value)1e-12f)"


@operation
def richardson_lucy(
    image: Input,
    psf: Input,
    num_iter: int = 50,
    clip: bool = True,
    filter_epsilon: float | None = None,
    *,
    context: Context = None,
) -> Any:
    """Estimates the image that `psf` has blurred, as `skimage.restoration.richardson_lucy` does.

    All the iterations run on the device. Within `clconv.progress_bar` they draw a bar.

    Args:
        image: The blurred image, with any number of axes.
        psf: The point-spread function, with as many.
        num_iter: The number of iterations. More of them sharpen more, and amplify more noise.
        clip: Whether to clip the result to -1 to 1. Turn it off for an image of counts.
        filter_epsilon: Cells whose blurred estimate is less than this are left out of the update.
        context: Where to run; by default the arrays' context, or the default one.

    Returns:
        The estimate: float32 for an image of floats of up to 32 bits, and else float64. It is a
        device array if an operand is.
    """
    arrays = [as_array("image", image), as_array("psf", psf)]
    shapes, rounds = [one.shape for one in arrays], integer("num_iter", num_iter)
    if len(shapes[0]) != len(shapes[1]) or not all(one.size for one in arrays):
        raise ValueError(
            f"image and psf must have as many axes, and none empty; got {shapes[0]} and {shapes[1]}"
        )
    on_device = [one for one in arrays if isinstance(one, DeviceArray)]
    home, given = resolve_context(context, on_device), arrays[0].dtype
    dtype = FLOAT32 if is_float(given) and given.itemsize <= FLOAT32.itemsize else FLOAT64
    least = dtype.type(real_number("filter_epsilon", filter_epsilon or -np.inf))
    check_double(dtype, home.device, f"deconvolving an image of {given}")
    blurred, spread = (home.array(narrowed(one), dtype) for one in arrays)

    pairing = Pairing.of(shapes[0], shapes[1], "same", tuple(range(blurred.ndim)))
    method = quicker(pairing, [blurred, spread], dtype, home.device, is_repeated=True)
    mirrored = spread[(*[slice(None, None, -1)] * spread.ndim, ...)]
    blur, gather = (_convolver(pairing, one, method, dtype, home) for one in (spread, mirrored))
    estimate = home.empty(blurred.shape, dtype).fill(0.5)
    for _ in counted(range(rounds), "iteration", home.sync):
        ratio = blur(estimate)
        compute(home, _RATIO, dtype, ratio, [blurred, ratio, least])
        estimate *= gather(ratio)
    if clip:
        estimate.clip(-1, 1, out=estimate)
    return estimate if on_device else estimate.get()


def _convolver(
    pairing: Pairing, psf: Any, method: str, dtype: DType, context: GpuContext
) -> Callable[[Any], Any]:
    """It keeps the spectrum of `psf`, where one layer serves."""
    if not is_one_layer(pairing, method, dtype, context.device) or Layer(pairing).swaps:
        return partial(convolved, pairing, second=psf, method=method, dtype=dtype, context=context)
    layer = Layer(pairing)
    kept = Convolution(layer.filters(psf), **layer.options, algorithm=method, context=context)
    return lambda image: layer.result(kept(layer.images(image)))
