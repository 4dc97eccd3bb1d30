"""What convolution and its gradients mean."""

import numpy as np
import pytest
from helpers import assert_close, case_arrays, small_integers, theano_cases
from hypothesis import given
from strategies import problems

import clconv
from clconv import reference
from clconv.families.conv.winograd.split import split_taps


def winograd_refuses(taps, options):
    return max(split_taps(taps, options["stride"], options["dilation"])) == 1


def theano_runs():
    """Winograd builds kernels for each window, so two of its cases stand for the rest."""
    kept = ("open-108-conv2d", "open-131-conv3d")
    for one in theano_cases("conv2d", "conv3d"):
        (case,) = one.values
        builds = one.id not in kept
        for algorithm in ("reference", "direct", "im2col", "winograd"):
            marks = [pytest.mark.slow] * (algorithm == "winograd" and builds)
            yield pytest.param(case, algorithm, id=f"{algorithm}-{one.id}", marks=marks)


@pytest.mark.parametrize(("case", "algorithm"), list(theano_runs()))
def test_theano_cases(ctx, case, algorithm):
    a, params = case_arrays(case), case["params"]
    options = {
        "padding": params["border_mode"],
        "stride": params["subsample"],
        "dilation": params["filter_dilation"],
        "groups": params["num_groups"],
        "flip": params["filter_flip"],
    }
    ops = reference if algorithm == "reference" else clconv
    if ops is clconv:
        options |= {"algorithm": algorithm, "context": ctx, "dtype": "float32"}
    if algorithm == "winograd" and winograd_refuses(a["w"].shape[2:], options):
        with pytest.raises(ValueError, match="'winograd' cannot serve"):
            clconv.conv(a["x"], a["w"], **options)
        return
    same = assert_close if algorithm == "winograd" else np.testing.assert_array_equal
    same(ops.conv(a["x"], a["w"], **options), a["y"])
    same(ops.conv_grad_input(a["gy"], a["w"], a["x"].shape, **options), a["gx"])
    same(ops.conv_grad_weight(a["x"], a["gy"], a["w"].shape, **options), a["gw"])


@given(problems())
def test_three_passes_agree_with_the_reference_and_are_adjoint(ctx, p):
    options = {**p.options, "algorithm": "direct", "context": ctx}
    y = clconv.conv(p.x, p.w, **options)
    dx = clconv.conv_grad_input(p.dy, p.w, p.x.shape, **options)
    dw = clconv.conv_grad_weight(p.x, p.dy, p.w.shape, **options)
    assert_close(y, reference.conv(p.x, p.w, **p.options))
    assert_close(dx, reference.conv_grad_input(p.dy, p.w, p.x.shape, **p.options))
    assert_close(dw, reference.conv_grad_weight(p.x, p.dy, p.w.shape, **p.options))
    products = [np.vdot(a.astype(float), b) for a, b in ((y, p.dy), (p.x, dx), (p.w, dw))]
    assert np.ptp(products) <= 1e-5 * np.linalg.norm(y) * np.linalg.norm(p.dy)


@given(problems())
def test_transpose_is_the_adjoint_plus_a_bias(ctx, p):
    channels = reference.conv_grad_bias(p.x, p.w.shape, layout=p.options["layout"]).size
    options = {**p.options, "padding": 0, "output_padding": 4, "activation": "relu"}
    bias = np.linspace(-1, 1, channels)
    got = clconv.conv_transpose(p.dy, p.w, bias, **options, algorithm="direct", context=ctx)
    assert_close(got, reference.conv_transpose(p.dy, p.w, bias, **options))


@pytest.mark.parametrize(
    ("padding", "stride", "want"),
    [
        ("valid", 1, [21, 32, 43]),
        ("same", 1, [21, 32, 43, 4]),
        ("same", 3, [21, 4]),
        ("half", 1, [10, 21, 32, 43, 4]),
        ("full", 2, [10, 32, 4]),
        ([(2, 0)], 1, [0, 10, 21, 32, 43]),
    ],
)
def test_paddings(padding, stride, want):
    y = clconv.conv([[1, 2, 3, 4]], [[[1, 10]]], padding=padding, stride=stride)
    assert y.tolist() == [want]


@pytest.mark.parametrize(
    ("mode", "want"),
    [
        ("reflect", [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]),
        ("symmetric", [2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1]),
        ("circular", [2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1]),
        ("replicate", [1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3]),
    ],
)
def test_pads_longer_than_the_image(ctx, mode, want):
    y = clconv.conv([[1, 2, 3]], [[[1]]], padding=[(5, 4)], padding_mode=mode, context=ctx)
    assert y.tolist() == [want]


def test_transposed_sizes_and_unreached_cells(ctx):
    x, w = [[1, 2]], [[[1, 10]]]
    y = clconv.conv_transpose(x, w, [7], stride=3, output_padding=4, context=ctx)
    assert y.tolist() == [[8, 17, 7, 9, 27, 7, 7, 7, 7]]
    assert clconv.conv_transpose(x, w, stride=3, padding="same", context=ctx).shape == (1, 6)


