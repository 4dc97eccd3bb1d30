"""Convolution of a Dask array."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from clconv.core.epilogue import Epilogue
from clconv.core.options import Padding, PerAxis, Shape, ceil_div
from clconv.core.pieces import Line, lines, padded_cells
from clconv.dask.halos import lazy_array
from clconv.dask.workers import worker_context
from clconv.families.conv.job import conv_job, conv_options, conv_problem
from clconv.ops import conv as eager
from clconv.ops.arguments import Array, Input, as_array, operation, working_type

# Dask's array functions have no annotations.
# mypy: allow-untyped-calls, disable-error-code="attr-defined"


@operation
def conv(
    x: Any, w: Input, bias: Input | None = None, *, stride: PerAxis = 1, padding: Padding = 0,
    dilation: PerAxis = 1, groups: int = 1, flip: bool = False, padding_mode: str = "zeros",
    layout: str = "channels_first", algorithm: str = "auto", dtype: DTypeLike | None = None,
    activation: str | None = None,
) -> Any:  # fmt: skip
    """`clconv.conv` of a Dask array, lazily. `w` and `bias` are read at once and go to each task.

    Chunks of the channel axis are joined; the batch and the spatial axes stay chunked.
    """
    options = conv_options(stride, padding, dilation, groups, flip, padding_mode, layout, algorithm)
    images, small = lazy_array("x", x), {"w": _host_copy("w", w)}
    problem = conv_problem(images.shape, small["w"].shape, options, working_type(dtype, images, w))
    epilogue = Epilogue.of(bias is not None, activation)
    job = conv_job(problem, "forward", options.algorithm, epilogue, eager.is_floating(x, w))
    eager.add_bias(job, small, None if bias is None else _host_copy("bias", bias))
    order, rank = problem.layout, problem.window.rank
    shape = eager.shape_as_given(problem, "y", images.shape)
    batch_axis, channel_axis, spatial_axes = order.split(tuple(range(rank + 2)))
    images = images if images.ndim == rank + 2 else da.expand_dims(images, batch_axis)
    images = images.rechunk({channel_axis: -1})
    chunks: list[Shape] = []
    pads, depth = [], {}
    for axis, line in zip(spatial_axes, lines(problem.window)):
        count = ceil_div(max(*images.chunks[axis], line.span), line.stride)
        if images.numblocks[axis] == 1 or count >= line.out:
            images = images.rechunk({axis: -1})
            pads.append((line.low, line.high))
            chunks.append((line.out,))
            continue
        counts = tuple(min(count, line.out - start) for start in range(0, line.out, count))
        lengths = [n * line.stride for n in counts]
        lengths[-1] += line.span - line.stride
        images = _padded(images, axis, line, options.padding_mode, sum(lengths))
        images = images.rechunk({axis: tuple(lengths)})
        pads.append((0, 0))
        chunks.append(counts)
        depth[axis] = (0, max(line.span - line.stride, 0))
    direct = job.algorithm == "exact"
    settings = options._replace(padding=tuple(pads), algorithm="direct" if direct else algorithm)
    arguments = {**small, **settings._asdict(), "dtype": problem.dtype, "activation": activation}
    result = da.overlap.overlap(images, depth, "none").map_blocks(
        partial(_conv_chunk, arguments),
        chunks=order.join(images.chunks[batch_axis], (problem.filters,), tuple(chunks)),
        meta=np.empty((0,) * images.ndim, problem.dtype),
    )
    return result if result.ndim == len(shape) else result.squeeze(batch_axis)


def _host_copy(name: str, value: Input) -> Array:
    array = as_array(name, value)
    return np.array(array if isinstance(array, np.ndarray) else array.get())


def _conv_chunk(arguments: dict[str, Any], chunk: NDArray[Any]) -> Any:
    return eager.conv(chunk, **arguments, context=worker_context())


def _padded(images: Any, axis: int, line: Line, mode: str, length: int) -> Any:
    """The first `length` cells of the padded axis. Dask's own modes stop at one reflection."""
    if mode == "zeros":
        pads = [(line.low, line.high) if i == axis else (0, 0) for i in range(images.ndim)]
        images = da.pad(images, pads) if line.low or line.high else images
    else:
        # Dask's `take` can fail on an axis that has empty chunks.
        images = images.rechunk({axis: tuple(filter(None, images.chunks[axis]))})
        low, high = (
            [da.take(images, padded_cells(*ends, line.size, mode), axis)] if range(*ends) else []
            for ends in ((-line.low, 0), (line.size, line.size + line.high))
        )
        images = da.concatenate([*low, images, *high], axis)
    return images[(slice(None),) * axis + (slice(length),)]
