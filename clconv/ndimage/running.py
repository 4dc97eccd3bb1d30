"""Running a `Filter`: as one job if it smooths, and else with a call of `conv` for each pass."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from pyopencl.array import Array as DeviceArray

from clconv.arrays.array import GpuArray
from clconv.arrays.context import GpuContext
from clconv.core.elements import FLOAT64, DType, element, is_element, is_real
from clconv.core.job import Operand
from clconv.core.options import Shape
from clconv.core.pieces import Line, as_slice, forward_cut, take
from clconv.core.window import MAX_RANK
from clconv.errors import DeviceMemoryError, UnsupportedException
from clconv.families.filter.chain import Filter, Pass
from clconv.families.filter.job import smooth_job
from clconv.ndimage.blocks import (
    block_shape,
    conv_axes,
    cut_to_fit,
    lines_of,
    memory_needed,
)
from clconv.ops.arguments import Array, Context, resolve_context
from clconv.ops.conv import conv
from clconv.ops.execute import check_out, execute, may_overlap
from clconv.ops.host import check_host_room, host_empty, separate_result
from clconv.ops.pipeline import Download, Pipeline, Upload
from clconv.ops.streaming import Cut, memory_limit, no_progress_bar, tracked

Pads = Sequence[tuple[int, int]]


def result_type(source: DType, asked: Any) -> DType:
    # NumPy would take a Zarr or HDF5 array for its dtype, and nothing would be written to it.
    if hasattr(asked, "__setitem__"):
        raise TypeError(
            f"output must be a dtype, a NumPy array or a device array, got {type(asked).__name__}"
        )
    dtype: DType = np.dtype(source if asked is None else asked).newbyteorder("=")
    if not is_real(dtype):
        raise TypeError(f"the output must have a real dtype, got {dtype}")
    return dtype


def run_filter(image: Array, chain: Filter, out: Array | None, context: Context) -> Any:
    """The filtered image: `out`, or else an array in the place where `image` is."""
    result = Operand(image.shape, chain.result)
    check_out(out, result, required=False, name="output")
    context = resolve_context(context, [a for a in (image, out) if isinstance(a, DeviceArray)])
    if chain.working == FLOAT64 and not context.device.has_double:
        raise UnsupportedException(
            f"filtering {image.dtype} into {chain.result} needs float64 sums, which "
            f"{context.device.name} lacks; convert the input and the output to float32"
        )
    if out is None and isinstance(image, np.ndarray):
        check_host_room(result, "pass a numpy.memmap as output")
    if out is None:
        out = host_empty(result) if isinstance(image, np.ndarray) else context.empty(*result)
    if not result.size:
        return out
    source, target = _sliceable(image), _sliceable(out)
    if may_overlap(target, source):
        target = separate_result(result) if isinstance(out, np.ndarray) else context.empty(*result)
        _sliceable(out)[...] = run_filter(source, chain, target, context)
    elif isinstance(source, np.ndarray) and isinstance(target, np.ndarray):
        _on_host(source, chain, target, context)
    else:
        _run(source, chain, chain.pads, target, context)
    return out


def _sliceable(array: Array) -> Any:
    """The same cells as a plain NumPy array or a `GpuArray`, whose views can be assigned."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    return GpuArray(
        array.queue or array.context,
        array.shape,
        array.dtype,
        allocator=array.allocator,
        data=array.base_data,
        offset=array.offset,
        strides=array.strides,
        events=array.events,
    )


