"""The GPU kernels give the reference's results, each forced in turn."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from candidates import check_candidate, make_job, run
from helpers import assert_close, case_arrays, quick, small_integers, theano_cases
from tiled_checks import (
    GENERIC,
    H100,
    KINDS,
    MEDIUM,
    check,
    epilogue,
    named,
    widened,
    with_tile,
)

import clconv
from clconv.core.layout import LAYOUTS
from clconv.core.window import PADDING_MODES
from clconv.families.conv.direct.tiled import candidates as direct
from clconv.families.conv.reference import conv_pass
from clconv.families.conv.winograd.tiled import candidates as winograd
from clconv.families.gemm import tiled as gemm
from clconv.families.gemm.job import GemmJob
from clconv.families.registry import ranked
from clconv.ops.execute import execute
from clconv.schedules.tiled.tiles import TILES

slow = pytest.mark.slow


def random_job(rng, kind, **fixed):
    rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 2, 3]))
    taps, stride, dilation = (rng.integers(1, most + 1, rank) for most in (4, 3, 2))
    size = (taps - 1) * dilation + rng.integers(1, 24 // rank + 2, rank)
    channels, filters = (groups * int(n) for n in rng.choice([1, 2, 3, 4, 8, 12, 17], 2))
    options = {
        "stride": stride,
        "dilation": dilation,
        "padding": rng.integers(0, 4, (rank, 2)) * rng.integers(0, 2),
        "groups": groups,
        "flip": rng.random() < 0.5,
        "padding_mode": rng.choice(("zeros",) * 3 + PADDING_MODES),
        "layout": rng.choice(list(LAYOUTS)),
        **(epilogue(kind) if rng.random() < 0.5 else {}),
        **fixed,
    }
    batch = int(rng.choice([1, 2, 4]))
    return make_job(kind, batch, channels, filters, size.tolist(), taps.tolist(), **options)


def is_empty(job):
    return direct.correlation(job).is_empty


@pytest.mark.parametrize("kind", KINDS)
def test_the_generic_build_takes_any_geometry(gpu_like, rng, kind):
    for job in (random_job(rng, kind) for _ in range(60)):
        if not is_empty(job):
            check(gpu_like, job, GENERIC)


@slow
@pytest.mark.parametrize("seed", range(90))
def test_any_candidate_on_any_geometry(gpu_like, seed):
    rng = np.random.default_rng(seed)
    kind, family = KINDS[seed % 3], ("direct/tiled", "direct/thin", "winograd")[seed // 3 % 3]
    found = []
    while not found:
        job = random_job(rng, kind, dtype=rng.choice(["float16", "float32", "float64"]))
        planner = winograd if family == "winograd" else direct
        offered = () if is_empty(job) else planner.candidates(job, gpu_like.device)
        found = [one for one in offered if one.label.startswith(family)]
    check_candidate(gpu_like, job, found[rng.integers(len(found))])


@pytest.mark.parametrize("label", [GENERIC, pytest.param(MEDIUM, marks=slow)])
@pytest.mark.parametrize("case", theano_cases("conv2d", "conv3d"))
def test_theano_cases(gpu_like, case, label):
    given, params = case_arrays(case), case["params"]
    x, w, gy = (given[name].astype("float32") for name in ("x", "w", "gy"))
    options = {
        "stride": params["subsample"],
        "padding": params["border_mode"],
        "dilation": params["filter_dilation"],
        "groups": params["num_groups"],
        "flip": params["filter_flip"],
    }
    for kind, want in zip(KINDS, ("y", "gx", "gw")):
        job = make_job(kind, *x.shape[:2], len(w), x.shape[2:], w.shape[2:], **options)
        arrays = {name: {"x": x, "w": w, "y": gy}[name] for name in job.inputs}
        np.testing.assert_array_equal(run(gpu_like, job, named(job, label), **arrays), given[want])


@pytest.mark.parametrize("tile", quick(TILES, TILES[2], TILES[-1]), ids=lambda tile: tile.name)
def test_sizes_round_each_edge_of_a_tile(gpu_like, tile):
    def round_edge(edge):
        return edge - 1, edge, edge + 1, 3 * edge + 4

    for rows, columns, channels in product(
        round_edge(tile.rows), round_edge(tile.columns), (4, 8, 12)
    ):
        job = make_job("forward", 1, channels, columns, [rows], [3], padding=1, bias=True)
        check(gpu_like, job, f"direct/tiled {tile.name}")


@pytest.mark.parametrize(
    ("kind", "layout", "dtype", "channels", "options"),
    [
        ("forward", "channels_last", "float16", 8, {}),
        ("forward", "channels_first", "float16", 8, {"padding_mode": "reflect"}),
        ("forward", "channels_first", "float32", 3, {"stride": 2}),
        ("grad_input", "channels_first", "float32", 8, {"stride": 2}),
        ("grad_input", "channels_first", "float32", 8, {"stride": 3, "padding": 0}),
        ("grad_weight", "channels_first", "float32", 8, {"flip": True}),
        ("grad_weight", "channels_last", "float32", 8, {"groups": 2}),
    ],
)
def test_each_way_to_load_an_operand(gpu_like, kind, layout, dtype, channels, options):
    options = {"padding": 1, "layout": layout, "dtype": dtype, **epilogue(kind), **options}
    check(gpu_like, make_job(kind, 3, channels, 72, (6, 9, 12), (3, 3, 3), **options), MEDIUM)


@pytest.mark.parametrize("kind", KINDS[::2])
def test_a_long_sum_is_split_and_repeats_to_the_bit(gpu_like, rng, kind):
    shape = (2, 2052, 12, [100], [9]) if kind == "forward" else (8, 8, 72, (20, 40), (3, 3))
    job = make_job(kind, *shape, padding=1, **epilogue(kind))
    candidate = named(job, MEDIUM)
    assert candidate.plan().steps[-1].template == "sum_parts"
    check_candidate(gpu_like, job, candidate)
    job = replace(job, epilogue=job.epilogue.adding(False))
    arrays = {name: rng.standard_normal(one.shape, "f") for name, one in job.inputs.items()}
    first, second = (run(gpu_like, job, named(job, MEDIUM), **arrays) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("label", "dtype", "shapes", "swaps"),
    [
        ("generic", "float32", [(2, 1, 33, 70), (3, 70, 31)], (False, True)),
        ("generic", "float32", [(5, 40000), (40000, 3)], (True, False)),
        ("128x64 by 8x8", "float32", [(2, 132, 20), (20, 68)], (False, False)),
        ("64x64 by 8x4", "float64", [(2, 12, 21), (2, 21, 132)], (True, True)),
    ],
)
def test_gemm(gpu_like, rng, label, dtype, shapes, swaps):
    job = GemmJob(*shapes, *swaps, np.dtype(dtype), True)
    a, b = (small_integers(rng, shape, dtype) for shape in shapes)
    out = small_integers(rng, job.outputs["c"].shape, dtype)
    want = 2 * a @ b - 3 * out
    (found,) = (one for one in gemm.candidates(*job.products(), H100) if label in one.label)
    stored = (one.swapaxes(-1, -2) if swap else one for one, swap in zip((a, b), swaps))
    arrays, values = dict(zip("ab", stored)), {"alpha": 2, "beta": -3}
    execute(job, arrays, out, gpu_like, values=values, planner=lambda *_: [found.plan()])
    np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("channels", "filters", "taps", "options"),
    [
        (5, 5, (2, 3, 3), {"groups": 5, "padding": 1}),
        (18, 8, (1, 11, 2), {"groups": 2, "padding": 5, "layout": "channels_last",
                             "dilation": 2, "padding_mode": "circular", "dtype": "float16"}),
    ],
    ids=["depthwise", "small groups"],
)  # fmt: skip
def test_thin_layers_round_the_edge_of_a_slide(gpu_like, kind, channels, filters, taps, options):
    for height in (15, 16, 17, 70):
        shape = (2, channels, filters, (3, height, 5), taps)
        check(gpu_like, make_job(kind, *shape, **options, **epilogue(kind)), "direct/thin along H")


@pytest.mark.parametrize(
    "options",
    [{"taps": (7, 7)}, {"taps": (3, 2), "dilation": (30, 1), "stride": (2, 1)}],
    ids=["a long slide", "a dilation past the image"],
)
def test_single_channel_filtering(gpu_like, options):
    job = make_job("forward", 2, 1, 1, (37, 9), padding="same", **options)
    check(gpu_like, job, "direct/thin along H")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("label", [GENERIC, "direct/thin along H"])
def test_a_nan_stays_in_its_own_windows(gpu_like, rng, kind, label):
    job = make_job(kind, 2, 5, 5, (3, 11, 5), (2, 3, 3), groups=5)
    arrays = {name: small_integers(rng, one.shape) for name, one in job.inputs.items()}
    image = arrays["y" if kind == "grad_input" else "x"]
    image[0, 0, 0, 0, 0] = image[-1, -1, -1, -1, -1] = np.nan
    want = conv_pass(job, arrays)
    assert 0 < np.isnan(want).sum() < want.size / 10
    np.testing.assert_array_equal(run(gpu_like, job, named(job, label), **arrays), want)


@pytest.mark.parametrize("kind", KINDS)
def test_winograd_round_the_edge_of_a_tile_and_in_chunks(gpu_like, kind):
    cramped = replace(gpu_like.device, max_buffer=2**16)
    for length, device in product((3, 4, 5, 14), (gpu_like.device, cramped)):
        size = (length, 7, length + 4)
        job = make_job(kind, 2, 6, 10, size, (3, 3, 3), padding=1, groups=2, **epilogue(kind))
        candidate = with_tile(job, (4, 2, 4), device)
        check_candidate(gpu_like, job, candidate)
    assert len(candidate.plan().steps) > 12


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "size", "taps", "outputs", "options"),
    [
        ("forward", (13, 9), (3, 5), (4, 2), {"dilation": (3, 2), "padding_mode": "symmetric",
                                              "layout": "channels_last", "dtype": "float16"}),
        ("grad_input", (41,), (4,), (3,), {"flip": True, "layout": "batch_last"}),
    ],
)  # fmt: skip
def test_winograd_with_other_options(gpu_like, kind, size, taps, outputs, options):
    job = make_job(kind, 2, 5, 7, size, taps, padding=4, **options, **epilogue(kind))
    check_candidate(gpu_like, job, with_tile(job, outputs))


@slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("kind", "channels", "size", "taps"),
    [
        ("forward", 512, (12, 12, 12), (3, 3, 3)),
        ("grad_input", 16, (24, 24, 24), (3, 3, 3)),
        ("grad_weight", 8, (72, 96, 96), (3, 3, 3)),
        ("grad_weight", 8, (900, 900), (5, 5)),
    ],
)
def test_winograd_keeps_its_accuracy_on_long_sums(gpu_like, rng, kind, channels, size, taps, dtype):
    job = make_job(kind, 1, channels, 16, size, taps, padding="same", dtype=dtype)
    arrays = {name: rng.standard_normal(one.shape, dtype) for name, one in job.inputs.items()}
    want = conv_pass(job, arrays)
    got = run(gpu_like, job, next(winograd.candidates(job, H100)), **arrays)
    error = np.linalg.norm(got - want) / np.linalg.norm(want)
    assert error < {"float32": 2e-5, "float64": 1e-12}[dtype]


@slow
@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize(
    ("label", "dtype"),
    [(GENERIC, "f2"), (MEDIUM, "f4"), (MEDIUM, "f2"), ("direct/tensor 64x64", "f2")],
)
def test_filters_that_are_not_packed(gpu_like, kind, label, dtype):
    options = {"dtype": dtype, "groups": 2, "layout": "channels_last", **epilogue(kind)}
    for channels, filters, stride in ((80, 144, 1), (80, 144, 2), (26, 38, 1)):
        job = make_job(kind, 3, channels, filters, (2, 3), (1, 1), stride=stride, **options)
        check(gpu_like, job, label)


def test_float16_is_summed_in_float32(gpu_like):
    x = np.full((1, 8, 40), 60000, "float16")
    w = np.repeat(np.float16([1, 1, 1, 1, -1, -1, -1, 0]), 3).reshape(1, 8, 3) / np.float16(4)
    job = make_job("forward", 1, 8, 1, [40], [3], dtype="float16")
    assert_close(run(gpu_like, job, named(job, GENERIC), x=x, w=w), np.full((1, 1, 38), 45000))


@pytest.mark.parametrize(("size", "taps"), [((140, 135), (129, 129)), ((4200,), (4097,))])
def test_a_huge_window_needs_no_build_of_its_own(gpu_like, size, taps):
    jobs = [make_job("forward", 1, 1, 2, *one, padding=2) for one in (([9], [3]), (size, taps))]
    small, huge = (
        next(one for one in ranked(job, gpu_like.device) if one.label.startswith(GENERIC)).plan()
        for job in jobs
    )
    assert small.body[0].params == huge.body[0].params
    check(gpu_like, jobs[1], GENERIC)


@pytest.mark.parametrize("kind", [pytest.param(k, marks=[slow] * (k != "forward")) for k in KINDS])
def test_64_bit_indices(gpu_like, kind):
    job = make_job(kind, 2, 4, 3, (9, 10), (3, 3), padding=2, padding_mode="reflect")
    check_candidate(gpu_like, job, widened(named(job, GENERIC)))


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_64_bit_indices_in_the_special_kernels(gpu_like, kind):
    job = make_job(kind, 2, 4, 4, (9, 10), (3, 3), padding=2)
    for one in (named(job, MEDIUM), named(job, "direct/thin along H"), with_tile(job, (2, 4))):
        check_candidate(gpu_like, job, widened(one))


@pytest.mark.parametrize("items", [1, pytest.param(64, marks=slow)])
@pytest.mark.parametrize("kind", ["forward", pytest.param("grad_weight", marks=slow)])
def test_a_device_with_small_groups(kind, items):
    ctx = clconv.init(like=replace(H100, max_items=items, local_bytes=16 * 1024))
    job = make_job(kind, 2, 8, 2, (9, 10), (3, 3), padding=1, layout="channels_last")
    check(ctx, job, "direct/thin along H")
    if items > 1:
        check(ctx, job, GENERIC)
    check_candidate(ctx, job, next(winograd.candidates(job, ctx.device)))


@pytest.mark.oclgrind
@pytest.mark.parametrize("kind", KINDS[::2])
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_local_memory_is_shared_safely(gpu_like, kind, layout):
    """Tiny, for Oclgrind, yet with several steps of the loop and ragged tiles."""
    job = make_job(kind, 1, 8, 4, (5, 7), (3, 3), padding=1, layout=layout, **epilogue(kind))
    check(gpu_like, job, "direct/tiled 128x32 by 8x8")
    check(gpu_like, job, "direct/thin along H")
    if layout == "channels_first":
        check(gpu_like, job, GENERIC)
        check_candidate(gpu_like, job, with_tile(job, (2, 4), gpu_like.device))
