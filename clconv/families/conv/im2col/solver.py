"""``algorithm="im2col"``: slab by slab, the windows as columns and a matrix product."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.elements import DType, ElementType, element, sum_type
from clconv.core.epilogue import IDENTITY
from clconv.core.job import Operand
from clconv.core.layout import Tensor
from clconv.core.options import ceil_div
from clconv.core.plan import Argument, Candidate, Launch, Plan, Pointer, needs_wide
from clconv.core.window import PADDING_MODES
from clconv.families.conv.correlation import correlation, needs_fold
from clconv.families.conv.im2col.columns import COLUMNS, Slab, cropped, cut_slabs
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed
from clconv.families.gemm import solver as gemm
from clconv.families.gemm.job import Product
from clconv.families.gemm.plain import product_candidates
from clconv.families.patches import solver as patches
from clconv.schedules.items import per_item
from clconv.schedules.parts import empty_sum, sum_parts
from clconv.schedules.sliding import Slide

#: The most bytes of columns for each schedule, unless one window's are more.
WORKSPACE = {"vector": 32 * 2**20, "tiled": 256 * 2**20}
#: A pass is a run of launches and of products that are still to be planned.
Steps: TypeAlias = Iterator[Launch | Product]


@dataclass(frozen=True)
class FinishParams:
    dtype: ElementType
    in_place: bool


def why_not(job: ConvJob, device: Device) -> str | None:
    return None


def candidates(job: ConvJob, device: Device, workspace: int | None = None) -> Iterator[Candidate]:
    """With the best product for each slab, and with the one that fits any device."""
    problem = job.problem
    budget = min(workspace or WORKSPACE[device.schedule], device.max_buffer, device.memory // 8)
    weights = Operand(problem.shape("w"), sum_type(problem.dtype)).nbytes
    most_images = budget // weights if job.kind == "grad_weight" else problem.batch
    window_bytes = problem.channels * problem.window.tap_count * _column_type(job).itemsize
    slabs = cut_slabs(problem, max(budget // window_bytes, 1), max(most_images, 1))
    choices: dict[str, Callable[[Product], Candidate]] = {
        "im2col/gemm": lambda product: gemm.candidates(product, device)[0],
        "im2col/plain": lambda product: next(product_candidates(product, device)),
    }
    for label, choose in choices.items():
        seconds = len(slabs) * choose(_forward_product(slabs[0], "y", problem.dtype)).seconds
        yield Candidate(label, seconds, partial(_plan, label, job, slabs, device, choose))


def _plan(
    label: str, job: ConvJob, slabs: list[Slab], device: Device,
    choose: Callable[[Product], Candidate],
) -> Plan:  # fmt: skip
    builder = PlanBuilder(label, device)
    builder.scratch(COLUMNS, Operand((slabs[0].column_elements,), _column_type(job)))
    run = {"forward": _forward, "grad_input": _grad_input, "grad_weight": _grad_weight}[job.kind]
    for step in run(job, slabs, device, builder):
        if isinstance(step, Product):
            builder.call(choose(step).plan())
        else:
            builder.launch(step)
    plan = builder.build()
    return completed(job, correlation(job), plan, device) if needs_fold(job) else plan


def _column_type(job: ConvJob) -> DType:
    """The input gradient's columns are sums; the others are copies."""
    return sum_type(job.problem.dtype) if job.kind == "grad_input" else job.problem.dtype


def _forward(job: ConvJob, slabs: list[Slab], device: Device, builder: PlanBuilder) -> Steps:
    y = job.problem.tensor("y")
    sums = _sums_for(job, "y", not job.epilogue.is_identity, builder)
    for slab in slabs:
        yield _extract(slab, device)
        yield _forward_product(slab, sums.buffer, sums.dtype)
    yield from _finish(job, sums, "y", y, device)


