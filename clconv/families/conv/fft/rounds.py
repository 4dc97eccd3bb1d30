"""The plan of a problem: rounds of blocks go to their spectra, are multiplied, and come back."""

from collections.abc import Iterator
from math import prod

from clconv.core.builder import PlanBuilder
from clconv.core.device import Device
from clconv.core.epilogue import Epilogue
from clconv.core.plan import Plan
from clconv.families.conv.fft.blocks import Blocks
from clconv.families.conv.fft.launches import Factor, Product, Transforms
from clconv.families.conv.fft.problem import Problem

LABEL = "fft"
_IMAGES, _FILTERS, _RESULTS = "image spectra", "filter spectra", "result spectra"


def fft_plan(problem: Problem, blocks: Blocks, epilogue: Epilogue, device: Device) -> Plan:
    builder, transforms = PlanBuilder(LABEL, device), Transforms(problem, blocks, device)
    groups, width, depth = problem.counts
    builder.scratch(_FILTERS, transforms.spectra(groups * width * depth))
    builder.scratch(_IMAGES, transforms.spectra(blocks.per_round * groups * depth))
    builder.scratch(_RESULTS, transforms.spectra(blocks.per_round * groups * width))
    if not problem.makes_filters:
        preparation = PlanBuilder(LABEL, device) if problem.keeps_filters else builder
        count = groups * width * depth
        whole = transforms.whole(problem.filters)
        for plan in transforms.forward(problem.filters, whole, _FILTERS, count):
            preparation.call(plan)
        preparation.call(_along_rows(transforms, _FILTERS, count))
        if problem.keeps_filters:
            builder.prepare(preparation.build())
    run = _to_filters if problem.makes_filters else _to_results
    for plan in run(problem, blocks, transforms, epilogue):
        builder.call(plan)
    return builder.build()


def _rounds(problem: Problem, blocks: Blocks) -> list[range]:
    total = problem.batch * prod(blocks.counts)
    starts = range(0, total, blocks.per_round)
    return [range(first, min(first + blocks.per_round, total)) for first in starts]


def _along_rows(transforms: Transforms, spectra: str, count: int) -> Plan:
    return transforms.rows(spectra, Product((1, 1, count)), is_forward=True)


def _to_results(
    problem: Problem, blocks: Blocks, transforms: Transforms, epilogue: Epilogue
) -> Iterator[Plan]:
    groups, width, depth = problem.counts
    of_images, of_filters = (
        Factor((groups * depth, depth, 0), 1),
        Factor((0, width * depth, depth), 1),
    )
    for own in _rounds(problem, blocks):
        read = transforms.blocked(problem.image, blocks.lengths, own.start)
        yield from transforms.forward(problem.image, read, _IMAGES, len(own) * groups * depth)
        product = Product((len(own), groups, width), depth, of_images, of_filters)
        # Where each channel has one filter, its rows go both ways without leaving the cache.
        made = _IMAGES if depth == width == 1 else _RESULTS
        if made == _IMAGES:
            yield transforms.rows(made, product, ("roots", _FILTERS), True, True)
        else:
            yield _along_rows(transforms, _IMAGES, len(own) * groups * depth)
            yield transforms.rows(made, product, (_IMAGES, _FILTERS), is_inverse=True)
        written = transforms.blocked(problem.result, blocks.steps, own.start)
        yield from transforms.inverse(made, len(own) * groups * width, written, epilogue)


def _to_filters(
    problem: Problem, blocks: Blocks, transforms: Transforms, epilogue: Epilogue
) -> Iterator[Plan]:
    """The blocks' products are summed as spectra, in a fixed order, and come back once."""
    (groups, width, depth), rounds = problem.counts, _rounds(problem, blocks)
    of_images, of_results = (
        Factor((depth, 0, 1), groups * depth),
        Factor((width, 1, 0), groups * width),
    )
    for own in rounds:
        for array, places, spectra, channels in (
            (problem.image, blocks.lengths, _IMAGES, depth),
            (problem.result, blocks.steps, _RESULTS, width),
        ):
            read, count = transforms.blocked(array, places, own.start), len(own) * groups * channels
            yield from transforms.forward(array, read, spectra, count)
            yield _along_rows(transforms, spectra, count)
        product = Product(problem.counts, len(own), of_images, of_results, adds=own.start > 0)
        yield transforms.rows(_FILTERS, product, (_IMAGES, _RESULTS), is_inverse=own is rounds[-1])
    whole = transforms.whole(problem.filters)
    yield from transforms.inverse(_FILTERS, groups * width * depth, whole, epilogue)
