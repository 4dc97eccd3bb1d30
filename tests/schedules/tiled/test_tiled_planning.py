"""What the tiled schedule plans, which needs no driver."""

from dataclasses import replace
from functools import cache
from itertools import product

import pytest
from candidates import make_job
from helpers import quick
from tiled_checks import GENERIC, GPUS, H100, KINDS, named

from clconv.bench.layers import load_layers
from clconv.codegen.signature import signature
from clconv.driver.executable import check_limits
from clconv.families.conv.direct.tiled import candidates as direct
from clconv.families.conv.winograd.tiled import candidates as winograd
from clconv.families.registry import ranked
from clconv.schedules.launches import integers
from clconv.schedules.tiled.loaders import Loader
from clconv.schedules.tiled.product import tensor_atoms_of
from clconv.schedules.tiled.tiles import TILES

NVIDIAS = ("h100", "rtx3060")
POOR = [replace(H100, name=f"{n} items", max_items=n, local_bytes=16384) for n in (1, 64)]
DEVICES = {device.name: device for device in GPUS + POOR}


@cache
def layer_jobs():
    cases = product(load_layers(), KINDS, ("channels_first", "channels_last"))
    return [layer.job(kind, layout, "float32", 16) for layer, kind, layout in cases]


def builds(plan):
    return {(step.params, signature(step)) for step in plan.steps}


@pytest.mark.parametrize("name", quick(DEVICES, "h100", "apple-m2", "64 items"))
def test_plans_keep_to_the_devices_limits(name):
    device = DEVICES[name]
    for job in layer_jobs():
        found = ranked(job, device)
        assert len({one.label for one in found}) == len(found)
        for plan in (one.plan() for one in found[:2]):
            assert all(one.nbytes <= device.max_buffer for one in plan.scratch.values())
            for step in plan.steps:
                check_limits(step, device)


def test_every_layer_fills_an_h100_with_a_tiled_kernel():
    for job in layer_jobs():
        steps = ranked(job, H100)[0].plan().steps
        main = [
            one
            for one in steps
            if one.template.startswith(("tiled/product", "conv/direct/tiled/thin"))
        ]
        assert max(one.groups[0] for one in main) >= 132, job


@pytest.mark.parametrize(("channels", "filters", "rank"), [(1, 1, 3), (3, 64, 2), (32, 32, 3)])
def test_fifty_image_sizes_take_few_builds(channels, filters, rank):
    needed = set()
    for length in range(10, 110, 2):
        size = (length + 1,) + (length,) * (rank - 1)
        job = make_job("forward", 1, channels, filters, size, (3,) * rank, padding=1)
        needed |= builds(ranked(job, H100)[0].plan())
    assert len(needed) <= 8


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_problem_gets_no_build_of_its_own(kind):
    job = make_job(kind, 2, 16, 16, (8, 8, 8), (3, 3, 3), padding=1, algorithm="auto")
    assert ranked(job, H100)[0].label in (GENERIC, "direct/plain")


@pytest.mark.parametrize("kind", KINDS)
def test_winograds_scratch_stops_growing(kind):
    def scratch(planes):
        job = make_job(kind, 1, 32, 32, (planes, 120, 120), (3, 3, 3), padding=1)
        return sum(
            one.nbytes for one in next(winograd.candidates(job, H100)).plan().scratch.values()
        )

    assert scratch(2400) <= scratch(240) < 2**30


@pytest.mark.parametrize("kind", KINDS)
def test_the_scratch_of_tensor_cores_stops_growing(kind):
    def scratch(planes):
        job = make_job(kind, 1, 36, 36, (planes, 250, 250), (3, 3, 3), padding=1, dtype="float16")
        plan = ranked(job, H100)[0].plan()
        assert plan.label.startswith("direct/tensor")
        return plan.workspace

    assert max(scratch(2400)) <= 2**28 and sum(scratch(2400)) < 1.2 * sum(scratch(240))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("device", GPUS, ids=lambda device: device.name)
def test_which_types_take_tensor_cores(device, dtype):
    for kind, tf32 in product(KINDS, (False, True)):
        job = make_job(kind, 4, 96, 128, (24, 40, 40), (1, 1, 3), dtype=dtype, algorithm="auto")
        found = [one.label for one in ranked(job, replace(device, tf32=tf32))]
        allowed = dtype.endswith("float16") or (tf32 and dtype == "float32")
        assert any("tensor" in one for one in found) == (allowed and device.name in NVIDIAS)
        assert device is not H100 or ("tensor" in found[0]) == allowed


