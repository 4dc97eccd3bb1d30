"""The depthwise kernels that slide a register tile along staged rows."""

from dataclasses import replace

import numpy as np
import pytest
from candidates import check_candidate, make_job, run
from helpers import quick, small_integers
from tiled_checks import KINDS, epilogue

import clconv
from clconv.core.device import described
from clconv.families.conv.direct.vector.depthwise_sliding import LABEL
from clconv.families.conv.reference import conv_pass
from clconv.families.registry import ranked

LAYOUTS = ["channels_first", "channels_last"]


def depthwise(kind, batch, channels, size, taps, **options):
    return make_job(kind, batch, channels, channels, size, taps, groups=channels, **options)


def sliding(job, device):
    return next((one for one in ranked(job, device) if one.label == LABEL), None)


def check(ctx, kind, *shapes, cache_bytes=2**19, **options):
    job = depthwise(kind, *shapes, **options, **epilogue(kind))
    check_candidate(ctx, job, sliding(job, replace(ctx.device, cache_bytes=cache_bytes)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_piece_of_a_window_and_each_width_of_a_tile(cpu, kind, layout):
    for taps, cells, channels in zip(range(1, 16), range(3, 33, 2), [8, 9, 15, 16, 41] * 3):
        check(cpu, kind, 2, channels, (4, cells), (3, taps), padding=(1, taps // 2), layout=layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("size", "taps", "options"),
    [
        ((9, 10), (31, 31), {"padding": 15}),
        ((7, 9, 11), (5, 4, 7), {"padding": [(0, 6), 1, (9, 2)], "flip": True}),
        ((9, 14, 12), (3, 5, 2), {"stride": (2, 3, 1), "dilation": (3, 2, 1), "padding": 1}),
        ((300,), (9,), {}),
    ],
)
def test_whole_images_and_small_boxes(cpu, kind, layout, size, taps, options):
    for cache_bytes in (2**19, 2**13):
        check(cpu, kind, 2, 19, size, taps, **options, layout=layout, cache_bytes=cache_bytes)


@pytest.mark.parametrize("kind", quick(KINDS, "grad_input"))
def test_a_stride_along_the_row(cpu, kind):
    for layout, cells in zip(LAYOUTS, (30, 271)):
        check(cpu, kind, 1, 12, (9, cells), (5, 7), stride=2, padding=2, layout=layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_nan_reaches_only_its_own_windows(cpu, rng, kind, layout):
    job = depthwise(kind, 2, 11, (9, 19), (5, 5), layout=layout)
    arrays = {name: small_integers(rng, operand.shape) for name, operand in job.inputs.items()}
    next(iter(arrays.values())).flat[[0, -1, -2, -20, 100]] = np.nan
    got = run(cpu, job, sliding(job, cpu.device), **arrays)
    np.testing.assert_array_equal(got, conv_pass(job, arrays))


@pytest.mark.parametrize("kind", KINDS)
def test_large_windows_take_it(kind):
    for taps in (7, 13, 31):
        job = depthwise(kind, 4, 72, (50, 61), (taps, taps), padding=taps // 2, algorithm="auto")
        assert ranked(job, described("avx2"))[0].label == LABEL


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(45))
def test_any_geometry_width_and_type(seed):
    rng = np.random.default_rng(seed)
    ctx = clconv.init(like=rng.choice(["avx2", "avx512", "neon"]))
    dtype = rng.choice(["float16", "bfloat16", "float32", "float64"])
    along, checked = rng.integers(1, (5, 4)), 0
    while checked < 8:
        rank = rng.integers(1, 4)
        taps, stride, dilation = (rng.integers(1, n + 1, rank) for n in (24 // rank, 3, 3))
        stride[-1], dilation[-1] = along
        padding = rng.integers(0, 12 // rank, (rank, 2))
        size = np.maximum((taps - 1) * dilation - padding.sum(1), 0)
        size += rng.integers(1, (400, 40, 12)[rank - 1], rank)
        options = {"stride": stride, "dilation": dilation, "padding": padding, "dtype": dtype}
        options |= {"layout": rng.choice(LAYOUTS), "flip": rng.random() < 0.5}
        shapes = (int(rng.integers(1, 3)), int(rng.integers(16, 50)), size.tolist(), taps.tolist())
        job = depthwise(KINDS[seed % 3], *shapes, **options, **epilogue(KINDS[seed % 3]))
        device = replace(ctx.device, cache_bytes=2 ** int(rng.integers(12, 21)), compute_units=3)
        if candidate := sliding(job, device):
            check_candidate(ctx, job, candidate)
            checked += 1
        elif rng.random() < 0.1:
            along = rng.integers(1, (5, 4))
