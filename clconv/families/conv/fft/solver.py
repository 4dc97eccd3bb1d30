"""``algorithm="fft"``: any pass at stride one."""

from collections.abc import Iterator

from clconv.core.device import Device
from clconv.core.layout import Tensor
from clconv.core.plan import Candidate, Plan, Pointer
from clconv.families.conv.correlation import correlation
from clconv.families.conv.fft.blocks import best_blocks, why_no_blocks
from clconv.families.conv.fft.problem import Array, ArrayAxis, Digit, Problem
from clconv.families.conv.fft.rounds import LABEL, fft_plan
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed


def why_not(job: ConvJob, device: Device) -> str | None:
    if max(stride := job.problem.window.stride) > 1:
        return f"its stride is {stride}, and must be one"
    return None if correlation(job).is_empty else why_no_blocks(_problem(job), device)


def candidates(job: ConvJob, device: Device) -> Iterator[Candidate]:
    problem, gather = _problem(job), correlation(job)
    blocks = best_blocks(problem, device)

    def plan() -> Plan:
        return completed(job, gather, fft_plan(problem, blocks, gather.epilogue, device), device)

    yield Candidate(LABEL, blocks.seconds, plan)


def _problem(job: ConvJob) -> Problem:
    gather = correlation(job)
    (phase,), groups = gather.phases, gather.groups

    def images(pointer: Pointer, tensor: Tensor, axes: list[ArrayAxis]) -> Array:
        each, pitch = tensor.channels // groups, tensor.channel_pitch
        batch = Digit(tensor.batch, tensor.batch_pitch)
        return Array(pointer, (batch, Digit(groups, each * pitch), Digit(each, pitch)), tuple(axes))

    source, target = gather.source, gather.target
    read = [
        ArrayAxis(size, pitch, axis.shifts[0], mode=gather.mode)
        for size, pitch, axis in zip(source.size, source.pitch, phase)
    ]
    taps = tuple(
        ArrayAxis(len(axis.taps), axis.taps.step * pitch, spacing=axis.shifts.step)
        for axis, pitch in zip(phase, gather.tap_pitch)
    )
    first_tap = sum(axis.taps[0] * pitch for axis, pitch in zip(phase, gather.tap_pitch))
    digits = (
        Digit(groups, gather.group_pitch),
        Digit(gather.width, gather.width_pitch),
        Digit(gather.depth, gather.depth_pitch),
    )
    made = list(map(ArrayAxis, target.size, target.pitch))
    return Problem(
        images(Pointer(gather.source_name, gather.dtype), source, read),
        Array(Pointer("w", gather.dtype, first_tap), digits, taps),
        images(Pointer(gather.target_name, gather.target_dtype), target, made),
        job.kind == "grad_weight",
        job.keeps_filters,
    )