@pytest.mark.parametrize(("filters", "algorithm"), [(64, "winograd"), (1, "auto")])
def test_neither_winograd_nor_a_lone_filter_is_rounded_to_tf32(filters, algorithm):
    job = make_job("forward", 8, 64, filters, (96, 96), (3, 3), algorithm=algorithm)
    assert not any(tensor_atoms_of(one.plan()) for one in ranked(job, replace(H100, tf32=True)))


def test_winograd_is_handicapped_only_against_tensor_cores():
    def best(device, dilation):
        options = {"dilation": dilation, "padding": dilation, "dtype": "f2", "algorithm": "auto"}
        found = ranked(make_job("forward", 1, 64, 64, (200,) * 3, (3,) * 3, **options), device)
        return next(one.seconds for one in found if one.label.startswith("winograd"))

    plain = replace(H100, tensor_formats=())
    assert best(H100, 1) == 2 * best(plain, 1) and best(H100, 40) == best(plain, 40)


def test_cells_that_no_window_reads_are_not_repacked():
    job = make_job("forward", 8, 64, 64, (64, 64, 64), (1, 1, 1), stride=2, dtype="float16")
    assert max(named(job, "direct/tensor 128x64").plan().workspace) == job.inputs["x"].nbytes // 8


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "options", "is_huge"),
    [
        ((1, 1, 1, (32769, 65536), (1, 1)), {"stride": 32768}, True),
        ((1, 4, 4, (1024, 1024, 1024), (3, 3, 3)), {"padding": 1}, True),
        ((1, 2, 2, (3, 3), (2, 2)), {"padding": 2**28, "dilation": 2**29}, False),
        ((1, 5, 4, (1024, 1024, 512), (3, 3, 3)), {"padding": 1, "dtype": "float16"}, True),
        ((1, 8, 8, (1024, 512, 512), (1, 1, 3)), {"layout": "channels_last", "dtype": "f2"}, True),
        ((1, 5, 5, (3, 3), (2, 2)), {"padding": 2**28, "dilation": 2**29, "dtype": "f2"}, False),
        ((1, 5, 5, (400,) * 3, (3, 3, 3)), {"dilation": 120, "dtype": "float16"}, False),
        ((65537, 1, 1, (2, 2), (1, 1)), {}, False),
        ((1, 65537, 65537, (2, 2), (2, 2)), {"groups": 65537}, False),
    ],
)
def test_extreme_shapes_fit_their_indices_and_the_grid(kind, shape, options, is_huge):
    job = make_job(kind, *shape, **options, algorithm="auto")
    for plan in (one.plan() for one in ranked(job, H100)):
        assert not is_huge or any(step.wide for step in plan.steps), plan.label
        for step in plan.steps:
            check_limits(step, H100)
            largest = max(map(abs, integers(step.arguments.values())))
            assert largest < 2 ** (63 if step.wide else 31)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_pointwise_layer_on_few_cells_reads_its_filters_where_they_lie(kind, dtype):
    for batch in (1, 16):
        job = make_job(kind, batch, 1024, 1024, (1, 1), (1, 1), dtype=dtype)
        assert not any(one.plan().preparation for one in direct.candidates(job, H100))


def test_phases_that_read_the_same_cells_share_one_product():
    job = make_job("grad_input", 8, 32, 64, (32, 32, 32), (2, 2, 2), stride=2)
    assert {len(one.plan().steps) for one in direct.candidates(job, H100)} == {2}


@pytest.mark.parametrize("tile", TILES[:-1], ids=lambda tile: tile.name)
def test_stores_to_local_memory_have_no_bank_conflicts(tile):
    """The hardware serves 128 bytes at a time: a warp of words, or a quarter of one of vectors."""
    for rows, along_rows, (lanes, gathers) in product(
        (tile.rows, tile.columns), (False, True), ((1, False), (4, False), (4, True))
    ):
        one = Loader("float32", rows, tile.depth, tile.items, along_rows, lanes, gathers)
        if not one.vectors:
            continue
        banks = set()
        for item in range(32 // one.row_lanes):
            if along_rows:
                term, row = divmod(item, one.row_items)
            else:
                row, term = divmod(item, one.term_items)
            first = term * one.term_lanes * one.pitch + row * one.row_lanes
            banks |= {(first + lane) % 32 for lane in range(one.row_lanes)}
        assert len(banks) == 32, one
        assert one.pitch % 4 == 0, one
