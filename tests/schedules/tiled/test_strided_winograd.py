"""Winograd's method on the phases of a stride, on GPUs."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from candidates import check_candidate, make_job, noise
from helpers import assert_close, quick
from strategies import REAL_DATA, realistic
from strided_winograd import SHARED, check_local, check_random_job, check_unread_cells
from tiled_checks import H100, KINDS, epilogue, widened, with_tile

import clconv
from clconv import reference
from clconv.families.conv.correlation import correlation
from clconv.families.conv.job import PASSES
from clconv.families.conv.winograd.matrices import AxisTile
from clconv.families.conv.winograd.split import split_axes
from clconv.families.conv.winograd.tiled.slots import Block, Slots
from clconv.families.registry import ranked, refusal

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered")
slow = pytest.mark.slow


def test_short_phases_have_no_slot_at_the_last_point():
    job = make_job("forward", 1, 1, 1, (9, 9), (3, 3), stride=2)
    slots = Slots(split_axes(correlation(job)), (AxisTile(1, 1), AxisTile(4, 2), AxisTile(4, 2)))
    assert slots.blocks == [Block(0, 16, 4), Block(64, 8, 2), Block(80, 1, 1)]
    assert sorted(first + i for first, _, i in slots.table.reshape(-1, 3) if first >= 0) == [
        *range(9 * 9)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_strides_round_the_edge_of_a_tile_and_in_chunks(gpu_like, kind):
    cramped = replace(H100, max_buffer=2**14)
    for (taps, options), length, device in product(SHARED, (7, 8, 17), (H100, cramped)):
        job = make_job(kind, 2, 6, 12, (length, length + 7), taps, **options, **epilogue(kind))
        check_candidate(gpu_like, job, with_tile(job, (4, 4), device))


@pytest.mark.parametrize("kind", KINDS[:2])
def test_a_result_depends_on_its_true_window_only(gpu_like, rng, kind):
    source = PASSES[kind][0]
    for taps, options in SHARED:
        job = make_job(kind, 2, 6, 12, (20, 27), taps, **options)
        candidate, arrays = with_tile(job, (4, 4)), noise(job, rng)
        for seed, data in enumerate(REAL_DATA):
            given = {**arrays, source: realistic(arrays[source], data, seed)}
            check_local(gpu_like, job, candidate, given)
        # Along a diagonal, one cell meets every place in a tile.
        for i, value in product(range(5), (np.nan, 1e12)):
            given = {**arrays, source: arrays[source].copy()}
            given[source][1, 2, i, i] = value
            check_local(gpu_like, job, candidate, given)


def test_cells_that_no_window_reads_stay_out_of_the_weight_gradient(gpu_like, rng):
    for (taps, options), length in product(SHARED, (7, 8, 12)):
        job = make_job("grad_weight", 2, 6, 12, (length, length + 8), taps, **options)
        check_unread_cells(gpu_like, job, with_tile(job, (4, 4)), rng)


def test_a_phase_without_cells(gpu_like):
    for padding in (1, 2):
        job = make_job("grad_input", 2, 6, 12, (1, 14), (3, 3), stride=2, padding=padding)
        check_candidate(gpu_like, job, with_tile(job, (4, 4)))


@slow
def test_a_transposed_layer_gives_exactly_the_bias_for_zeros(gpu_like, rng):
    x, w = np.zeros((1, 8, 9, 9), np.float32), rng.standard_normal((8, 4, 3, 3), np.float32)
    x[0, 3, 4, 5], bias = 1000, np.linspace(-1, 1, 4, dtype=np.float32)
    options = {"stride": 2, "padding": 1, "output_padding": 1}
    y = clconv.conv_transpose(x, w, bias, **options, algorithm="winograd", context=gpu_like)
    assert np.count_nonzero(y - bias[:, None, None]) == 4 * 9
    assert_close(y, reference.conv_transpose(x, w, bias, **options))


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_wide_indices_and_a_device_that_fits_no_product(gpu_like, rng, kind):
    job = make_job(kind, 2, 4, 6, (9, 12), (3, 3), stride=2, padding=1, groups=2)
    check_candidate(gpu_like, job, widened(with_tile(job, (4, 4))))
    candidate = with_tile(job, (4, 4), replace(H100, max_items=1))
    check_candidate(gpu_like, job, candidate)
    if kind != "grad_weight":
        arrays, source = noise(job, rng), PASSES[kind][0]
        arrays[source][1, 2, 3, 4] = np.nan
        check_local(gpu_like, job, candidate, arrays)


@slow
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("kind", KINDS)
def test_blocks_on_a_tile_with_vector_loads(gpu_like, rng, kind, layout):
    options = {"stride": 2, "padding": 1, "groups": 2, "layout": layout, "algorithm": "winograd"}
    job = make_job(kind, 4, 128, 136, (16, 24, 23), (3, 3, 3), **options)
    candidate = ranked(job, H100)[0]
    products = [one.params for one in candidate.plan().steps if one.template == "tiled/product"]
    assert products and not any(one.atom.tile.generic for one in products)
    check_candidate(gpu_like, job, candidate)
    if kind != "grad_weight":
        arrays, source = noise(job, rng), PASSES[kind][0]
        arrays[source] = realistic(arrays[source], "sparse NaN", 0)
        check_local(gpu_like, job, candidate, arrays)


@slow
@pytest.mark.parametrize("seed", range(60))
def test_any_strided_geometry(gpu_like, seed):
    rng = np.random.default_rng(seed)
    check_random_job(gpu_like, H100, KINDS[seed % 3], rng, seed)


@pytest.mark.oclgrind
@pytest.mark.parametrize("kind", quick(KINDS, *KINDS[:2]))
def test_a_tiny_strided_layer(gpu_like, rng, kind):
    job = make_job(kind, 1, 2, 2, (7, 10), (3, 3), stride=2, padding=1)
    if kind == "grad_weight":
        check_candidate(gpu_like, job, with_tile(job, (4, 4)))
        return
    arrays, source = noise(job, rng), PASSES[kind][0]
    arrays[source] = realistic(arrays[source], "masked fill", 0)
    check_local(gpu_like, job, with_tile(job, (4, 4)), arrays)


@pytest.mark.parametrize("kind", KINDS)
def test_auto_takes_it_only_where_the_products_outweigh_the_transforms(kind):
    def best(channels):
        shapes = (8, channels, channels, (64, 64, 64), (3, 3, 3))
        return ranked(make_job(kind, *shapes, stride=2, padding=1, algorithm="auto"), H100)[0].label

    assert best(16).startswith("direct") and best(256).startswith("winograd")


def test_a_window_that_the_stride_leaves_one_tap_is_refused():
    job = make_job("forward", 1, 4, 4, (8, 8, 8), (2, 2, 2), stride=2, algorithm="winograd")
    assert "(2, 2, 2), which stride (2, 2, 2) splits into (1, 1, 1)" in refusal(job, H100)