def _on_host(image: Any, chain: Filter, out: Any, context: GpuContext) -> None:
    """Whole if that fits. When the device runs out of room, it starts again within half as much."""
    cut = cut_to_fit(image, chain, out, context, memory_limit(context))
    while True:
        try:
            if cut:
                _in_blocks(image, chain, out, cut, context)
            else:
                _run(image, chain, chain.pads, out, context)
            return
        except DeviceMemoryError as error:
            tried = memory_needed(block_shape(image.shape, chain, cut), chain)
            try:
                cut = cut_to_fit(image, chain, out, context, tried // 2)
            except MemoryError:
                raise error from None


def _in_blocks(image: Any, chain: Filter, out: Any, cut: Cut, context: GpuContext) -> None:
    """All the passes on one block after another, so that nothing between them is whole."""
    whole = lines_of(image.shape, chain)
    modes = [chain.reach(axis)[2] for axis in range(image.ndim)]

    sent, made = chain.working, chain.working
    if chain.smooths:
        sent, made = _source_type(image, chain), chain.result

    def sums(pads: Pads, shape: Shape, loaded: dict[str, GpuArray]) -> list[GpuArray]:
        result = context.empty(shape, made)
        _run(loaded["image"], chain, pads, result, context)
        return [result]

    finish = None if out.dtype == made else partial(_cast, chain=chain)
    with Pipeline(context) if cut.budget.overlaps else nullcontext() as pipeline:
        for block in tracked(cut.blocks):
            lines, region = zip(*map(forward_cut, whole, block, modes))
            pads = [(line.low, line.high) for line in lines]
            cells, target = take(image, region), out[tuple(map(as_slice, block))]
            with no_progress_bar():
                if pipeline:
                    uploads, downloads = {"image": Upload(cells, sent)}, [Download(target, finish)]
                    pipeline.run(uploads, partial(sums, pads, target.shape), downloads)
                else:
                    _run(cells, chain, pads, target, context)


def _run(image: Any, chain: Filter, pads: Pads, out: Any, context: GpuContext) -> None:
    """`image` is longer than `out` by whatever halo `pads` does not supply."""
    if chain.smooths:
        _smooth(image, chain, pads, out, context)
        return
    working = chain.working
    for number, step in enumerate(chain.passes, 1):
        own = [pads[axis] if axis in step.axes else (0, 0) for axis in range(image.ndim)]
        shape = tuple(out.shape[i] if i in step.axes else n for i, n in enumerate(image.shape))
        last = number == len(chain.passes)
        if last and out.dtype == working and out.flags.c_contiguous:
            _correlate(image, step, own, out, context)
            return
        on_host = last and isinstance(out, np.ndarray)
        sums = host_empty(Operand(shape, working)) if on_host else context.empty(shape, working)
        _correlate(image, step, own, sums, context)
        image = sums
        if chain.casts_between and not last:
            image = _truncated(image, chain).astype(chain.result)
    with np.errstate(invalid="ignore", over="ignore"):
        out[...] = _truncated(image, chain)


def _source_type(image: Any, chain: Filter) -> DType:
    return element(image.dtype).dtype if is_element(image.dtype) else chain.working


def _smooth(image: Any, chain: Filter, pads: Pads, out: Any, context: GpuContext) -> None:
    job = smooth_job(chain, image.shape, pads, _source_type(image, chain))
    jobs = [job]
    if chain.casts_between:
        jobs = [
            replace(job.only(i, i + 1), source=job.result if i else job.source, result=job.result)
            for i in range(len(job.passes))
        ]
    values = {"cval": next((step.cval for step in chain.passes if step.mode == "zeros"), 0.0)}
    for one in jobs:
        target = out if one is jobs[-1] else context.empty(*one.outputs["smooth"])
        (image,) = execute(one, {"image": image}, target, context, values=values)


def _truncated(sums: Any, chain: Filter) -> Any:
    """The sums in a type whose cast to the result is defined, even outside its range."""
    if chain.result.kind == "b" or (chain.wraps and chain.result != np.uint64):
        return sums.astype(np.int64 if chain.working == FLOAT64 else np.int32)
    return sums


def _cast(sums: Any, chain: Filter) -> Any:
    with np.errstate(invalid="ignore", over="ignore"):
        return _truncated(sums, chain).astype(chain.result, copy=False)


def _correlate(image: Any, step: Pass, pads: Pads, out: Any, context: GpuContext) -> None:
    """One pass into a dense array of the working type."""
    _conv(image, step, pads, out, context)
    if step.cval == 0:
        return
    # Kernels pad with zeros. Only the borders see another value, so only they are made again.
    for axis, (low, high) in enumerate(pads):
        length, taps = out.shape[axis], step.weights.shape[axis]
        line = Line(image.shape[axis], taps, 1, low, high, length)
        for border in filter(
            None, (range(min(low, length)), range(max(length - high, low), length))
        ):
            cut, cells = forward_cut(line, border)
            before = (slice(None),) * axis
            around = [*pads[:axis], (cut.low, cut.high), *pads[axis + 1 :]]
            slab = _padded(image[(*before, cells)], around, step.cval, out.dtype, context)
            target = out[(*before, as_slice(border))]
            sums = _empty_like(target, context)
            _conv(slab, step, [(0, 0)] * len(pads), sums, context)
            target[...] = sums


def _empty_like(array: Any, context: GpuContext) -> Any:
    operand = Operand(array.shape, array.dtype)
    return host_empty(operand) if isinstance(array, np.ndarray) else context.empty(*operand)


def _padded(image: Any, pads: Pads, value: float, dtype: DType, context: GpuContext) -> Any:
    shape = tuple(n + low + high for n, (low, high) in zip(image.shape, pads))
    padded = (
        np.empty(shape, dtype) if isinstance(image, np.ndarray) else context.empty(shape, dtype)
    )
    padded.fill(value)
    padded[tuple(slice(low, low + n) for n, (low, _) in zip(image.shape, pads))] = image
    return padded


def _conv(image: Any, step: Pass, pads: Pads, out: Any, context: GpuContext) -> None:
    batch, spatial = conv_axes(step.weights.shape)
    if len(spatial) > MAX_RANK:
        _conv_by_planes(image, step, pads, out, context)
        return

    def folded(array: Any) -> Any:
        return array.reshape([prod(array.shape[i] for i in run) for run in (batch, [], *spatial)])

    conv(
        folded(image),
        folded(step.weights),
        padding=[pads[run[0]] if run else 0 for run in spatial],
        padding_mode=step.mode,
        algorithm="direct",
        dtype=out.dtype,
        out=folded(out),
        context=context,
    )


def _conv_by_planes(image: Any, step: Pass, pads: Pads, out: Any, context: GpuContext) -> None:
    """Correlates with each plane of the weights, then sums these as channels, shifted apart."""
    axis = step.axes[0]
    taps, length = step.weights.shape[axis], image.shape[axis]
    before, after = out.shape[:axis], out.shape[axis + 1 :]
    planes = context.empty((taps, *before, length, *after), out.dtype)
    others = [*pads[:axis], (0, 0), *pads[axis + 1 :]]
    for tap in range(taps):
        plane = step._replace(weights=step.weights.take([tap], axis))
        _conv(image, plane, others, planes[tap], context)
    conv(
        planes.reshape(taps, prod(before), length, prod(after)),
        np.eye(taps).reshape(1, taps, 1, taps, 1),
        padding=[0, pads[axis], 0],
        padding_mode=step.mode,
        algorithm="direct",
        dtype=out.dtype,
        out=out.reshape(1, prod(before), -1, prod(after)),
        context=context,
    )
