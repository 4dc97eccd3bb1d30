"""Every kernel of the CPU schedule, forced, at the edges of its tiles."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from candidates import check_candidate, make_job, run
from helpers import case_arrays, quick_rows, small_integers, theano_cases

import clconv
from clconv.bench.layers import load_layers
from clconv.core.device import described
from clconv.families.conv.direct.vector import candidates as direct
from clconv.families.conv.job import PASSES
from clconv.families.conv.reference import conv_pass
from clconv.families.conv.winograd.vector import candidates as winograd
from clconv.families.registry import ranked
from clconv.schedules.vector import costs

LAYOUTS = ["channels_first", "channels_last", "batch_last"]


def check_all(ctx, algorithm, kind, *shapes, **options):
    extras = (
        {"accumulate": shapes[0] > 1} if kind == "grad_weight" else {"bias": True, "relu": True}
    )
    job = make_job(kind, *shapes, **extras, **options)
    candidates = list(algorithm.candidates(job, ctx.device))
    assert candidates
    for candidate in candidates:
        check_candidate(ctx, job, candidate)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", PASSES)
def test_direct_at_tile_edges(cpu, blocking, kind, layout):
    for cells, channels in zip((5, 6, 7, 8, 9, 23, 24, 25, 100), (1, 3, 4, 5, 8, 15, 16, 17, 50)):
        check_all(cpu, direct, kind, 1, 17, channels, (cells,), (3,), padding=1, layout=layout)
        check_all(cpu, direct, kind, 2, channels, 17, (3, cells), (1, 1), layout=layout)
    for groups in (7, 8, 9, 40):
        check_all(
            cpu, direct, kind, 2, groups, groups, (7, 9), (3, 3), groups=groups, layout=layout
        )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", PASSES)
@pytest.mark.parametrize(
    "options",
    [
        {"stride": 2, "padding": 1},
        {"stride": (1, 3, 4), "dilation": (2, 1, 2), "flip": True, "groups": 2},
        {"stride": (2, 1, 2), "padding": [(0, 9), 2, (30, 1)], "padding_mode": "reflect"},
        {"dilation": (1, 2, 9), "padding": 11, "stride": (4, 4, 1)},
    ],
)
def test_direct_geometry(cpu, blocking, kind, layout, options):
    check_all(cpu, direct, kind, 3, 18, 20, (5, 7, 21), (2, 3, 3), layout=layout, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("taps", "padding"), [((3, 1, 1), (1, 0, 0)), ((1, 1, 1), 2)])
def test_repeated_padding_is_folded_on_axes_of_one_tap(cpu, layout, taps, padding):
    options = {"padding": padding, "padding_mode": "replicate", "layout": layout}
    for groups in (1, 18):
        check_all(cpu, direct, "grad_input", 2, 18, 18, (5, 4, 6), taps, groups=groups, **options)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["forward", "grad_input"])
def test_filters_are_packed_round_the_edge_of_a_square(cpu, kind, layout):
    for channels, filters, taps in product((7, 8, 19), (8, 23), ((1, 1), (1, 7), (2, 4), (3, 3))):
        options = {"groups": 2, "flip": channels % 2 == 1, "stride": (1, 2), "layout": layout}
        check_all(cpu, direct, kind, 1, 2 * channels, 2 * filters, (4, 9), taps, **options)


def test_a_large_source_read_in_place(cpu):
    check_all(cpu, direct, "forward", 1, 20, 17, (130, 131), (1, 1), layout="channels_last")


@pytest.mark.parametrize("kind", ["forward", "grad_input"])
@pytest.mark.parametrize(
    ("channels", "size", "options"),
    [
        (16, (3, 4, 4), {"padding": 1}),
        (17, (3, 5, 7), {"padding": 4, "padding_mode": "reflect", "flip": True}),
        (50, (4, 3, 1301), {"padding": [2, 0, (0, 9)]}),
        (33, (6, 7, 21), {"padding": 1, "stride": 2, "dilation": (1, 2, 3)}),
    ],
)
def test_depthwise_on_interleaved_channels(cpu, kind, channels, size, options):
    options = {**options, "groups": channels, "layout": "channels_last"}
    check_all(cpu, direct, kind, 2, channels, channels, size, (3, 2, 3), **options)


@pytest.mark.parametrize(
    ("kind", "layout"), quick_rows(product(PASSES, LAYOUTS), *zip(PASSES, LAYOUTS))
)
def test_winograd_at_tile_edges(cpu, blocking, kind, layout):
    for cells, channels in zip((1, 3, 4, 5, 12, 13, 25), (33, 15, 16, 17, 1, 70, 32)):
        shapes = (2, channels, 50 - channels % 40, (cells, 6, 9), (3, 3, 3))
        check_all(cpu, winograd, kind, *shapes, padding=1, layout=layout)
    options = {"dilation": (2, 3), "flip": True, "groups": 2, "padding_mode": "circular"}
    check_all(cpu, winograd, kind, 1, 20, 36, (17, 30), (3, 3), padding=4, layout=layout, **options)
    for taps in ((1, 3, 3), (3, 1, 1)):
        check_all(cpu, winograd, kind, 1, 9, 9, (9, 5, 11), taps, layout=layout)


@pytest.mark.parametrize("case", theano_cases("conv2d", "conv3d"))
def test_theano_cases(cpu, case):
    a, params = case_arrays(case), case["params"]
    names = {"padding": "border_mode", "stride": "subsample", "dilation": "filter_dilation"}
    names |= {"groups": "num_groups", "flip": "filter_flip"}
    (batch, channels, *size), (filters, _, *taps) = a["x"].shape, a["w"].shape
    given = {"x": a["x"], "w": a["w"], "y": a["gy"]}
    for kind, want in zip(PASSES, ("y", "gx", "gw")):
        options = {ours: params[theirs] for ours, theirs in names.items()}
        job = make_job(kind, batch, channels, filters, size, taps, **options)
        for candidate in direct.candidates(job, cpu.device):
            got = run(cpu, job, candidate, **{name: given[name] for name in job.inputs})
            np.testing.assert_array_equal(got, a[want], candidate.label)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("kind", PASSES)
@pytest.mark.parametrize("groups", [1, 9])
def test_a_nan_reaches_only_its_own_windows(cpu, blocking, rng, kind, layout, groups):
    job = make_job(kind, 2, 9, 9, (6, 14), (2, 3), stride=(1, 2), layout=layout, groups=groups)
    arrays = {name: small_integers(rng, operand.shape) for name, operand in job.inputs.items()}
    next(iter(arrays.values())).flat[[0, -1, -2, -3, -20, 100]] = np.nan
    for candidate in direct.candidates(job, cpu.device):
        np.testing.assert_array_equal(run(cpu, job, candidate, **arrays), conv_pass(job, arrays))


def covering_set(ctx, kind, dtype):
    for layout in LAYOUTS[:2]:
        options = {"padding": 1, "layout": layout, "dtype": dtype}
        check_all(ctx, direct, kind, 2, 35, 37, (19, 21), (3, 3), stride=2, **options)
        check_all(ctx, winograd, kind, 2, 35, 37, (19, 21), (3, 3), **options)


@pytest.mark.parametrize(
    ("like", "dtype", "kind"),
    [
        ("avx2", "float16", "forward"),
        pytest.param("avx2", "float64", "grad_weight", marks=pytest.mark.slow),
        ("avx512", "float32", "forward"),
        ("neon", "float32", "grad_input"),
    ],
)
def test_other_widths_and_types(like, dtype, kind):
    covering_set(clconv.init(like=like), kind, dtype)


@pytest.mark.slow
@pytest.mark.parametrize("like", ["avx2", "avx512", "neon"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_every_width_and_type(blocking, like, dtype):
    ctx = clconv.init(like=like)
    for kind in PASSES:
        covering_set(ctx, kind, dtype)
        for layout in LAYOUTS:
            options = {"groups": 35, "padding": 1, "layout": layout, "dtype": dtype}
            check_all(ctx, direct, kind, 2, 35, 35, (5, 21), (3, 3), **options)


@pytest.mark.oclgrind
@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("kind", PASSES)
def test_tiny(cpu, blocking, kind, layout):
    check_all(cpu, direct, kind, 2, 9, 10, (2, 9), (2, 2), padding=1, stride=(2, 1), layout=layout)
    check_all(cpu, direct, kind, 1, 9, 3, (2, 8), (1, 1), layout=layout)
    check_all(cpu, direct, kind, 1, 17, 17, (2, 11), (2, 3), groups=17, layout=layout)
    check_all(cpu, winograd, kind, 1, 9, 3, (11,), (3,), padding=1, layout=layout)


@pytest.mark.parametrize("kind", PASSES)
def test_scratch_does_not_grow_with_the_image(kind):
    (layer,) = load_layers(names=["unet3d-top"])
    device = described("avx2")
    for size in (64, 1024):
        job = replace(layer, size=(size,) * 3).job(kind)
        for candidate in ranked(job, device):
            if "vector" in candidate.label:
                plan = candidate.plan()
                scratch = plan.scratch[plan.body[0].arguments["scratch"].buffer]
                assert scratch.nbytes <= device.compute_units * costs.SCRATCH_BYTES
