"""The product on tensor cores, through the instructions' twins."""

from itertools import product

import made_models
import numpy as np
import pytest
from candidates import make_job, run
from helpers import assert_close, quick, quick_rows
from tensor_checks import (
    SMALLEST,
    check_conv,
    check_gemm,
    conv_plan,
    conv_results,
    launches,
    planning,
)
from tiled_checks import H100, KINDS, epilogue, widened

import clconv
from clconv import reference
from clconv.core.case import relative_error
from clconv.core.elements import FLOAT16
from clconv.core.layout import LAYOUTS
from clconv.core.plan import only
from clconv.core.window import PADDING_MODES
from clconv.families.conv.correlation import correlation
from clconv.families.conv.direct.tiled import tensor
from clconv.graph import make
from clconv.schedules.tiled.tensor_cores import tensor_atoms

slow = pytest.mark.slow
TILES = [atom.name.split()[1] for atom in tensor_atoms(FLOAT16, H100)]
DTYPES = ("float16", "bfloat16", "float32")
LAST = {"layout": "channels_last"}


def round_edge(edge, step=1):
    return edge - step, edge, edge + step, 2 * edge + 3 * step


@pytest.mark.parametrize(
    ("tile", "dtype"), quick_rows(product(TILES, DTYPES), (SMALLEST, "float16"))
)
def test_sizes_round_each_edge_of_a_tile(gpu_like, tile, dtype):
    """Two taps of 8 to 56 channels end before, at and after a step, and go round the stages."""
    rows, columns = map(int, tile.split("x"))
    for cells, filters, channels in product(round_edge(rows), round_edge(columns), (8, 16, 24, 56)):
        options = {"padding": [(1, 0)], "dtype": dtype, **LAST, **epilogue("forward")}
        check_conv(
            gpu_like, make_job("forward", 1, channels, filters, [cells], [2], **options), tile
        )


@slow
@pytest.mark.parametrize(("tile", "dtype"), list(product(TILES, DTYPES)))
def test_the_same_with_both_operands_across_the_terms_and_results_along_rows(gpu_like, tile, dtype):
    rows, columns = map(int, tile.split("x"))
    for channels, filters, cells in product(
        round_edge(rows, 8), round_edge(columns, 8), (1, 31, 32, 33, 100)
    ):
        options = {"dtype": dtype, **LAST, **epilogue("grad_weight")}
        job = make_job("grad_weight", 1, channels, filters, [cells], [1], **options)
        assert not launches(check_conv(gpu_like, job, tile), "repack")


@pytest.mark.parametrize("mode", PADDING_MODES)
@pytest.mark.parametrize("kind", KINDS)
def test_strides_groups_and_padding_of_repacked_images(gpu_like, kind, mode):
    options = {"stride": (1, 2, 2), "dilation": (2, 1, 2), "padding": ((1, 2), (2, 0), (3, 3))}
    options |= {"groups": 2, "padding_mode": mode, "dtype": "float16", **epilogue(kind)}
    job = make_job(kind, 2, 22, 38, (5, 7, 10), (2, 3, 3), **options)
    assert launches(check_conv(gpu_like, job), "repack")


@pytest.mark.parametrize("kind", quick(KINDS, "grad_weight"))
def test_whole_chunks_of_channels_are_read_where_they_lie(gpu_like, kind):
    options = {"stride": (1, 1, 2), "padding": 1, "groups": 2, "flip": True, "dtype": "bfloat16"}
    job = make_job(kind, 2, 32, 48, (4, 5, 7), (3, 3, 3), **options, **LAST, **epilogue(kind))
    assert not launches(check_conv(gpu_like, job), "repack")


# A box is then some images, some planes, or a few cells.
@pytest.mark.parametrize("workspace", quick([40_000, 12_000, 3_000], 3_000))
@pytest.mark.parametrize("kind", KINDS)
def test_boxes_keep_to_the_workspace(gpu_like, kind, workspace):
    options = {"stride": (1, 2, 1), "padding": 1, "dtype": "float16", **epilogue(kind)}
    job = make_job(kind, 5, 5, 5, (9, 13, 8), (3, 3, 3), **options)
    plan = check_conv(gpu_like, job, workspace=workspace)
    assert len(launches(plan, "repack")) > 1
    assert max(one.nbytes for one in plan.scratch.values()) <= workspace


def random_job(rng, kind, dtype):
    rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 2, 3]))
    taps, stride, dilation = (rng.integers(1, most + 1, rank) for most in (3, 3, 2))
    size = (taps - 1) * dilation + rng.choice([1, 2, 4, 5, 6, 8, 11], rank)
    channels, filters = (groups * int(n) for n in rng.choice([1, 3, 4, 8, 8, 16, 17, 72], 2))
    options = {
        "stride": stride if rng.random() < 0.7 else taps,
        "dilation": dilation,
        "padding": rng.integers(0, 4, (rank, 2)) * rng.integers(0, 2),
        "groups": groups,
        "flip": rng.random() < 0.5,
        "padding_mode": rng.choice(("zeros",) * 5 + PADDING_MODES),
        "layout": rng.choice(list(LAYOUTS)),
        "dtype": dtype,
        **(epilogue(kind) if rng.random() < 0.5 else {}),
    }
    batch = int(rng.choice([1, 2, 3, 8]))
    return make_job(kind, batch, channels, filters, size.tolist(), taps.tolist(), **options)


@slow
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("kind", KINDS)
def test_any_geometry(gpu_like, rng, kind, dtype):
    checked = 0
    while checked < 250:
        job, workspace = random_job(rng, kind, dtype), rng.choice([None, None, 30_000, 4_000])
        gather = correlation(job)
        if not gather.is_empty and any(
            tensor.candidates(job, gather, planning(gpu_like, workspace))
        ):
            check_conv(gpu_like, job, workspace=workspace)
            checked += 1


