"""Winograd's method on the phases of a stride, on CPUs."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from candidates import check_candidate, make_job, noise
from helpers import assert_close
from strategies import REAL_DATA, realistic
from strided_winograd import SHARED, check_local, check_random_job, check_unread_cells
from tiled_checks import KINDS, epilogue

import clconv
from clconv import reference
from clconv.core.device import described
from clconv.families.conv.job import PASSES
from clconv.families.conv.winograd.tiled.guard import JudgeGrid
from clconv.families.conv.winograd.vector.guard import Guard
from clconv.families.conv.winograd.vector.layer import WinogradLayer
from clconv.families.registry import ranked

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")
AVX2 = described("avx2")
#: Channels and filters whose phases share a vector, fill whole ones, and straddle them.
WIDTHS = [(3, 6), (48, 96), (18, 42)]


def strided_job(kind, widths, size, taps, options, **more):
    groups = options.get("groups", 1)
    channels, filters = (count - count % groups for count in widths)
    return make_job(kind, 2, channels, filters, size, taps, algorithm="winograd", **options, **more)


@pytest.mark.parametrize("kind", KINDS)
def test_a_short_phase_saves_its_last_point(kind):
    job = make_job(kind, 1, 32, 32, (16, 16, 16), (3, 3, 3), stride=2)
    phases = WinogradLayer(job, AVX2).phases
    assert phases.count * phases.needed_points((5, 5, 5)) == 9**3


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("kind", KINDS)
def test_strides_round_the_edge_of_a_tile(cpu, blocking, kind, layout):
    for (taps, options), (widths, length) in product(SHARED, zip(WIDTHS, (17, 7, 8))):
        size = (length, length + 13)
        job = strided_job(kind, widths, size, taps, options, layout=layout, **epilogue(kind))
        check_candidate(cpu, job, ranked(job, cpu.device)[0])


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_result_depends_on_its_true_window_only(cpu, blocking, rng, kind):
    source = PASSES[kind][0]
    for (taps, options), widths in zip(SHARED, 2 * WIDTHS):
        job = strided_job(kind, widths, (20, 27), taps, options)
        candidate, arrays = ranked(job, cpu.device)[0], noise(job, rng)
        for seed, data in enumerate(REAL_DATA):
            given = {**arrays, source: realistic(arrays[source], data, seed)}
            check_local(cpu, job, candidate, given)
        # Along a diagonal, one cell meets every place in a tile.
        for i, value in product(range(5), (np.nan, 1e12)):
            given = {**arrays, source: arrays[source].copy()}
            given[source][1, 2, i, i] = value
            check_local(cpu, job, candidate, given)


def test_cells_that_no_window_reads_stay_out_of_the_weight_gradient(cpu, rng):
    for (taps, options), (widths, length) in product(SHARED, zip(WIDTHS, (7, 8, 12))):
        job = strided_job("grad_weight", widths, (length, length + 8), taps, options)
        check_unread_cells(cpu, job, ranked(job, cpu.device)[0], rng)


def test_a_phase_without_cells(cpu):
    for padding in (1, 2):
        options = {"stride": 2, "padding": padding}
        job = strided_job("grad_input", (6, 12), (1, 14), (3, 3), options)
        check_candidate(cpu, job, ranked(job, cpu.device)[0])


def test_a_transposed_layer_gives_exactly_the_bias_for_zeros(cpu, rng):
    x, w = np.zeros((1, 8, 9, 9), np.float32), rng.standard_normal((8, 4, 3, 3), np.float32)
    x[0, 3, 4, 5], bias = 1000, np.linspace(-1, 1, 4, dtype=np.float32)
    options = {"stride": 2, "padding": 1, "output_padding": 1}
    y = clconv.conv_transpose(x, w, bias, **options, algorithm="winograd", context=cpu)
    assert np.count_nonzero(y - bias[:, None, None]) == 4 * 9
    assert_close(y, reference.conv_transpose(x, w, bias, **options))


@pytest.mark.parametrize("kind", KINDS[:2])
def test_tasks_that_transform_their_own_filters(cpu, blocking, kind):
    job = strided_job(kind, (40, 50), (5, 9, 11), (3, 3, 3), {"stride": 2, "padding": 1})
    cramped = replace(cpu.device, cache_bytes=2**16)
    check_candidate(cpu, job, next(one for one in ranked(job, cramped) if "own" in one.label))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_any_strided_geometry(blocking, seed):
    rng = np.random.default_rng(seed)
    ctx = clconv.init(like=rng.choice(["avx2", "avx512", "neon"]))
    check_random_job(ctx, ctx.device, KINDS[seed % 3], rng, seed)


@pytest.mark.oclgrind
@pytest.mark.parametrize("kind", KINDS)
def test_a_tiny_strided_layer(cpu, rng, kind):
    job = make_job(kind, 1, 2, 3, (21,), (3,), stride=2, padding=1, algorithm="winograd")
    candidate = ranked(job, cpu.device)[0]
    if kind == "grad_weight":
        check_candidate(cpu, job, candidate)
        return
    arrays, source = noise(job, rng), PASSES[kind][0]
    arrays[source][0, 1, 4] = 1e12
    check_local(cpu, job, candidate, arrays)


@pytest.mark.parametrize("kind", KINDS)
def test_auto_takes_it_only_where_the_products_outweigh_the_transforms(kind):
    def best(channels):
        shapes = (1, channels, channels, (72, 72, 72), (3, 3, 3))
        return ranked(make_job(kind, *shapes, stride=2, padding=1, algorithm="auto"), AVX2)[0].label

    assert best(4).startswith("direct") and best(96).startswith("winograd")


@pytest.mark.parametrize("device", [AVX2, described("h100")], ids=lambda device: device.name)
def test_no_tile_is_offered_whose_guard_would_doubt_every_result(device):
    job = make_job("forward", 1, 2, 96, (128,) * 3, (16,) * 3, stride=4, algorithm="winograd")
    ranges = [
        argument.range
        for candidate in ranked(job, device)
        for step in candidate.plan().steps
        for argument in step.arguments.values()
        if isinstance(argument, (Guard, JudgeGrid))
    ]
    assert min(ranges) >= 2


@pytest.mark.parametrize(
    ("kind", "size", "options"),
    [("grad_weight", (17, 15, 16), {}), ("forward", (65, 67), {"dilation": 6})],
)
def test_many_cores_do_not_hide_its_gain(kind, size, options):
    job = make_job(kind, 2, 192, 192, size, (3,) * len(size), algorithm="auto", **options)
    assert ranked(job, replace(AVX2, compute_units=64))[0].label.startswith("winograd")