@pytest.mark.parametrize(
    ("x_type", "w_type", "dtype", "want"),
    [
        ("uint16", "int8", None, "float32"),
        ("float16", "bool", None, "float16"),
        ("float16", "float32", None, "float32"),
        ("float32", "float64", None, "float64"),
        ("float64", "float64", "float16", "float16"),
    ],
)
def test_result_type(x_type, w_type, dtype, want):
    x, w = np.ones((1, 2, 5), x_type), np.ones((1, 2, 3), w_type)
    y = clconv.conv(x, w, np.array([0.5]), dtype=dtype)
    assert (y.dtype, y.tolist()) == (want, [[[6.5] * 3]])


def test_float16_is_summed_in_float32(ctx):
    x = np.array([[60000, 60000, -60000, -60000]], np.float16).repeat(64, 0).T[None]
    y = clconv.conv(x, np.ones((1, 4, 1), np.float16), context=ctx)
    assert not y.any()


def test_every_float16_value_passes_at_any_address(native):
    x = np.arange(2**16 + 5).astype(np.uint16).view(np.float16)[None, 3:]
    for scale in (1, 0.3337):
        w = np.full((1, 1, 1), scale, np.float16)
        with np.errstate(all="ignore"):
            want = (x.astype(np.float32) * w.item()).astype(np.float16)
        np.testing.assert_array_equal(clconv.conv(x, w, context=native), want)
    np.testing.assert_array_equal(clconv.max_pool(x, (1,), context=native), x)


@pytest.mark.oclgrind
@pytest.mark.parametrize("mode", ["zeros", "reflect"])
def test_plain_kernels_fill_and_fold(ctx, rng, mode):
    x, w = small_integers(rng, (1, 2, 5, 4)), small_integers(rng, (2, 2, 2, 2))
    options = {"stride": 3, "padding": 1, "padding_mode": mode}
    dy = reference.conv(x, w, **options).astype("float32")
    for name, operands in (
        ("conv", (x, w)),
        ("conv_grad_input", (dy, w, x.shape)),
        ("conv_grad_weight", (x, dy, w.shape)),
    ):
        got = getattr(clconv, name)(*operands, **options, context=ctx)
        np.testing.assert_array_equal(got, getattr(reference, name)(*operands, **options))


@pytest.mark.oclgrind
@pytest.mark.parametrize("layout", ["channels_first", "channels_last", "batch_last"])
@pytest.mark.parametrize("shape", [(3, 3, 3), (19, 70, 19), (2, 4200, 2)])
def test_bias_gradient(ctx, rng, layout, shape):
    dy = small_integers(rng, shape)
    want = reference.conv_grad_bias(dy, (1, 1, 1), layout=layout)
    w_shape = (1, 1, want.size) if layout == "batch_last" else (want.size, 1, 1)
    out = np.ones(want.size, np.float32)
    options = {"layout": layout, "scale": 2, "accumulate": True, "out": out, "context": ctx}
    assert clconv.conv_grad_bias(dy, w_shape, **options) is out
    np.testing.assert_array_equal(out, 1 + 2 * want)


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_weight_gradient_scales_accumulates_and_repeats(ctx, rng, algorithm):
    x, dy = rng.standard_normal((2, 4, 20, 40, 40), np.float32)
    options = {"padding": 1, "algorithm": algorithm, "context": ctx}
    first = clconv.conv_grad_weight(x, dy, (20, 20, 3, 3), **options)
    assert_close(first, reference.conv_grad_weight(x, dy, first.shape, padding=1))
    for _ in range(3):
        np.testing.assert_array_equal(clconv.conv_grad_weight(x, dy, first.shape, **options), first)
    out = first.copy()
    clconv.conv_grad_weight(x, dy, first.shape, **options, scale=-3, accumulate=True, out=out)
    assert_close(out, -2 * first)


def test_empty_problems(ctx):
    w, bias = np.ones((3, 5, 5, 6), np.float32), [1, -2, 3]
    x = np.ones((0, 5, 6, 8), np.float32)
    y = clconv.conv(x, w, context=ctx)
    assert y.shape == (0, 3, 2, 3)
    assert clconv.conv_grad_input(y, w, x.shape, context=ctx).shape == x.shape
    out = np.full(w.shape, np.nan, np.float32)
    assert not clconv.conv_grad_weight(x, y, w.shape, out=out, context=ctx).any()
    assert clconv.conv_grad_bias(y, w.shape, context=ctx).tolist() == [0, 0, 0]
    no_channels = clconv.conv(np.ones((1, 0, 4), "f"), np.ones((3, 0, 3), "f"), bias, context=ctx)
    assert no_channels.tolist() == [[[1, 1], [-2, -2], [3, 3]]]


def test_auto_is_exact_on_integers_and_on_one_channel(ctx, rng):
    for channels, dtype in ((32, "int16"), (1, "float32")):
        x = small_integers(rng, (1, channels, 8, 16, 16), dtype)
        w = small_integers(rng, (32, channels, 3, 3, 3), dtype)
        np.testing.assert_array_equal(clconv.conv(x, w, context=ctx), reference.conv(x, w))


def test_fifty_sizes_cost_at_most_eight_builds(rng):
    w = rng.standard_normal((24, 16, 3, 3, 3), np.float32)
    fresh = clconv.init()
    for size in range(3, 53):
        x = rng.standard_normal((1, 16, 3 + size % 7, size, 3 + size * 7 % 31), np.float32)
        y = clconv.conv(x, w, context=fresh)
        assert_close(y[:, :, -1:, -1:], reference.conv(x[:, :, -3:, -3:], w))
    assert fresh.programs.builds <= 8