@pytest.mark.parametrize(
    ("shapes", "swaps", "workspace", "repacks"),
    [
        ([(2, 72, 40), (40, 80)], (False, False), None, 0),
        ([(2, 1, 70, 37), (3, 37, 67)], (False, True), None, 2),
        ([(72, 37), (37, 24)], (False, False), None, 1),
        ([(3, 70, 37), (3, 37, 67)], (True, True), 6_000, 6),
        ([(300, 37), (37, 24)], (False, False), 6_000, 5),
        ([(20, 1001), (1001, 24)], (False, False), 6_000, 8),
    ],
    ids=["in place", "broadcast", "odd depth", "by matrices", "by rows", "by terms"],
)
def test_gemm(gpu_like, shapes, swaps, workspace, repacks):
    plan = check_gemm(gpu_like, shapes, swaps, "float16", workspace=workspace)
    assert len(launches(plan, "repack")) == repacks


@slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_any_gemm(gpu_like, rng, dtype):
    for _ in range(200):
        rows, columns, depth = map(int, rng.choice([1, 7, 8, 40, 64, 65, 136, 201], 3))
        first, second = [((), ()), ((2,), ()), ((2, 1), (3,)), ((3,), (3,))][rng.integers(4)]
        shapes, swaps = [(*first, rows, depth), (*second, depth, columns)], rng.random(2) < 0.5
        check_gemm(gpu_like, shapes, swaps.tolist(), dtype, SMALLEST, rng.choice([None, 9_000]))


def test_a_nan_reaches_only_its_own_windows(gpu_like, rng):
    """Nor do the zeros that fill out a chunk, or a step, meet a neighbour's."""
    x, w = rng.standard_normal((2, 22, 5, 7, 10)), rng.standard_normal((38, 11, 2, 3, 3))
    x[0, 11, 2, 3, 4], w[3, 0, 0, 0, 0] = np.nan, np.nan
    x, w = x.astype("float16"), w.astype("float16")
    job = make_job("forward", 2, 22, 38, (5, 7, 10), (2, 3, 3), groups=2, dtype="float16")
    got = run(gpu_like, job, only(conv_plan(job, gpu_like.device)), x=x, w=w)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(reference.conv(x, w, groups=2)))


@slow
@pytest.mark.parametrize("kind", KINDS)
def test_64_bit_indices(gpu_like, kind):
    job = make_job(kind, 2, 12, 20, (5, 7), (3, 3), padding=1, dtype="float16")
    plan = widened(only(conv_plan(job, gpu_like.device))).plan()
    np.testing.assert_array_equal(*conv_results(gpu_like, job, plan))


def test_float32_is_rounded_only_on_request(gpu_like, rng):
    a, b = rng.standard_normal((2, 512, 512), "float32")
    want, errors = reference.gemm(a, b), {}
    for ctx in (gpu_like, clconv.init(like="h100", tf32=True)):
        with clconv.profile() as runs:
            errors[ctx.device.tf32] = relative_error(clconv.gemm(a, b, context=ctx), want)
        assert [one.plan.endswith("tf32") for one in runs] == [ctx.device.tf32]
    # Operands that were cut short, and not rounded, would give 8e-4.
    assert errors[False] < 1e-6 and 2e-4 < errors[True] < 4e-4


def test_the_variable_allows_tf32_too(monkeypatch, tmp_path):
    def dumped():
        paths = clconv.dump(tmp_path, (2048, 2048), (2048, 2048), passes="gemm", like="h100")
        return "GA_MMA_TF32(sums[" in paths[0].read_text()

    assert not dumped()
    monkeypatch.setenv("CLCONV_TF32", "1")
    assert dumped() and clconv.init(like="h100").device.tf32
    monkeypatch.setenv("CLCONV_TF32", "perhaps")
    with pytest.raises(ValueError, match="CLCONV_TF32 must be 0 or 1, got 'perhaps'"):
        clconv.init()
    with pytest.raises(TypeError, match="tf32 must be True or False, got 'no'"):
        clconv.init(tf32="no")


def test_16_bit_layers_take_tensor_cores_by_default(gpu_like, rng):
    x, w = (
        rng.standard_normal(shape).astype("f2") for shape in [(2, 36, 6, 9, 18), (72, 36, 3, 3, 3)]
    )
    layer = clconv.Convolution(w, padding=1, context=gpu_like)
    layer(x)
    with clconv.profile() as runs:
        got = layer(x)
    (ran,) = runs
    assert ran.plan.startswith("direct/tensor")
    # The image's, since the filters are kept.
    assert [name for name, _ in ran.kernels].count("tiled/repack") == 1
    assert_close(got, reference.conv(x, w, padding=1))


@pytest.mark.parametrize("dtype", ["float16", pytest.param("bfloat16", marks=slow)])
def test_a_network_with_a_residual_a_concatenation_and_a_product(gpu_like, dtype):
    def block(layers, x):
        skip = layers.conv(x, 40)
        y = make.apply("tanh", make.apply("add", layers.conv(skip, 40), skip))
        tokens = layers.norm(layers.conv(make.concat([y, skip], 1), 64))
        return [
            make.matmul(make.reshape(tokens, (128, 1440)), layers.weights(1440, 256, spread=0.1))
        ]

    with clconv.profile() as runs:
        made_models.check(gpu_like, block, (2, 36, 8, 10, 18), dtype)
    products = [one.plan for one in runs if one.algorithm in ("direct", "winograd", "gemm")]
    assert len(products) >= 4 and all("tensor" in one for one in products), products
