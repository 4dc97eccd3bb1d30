"""From a filter's arguments to its result: any order of axes, any place, in blocks if need be."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from pyopencl.array import Array as DeviceArray

from clconv.arrays.context import GpuContext
from clconv.arrays.parts import device_empty, parts_of, plain_array
from clconv.core.elements import FLOAT32, FLOAT64, DType, is_float
from clconv.core.job import Operand
from clconv.core.options import Shape
from clconv.core.pieces import as_slice, take
from clconv.errors import DeviceMemoryError, UnsupportedException
from clconv.families.filter.job import FilterJob, Steps, transposed
from clconv.ndimage.blocks import Blocks
from clconv.ndimage.recipes.arguments import BadValue
from clconv.ndimage.recipes.precision import Bounds
from clconv.ndimage.recipes.recipe import Filter, Maker, Output, Recipe, held, made
from clconv.ops.arguments import Array, Context, Input, as_array, resolve_context
from clconv.ops.cutting import Cut, memory_limit
from clconv.ops.execute import check_out, execute, may_overlap
from clconv.ops.host import check_host_room, host_empty, separate_result
from clconv.ops.pipeline import Download, Pipeline, Upload
from clconv.ops.progress import no_progress_bar, tracked

Result: TypeAlias = Array | DTypeLike | None
Ints: TypeAlias = int | Sequence[int]
Modes: TypeAlias = str | Sequence[str]


def apply(
    make: Maker, input: Input, output: Result, context: Context, *options: Any,
    mask: Input | None = None,
) -> Any:  # fmt: skip
    """The filtered image: `output` if that is an array, or else one in the place of `input`."""
    found, images, context = checked(make, options, input, mask, output, context)
    for message in found.warnings:
        warnings.warn(message, stacklevel=4)
    return run_filter(found, images, output, context)


def checked(
    make: Maker, options: Sequence[Any], input: Input, mask: Input | None, output: Result,
    context: Context,
) -> tuple[Filter, dict[str, Array], GpuContext]:  # fmt: skip
    images = checked_images(input, mask)
    on_device = [one for one in (*images.values(), output) if isinstance(one, DeviceArray)]
    home, asked = resolve_context(context, on_device), Output.of(output, np.ndarray | DeviceArray)
    return filter_for(make, options, images, asked, home), images, home


def checked_images(input: Input, mask: Input | None) -> dict[str, Array]:
    images = {"input": as_array("input", input, or_complex=True)}
    if mask is not None:
        images["mask"] = as_array("mask", mask)
        check_mask(images["mask"].shape, images["input"].shape)
    return images


def check_mask(shape: Shape, wanted: Shape) -> None:
    if shape != wanted:
        raise BadValue(f"mask must have the input's shape {wanted}, got {shape}")


def filter_for(
    make: Maker, options: Sequence[Any], images: Mapping[str, Array], output: Output,
    context: GpuContext,
) -> Filter:  # fmt: skip
    image, dtypes = images["input"], {name: one.dtype for name, one in images.items()}
    single_on = None if context.device.has_double else context.device.name
    try:
        if _is_literal(options):
            given = tuple(dtypes.items())
            return _remembered(make, options, repr(options), image.ndim, given, output, single_on)
        return made(Recipe(image.ndim, dtypes, output, single_on), make, options)
    except UnsupportedException:
        # Without float64, float32 serves if the cells turn out small, or the result is no finer.
        bounds, result = None, held(image.dtype if output.dtype is None else output.dtype)
        if image.dtype.kind in "iu" and image.size:
            cells = plain_array(image)
            bounds = Bounds(float(cells.min()), float(cells.max()))
        elif isinstance(image, np.ndarray) and is_float(result) and result != FLOAT64:
            dtypes["input"] = np.dtype(np.complex64) if image.dtype.kind == "c" else FLOAT32
        else:
            raise
    return made(Recipe(image.ndim, dtypes, output, single_on, bounds), make, options)


def _is_literal(option: Any) -> bool:
    """Whether it cannot change, and its text tells it from all others."""
    if isinstance(option, tuple):
        return all(map(_is_literal, option))
    return option is None or type(option) in (bool, int, float, str)


@lru_cache(maxsize=64)
def _remembered(
    make: Maker, options: Sequence[Any], text: str, ndim: int,
    dtypes: tuple[tuple[str, DType], ...], output: Output, single_on: str | None,
) -> Filter:  # fmt: skip
    """`text` tells apart options that compare equal, such as 1 and 1.0."""
    return made(Recipe(ndim, dict(dtypes), output, single_on), make, options)


def result_array(
    found: Filter, images: Mapping[str, Array], output: Result, context: GpuContext
) -> Any:
    """`output`, checked, if it is an array. Else a new one."""
    result = Operand(images["input"].shape, found.dtype)
    if isinstance(output, np.ndarray | DeviceArray):
        try:
            check_out(output, result, required=False, name="output")
        except ValueError as error:
            raise BadValue(*error.args) from None
        return output
    if any(isinstance(one, DeviceArray) for one in images.values()):
        return device_empty(context, *result)
    check_host_room(result, "pass a numpy.memmap as output")
    return host_empty(result)


def run_filter(
    found: Filter, images: Mapping[str, Array], output: Result, context: GpuContext
) -> Any:
    out = result_array(found, images, output, context)
    result = Operand(out.shape, found.dtype)
    if not result.size:
        return out
    sources = {name: plain_array(one) for name, one in images.items()}
    target = plain_array(out)
    if any(may_overlap(target, source) for source in sources.values()):
        on_host = isinstance(out, np.ndarray)
        order = memory_order(target)
        shaped = Operand(tuple(result.shape[axis] for axis in order), result.dtype)
        own = separate_result(shaped) if on_host else device_empty(context, *shaped)
        own = plain_array(own).transpose(_inverse(order))
        run_filter(found, images, own, context)
        for part, made_part in zip(parts_of(target), parts_of(own)):
            part[...] = made_part
        return out
    sources.update(zip(("input", "imaginary"), parts_of(sources["input"])))
    for steps, part in zip(found.parts, parts_of(target)):
        _run(steps, sources, part, context)
    return out


def memory_order(array: Array) -> Shape:
    """Its axes, the outermost in memory first. Those that repeat or have one cell stay in front."""
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    steps = [abs(step) * (n > 1) or np.inf for n, step in zip(array.shape, array.strides)]
    return tuple(sorted(range(array.ndim), key=lambda axis: -steps[axis]))


def _inverse(order: Shape) -> Shape:
    return tuple(map(order.index, range(len(order))))


def _run(steps: Steps, images: Mapping[str, Any], out: Any, context: GpuContext) -> None:
    """The job takes its axes as the input has them in memory."""
    order = memory_order(images["input"])
    out = out.transpose(order)
    whole = FilterJob(
        transposed(steps, order), out.shape, tuple(map(range, out.shape)), memory_order(out)
    )
    images = {name: images[name].transpose(order) for name in whole.inputs}
    if not all(isinstance(one, np.ndarray) for one in (*images.values(), out)):
        _execute(whole, images, out, context)
        return
    blocks, operands = Blocks(whole), {**images, "filtered": out.transpose(whole.order)}
    cut = blocks.cut_to_fit(operands, context, memory_limit(context))
    # When the device runs out of room, it starts again within half as much.
    while True:
        try:
            if cut:
                _in_blocks(blocks, cut, images, out, context)
            else:
                _execute(whole, images, out, context)
            return
        except DeviceMemoryError as error:
            tried = blocks.memory_needed(cut.blocks.lengths if cut else whole.shape, context.device)
            try:
                cut = blocks.cut_to_fit(operands, context, tried // 2)
            except MemoryError:
                raise error from None


def _execute(job: FilterJob, images: Mapping[str, Any], out: Any, context: GpuContext) -> None:
    target = out.transpose(job.order)
    if held(out.dtype) == out.dtype.newbyteorder("="):
        execute(job, images, target, context)
    else:
        (target[...],) = execute(job, images, None, context)


def _in_blocks(
    blocks: Blocks, cut: Cut, images: Mapping[str, Any], out: Any, context: GpuContext
) -> None:
    """All the steps on one block after another, so that nothing between them is whole."""
    job: FilterJob | None = None
    with Pipeline(context) if cut.budget.overlaps else nullcontext() as pipeline:
        for block in tracked(cut.blocks):
            before, (job, regions) = job, blocks.piece(block)
            if before and job != before and context.memory.shares_host:
                # A block of another size would find no use for the idle buffers, and add its own.
                context.memory.release_idle()
            cells = {name: take(images[name], region) for name, region in regions.items()}
            target = out[tuple(map(as_slice, block))]
            with no_progress_bar():
                if pipeline:
                    uploads = {n: Upload(cells[n], one.dtype) for n, one in job.inputs.items()}
                    compute = partial(execute, job, out=None, context=context)
                    pipeline.run(uploads, compute, [Download(target.transpose(job.order))])
                else:
                    _execute(job, cells, target, context)