def _grad_input(job: ConvJob, slabs: list[Slab], device: Device, builder: PlanBuilder) -> Steps:
    problem, real, gather = job.problem, _column_type(job), correlation(job)
    slide = Slide.of(problem.window)
    # Slabs that cut an image meet in some cells, and so must add to them.
    adds = slabs[0].out != slide.out
    if needs_fold(job):
        sums = Pointer(gather.target_name, gather.target_dtype, writes=True)
        slide = slide._replace(size=gather.target.size, low=(0, 0, 0))
    else:
        sums = _sums_for(job, "x", adds or not job.epilogue.is_identity, builder)
    if adds:
        yield empty_sum(sums, gather.target.elements, 0.0, device)
    for slab in slabs:
        whole = slab.unfolding(sums, gather.target, slide, real)
        if unfolding := cropped(whole) if adds else whole:
            w, y = slab.w("w", problem.dtype).transposed(), slab.y("y", problem.dtype)
            lengths = (slab.depth, slab.length, problem.group_filters)
            yield _by_rows(Product(*lengths, slab.batch, w, y, slab.columns(real)))
            yield patches.gather(unfolding, device, accumulate=adds)
    if not needs_fold(job):
        yield from _finish(job, sums, "x", gather.target, device)


def _grad_weight(job: ConvJob, slabs: list[Slab], device: Device, builder: PlanBuilder) -> Steps:
    """Each image of a slab adds to a gradient of its own; those are summed at the end."""
    problem, real = job.problem, sum_type(job.problem.dtype)
    parts, count = slabs[0].batch[0], job.outputs["w"].size
    builder.scratch("sums", Operand((parts, count), real))
    for slab in slabs:
        yield _extract(slab, device)
        y, columns = slab.y("y", problem.dtype), slab.columns(problem.dtype).transposed()
        lengths = (problem.group_filters, slab.depth, slab.length)
        w, adds = slab.w("sums", real, count), IDENTITY.adding(slab is not slabs[0])
        yield _by_rows(Product(*lengths, slab.batch, y, columns, w, adds))
    target = Pointer("w", problem.dtype, writes=True)
    yield sum_parts(Pointer("sums", real), parts, target, count, job.epilogue, device)


def _extract(slab: Slab, device: Device) -> Launch:
    problem = slab.problem
    x, mode = Pointer("x", problem.dtype), PADDING_MODES.index(problem.padding_mode)
    slide = Slide.of(problem.window)
    return patches.extract(slab.unfolding(x, problem.tensor("x"), slide, x.dtype, mode), device)


def _forward_product(slab: Slab, buffer: str, dtype: DType) -> Product:
    problem = slab.problem
    operands = (slab.w("w", problem.dtype), slab.columns(problem.dtype), slab.y(buffer, dtype))
    return _by_rows(Product(problem.group_filters, slab.length, slab.depth, slab.batch, *operands))


def _by_rows(product: Product) -> Product:
    """The same product, transposed if that makes the rows of c dense."""
    if product.c.column_pitch == 1:
        return product
    return product.transposed()


def _sums_for(job: ConvJob, name: str, revisited: bool, builder: PlanBuilder) -> Pointer:
    """The result itself, unless that would round a sum which is not yet finished."""
    dtype, real = job.problem.dtype, sum_type(job.problem.dtype)
    if dtype == real or not revisited:
        return Pointer(name, dtype, writes=True)
    builder.scratch("sums", Operand(job.problem.shape(name), real))
    return Pointer("sums", real, writes=True)


def _finish(job: ConvJob, sums: Pointer, name: str, target: Tensor, device: Device) -> Steps:
    dtype, in_place = job.problem.dtype, sums.buffer == name
    if in_place and job.epilogue.is_identity:
        return
    run = 256 if device.schedule == "vector" else 1
    arguments: dict[str, Argument] = {
        "target": Pointer(name, dtype, writes=True),
        "length": target.elements,
        "run": run,
        "channels": target.channels,
        "inner": target.channel_pitch,
        **job.epilogue.arguments(dtype, "w"),
    }
    if not in_place:
        arguments["sums"] = sums._replace(writes=False)
    params, count = FinishParams(element(dtype), in_place), ceil_div(target.elements, run)
    wide = needs_wide(target.elements)
    yield per_item("conv/im2col/finish", params, arguments, count, device, wide)
