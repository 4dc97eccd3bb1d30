"""bfloat16 from end to end. Each family's own sweep over types has it too."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from helpers import assert_close, assert_equal, widened

import clconv
from clconv import ndimage, reference
from clconv.codegen.render import KERNELS, source_files
from clconv.compat import pygpu, theano, thnn
from clconv.core.elements import BFLOAT16

pytestmark = pytest.mark.filterwarnings(
    "ignore:(invalid value|overflow|divide by zero) encountered"
)
slow = pytest.mark.slow
EVERY = np.arange(2**16, dtype="uint16").view(BFLOAT16)
OTHERS = [*"?bBhHiIlLefd"]


@pytest.fixture
def draw(rng):
    return lambda *shape: rng.standard_normal(shape).astype(BFLOAT16)


def same(got, want, *message):
    """To the bit, but for which NaN it is."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.dtype == want.dtype, message
    assert_equal(got, want, *message)
    assert (np.signbit(got) == np.signbit(want))[want == want].all(), message


def rounded_once(values):
    """By exact arithmetic, since an older ml_dtypes goes through float32."""

    def rounded(value):
        if not 0 < abs(value) < 2**128:
            return value
        step = Fraction(2) ** max(int(np.frexp(float(value))[1]) - 8, -133)
        return np.copysign(float(round(Fraction(value) / step) * step), float(value))

    return np.array([rounded(one) for one in values.tolist()], float).astype(BFLOAT16)


def near_ties(dtype):
    """The midpoints between neighbouring bfloat16s, and the numbers on either side of each."""
    ties = (np.arange(2**16, dtype="uint32") << 16 | 2**15).view("float32")
    if np.dtype(dtype).kind == "f":
        # All subnormals and the largest, and a sample between.
        bits = np.arange(2**16) % 2**15
        ties = ties[(bits < 130) | (bits > 32630) | (bits % 61 == 0)].astype(dtype)
        ends = np.array(
            [0, -0.0, np.inf, -np.inf, np.finfo(dtype).max, np.finfo(dtype).tiny], dtype
        )
        return np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), ends])
    limits = np.iinfo(dtype)
    ties = [int(one) for one in ties[abs(ties) < 2.0**65][::7] if abs(one) > 99]
    whole = [one + step for one in (*ties, 0, limits.min, limits.max) for step in (-1, 0, 1)]
    return np.array([one for one in whole if limits.min <= one <= limits.max], dtype)


@pytest.mark.parametrize("dtype", [*"dl", *(pytest.param(one, marks=slow) for one in "bBhHiILef")])
def test_a_cast_to_it_rounds_once(native, dtype):
    values = near_ties(dtype)
    same(native.array(values).astype("bfloat16"), rounded_once(values))


@slow
@pytest.mark.parametrize("dtype", OTHERS)
def test_casts_in_both_directions(ctx, dtype):
    values = EVERY
    if np.dtype(dtype).kind in "iu":
        limits, exact = np.iinfo(dtype), EVERY.astype(float)
        values = EVERY[(exact >= limits.min) & (exact < limits.max)]
    same(ctx.array(values).astype(dtype), values.astype(float).astype(dtype))
    back = np.array([True, False]) if dtype == "?" else near_ties(dtype)
    same(ctx.array(back).astype(BFLOAT16), rounded_once(back))


def test_every_value_passes_a_convolution_at_any_address(ctx):
    x = np.concatenate([EVERY[:3], EVERY, EVERY[:2]])[None, 3:]
    for scale in (1, 0.3337):
        w = np.full((1, 1, 1), scale, BFLOAT16)
        got = clconv.conv(x, w, context=ctx)
        assert got.dtype == BFLOAT16
        assert_equal(got, (x.astype("float32") * float(w.item())).astype(BFLOAT16))


def test_the_three_passes_and_their_types(ctx, draw):
    x, w, bias = draw(2, 9, 11, 32), draw(48, 3, 3, 32), draw(48)
    options = {"padding": 1, "layout": "channels_last"}
    y = reference.conv(x, w, bias, **options).astype(BFLOAT16)
    for name, arguments in (
        ("conv", (x, w, bias)),
        ("conv_grad_input", (y, w, x.shape)),
        ("conv_grad_weight", (x, y, w.shape)),
    ):
        got = getattr(clconv, name)(*arguments, **options, algorithm="direct", context=ctx)
        assert got.dtype == BFLOAT16
        assert_close(got, getattr(reference, name)(*arguments, **options))


def test_sums_are_made_in_float32(ctx):
    """In bfloat16, 256 + 1 is 256."""
    ones = np.ones((3, 2048), BFLOAT16)
    assert_equal(clconv.gemm(ones, ones.T, context=ctx), np.full((3, 3), 2048))
    assert float(ctx.array(ones).sum()) == 6144


@pytest.mark.parametrize(
    ("x_type", "w_type", "dtype", "want"),
    [
        ("bfloat16", "int32", None, "bfloat16"),
        ("bfloat16", "float16", None, "float32"),
        ("float64", "bfloat16", None, "float64"),
        ("float16", "float32", "bfloat16", "bfloat16"),
    ],
)
def test_result_type(x_type, w_type, dtype, want):
    x, w = np.ones((1, 2, 5), x_type), np.ones((1, 2, 3), w_type)
    y = clconv.conv(x, w, np.array([0.5]), dtype=dtype)
    assert (y.dtype, y.astype(float).tolist()) == (want, [[[6.5] * 3]])


def test_other_types_of_raw_bytes_are_refused(native):
    for dtype in ("V2", "float8_e4m3fn"):
        with pytest.raises(TypeError, match="real numbers"):
            native.array(np.zeros(3, dtype))
        with pytest.raises(TypeError, match="dtype must be float16, bfloat16, float32 or float64"):
            clconv.conv(np.ones((1, 1, 3)), np.ones((1, 1, 1)), dtype=dtype)


CALLS = {
    "a + a": lambda a: a + a[::-1],
    "scalars": lambda a: (2 - a) * 0.3,
    "bfloat16 scalar": lambda a: a / BFLOAT16.type(3),
    "host operand": lambda a: np.arange(a.shape[1]).astype(BFLOAT16) * a,
    "float16": lambda a: a * np.arange(a.shape[1], dtype="float16"),
    "int8": lambda a: a + np.arange(a.shape[1], dtype="int8"),
    "int32": lambda a: a + np.arange(a.shape[1], dtype="int32"),
    "square": lambda a: -(abs(a) ** 2),
    "maximum": lambda a: np.maximum(a, a[0]),
    "above a number": lambda a: a > 0.1,
    "equal to a number": lambda a: a == 0.1,
    "above integers": lambda a: a > np.arange(a.shape[1], dtype="int16"),
    "tests": lambda a: np.isnan(a) | np.isinf(a) | ~np.isfinite(a),
    "clip": lambda a: np.clip(a, a[1], BFLOAT16.type(1)),
    "clip to numbers": lambda a: np.clip(a, -1, 0.7),
    "where": lambda a: np.where(a > 0, a, a[1]),
    "concatenate": lambda a: np.concatenate([a, a[:2]]),
    "stack": lambda a: np.stack([a, a], 1),
    "pad": lambda a: np.pad(a, 2, constant_values=1.5),
    "reflect": lambda a: np.pad(a, 2, "reflect"),
    "full_like": lambda a: np.full_like(a, 0.1),
    "views": lambda a: a.T[::2, ::-1].reshape(-1),
    "bits": lambda a: a.view("uint16").view(BFLOAT16),
    "max": lambda a: a.max(axis=1),
    "argmin": lambda a: a.argmin(axis=0),
    "any": lambda a: a.any(axis=0),
    "sum in float32": lambda a: a[1:3].sum(axis=0, dtype="float32"),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[slow] * (name not in ("a + a", "above a number", "views")))
        for name in CALLS
    ],
)
def test_arrays_give_numpys_results(ctx, draw, name):
    host = draw(5, 37)
    host[0, :5] = np.nan, np.inf, -np.inf, 0.1, 1e-40
    got = CALLS[name](ctx.array(host))
    assert isinstance(got, clconv.GpuArray)
    same(got, CALLS[name](host))


@slow
def test_functions_assignment_and_outputs(ctx, draw):
    host = abs(draw(4, 33))
    a = ctx.array(host)
    for ufunc in (np.sqrt, np.exp, np.log, np.tanh):
        assert ufunc(a).dtype == BFLOAT16
        assert_close(ufunc(a), ufunc(host.astype(float)))
    for dtype in ("float16", "float32"):
        assert_close(a.mean(0, out=ctx.empty(33, dtype)), host.astype(float).mean(0))
    for array in (a, host):
        array *= 0.3
        array[1], array[2, ::2] = np.linspace(0, 1, 33), 7
    same(a, host)
    assert float(a[2, 0]) == 7 and "bfloat16" in repr(a)


@slow
@pytest.mark.parametrize("algorithm", ["direct", "im2col", "winograd"])
def test_a_prepared_layer_and_a_streamed_call(ctx, draw, algorithm):
    x, w, bias = draw(3, 16, 40, 50), draw(16, 16, 3, 3), draw(16)
    want, options = reference.conv(x, w, bias, padding=1), {"padding": 1, "algorithm": algorithm}
    assert_close(clconv.Convolution(w, bias, **options, context=ctx)(ctx.array(x)), want)

    small = clconv.init(like=ctx.device, max_memory=2**18)
    dy = draw(*want.shape)
    with clconv.profile() as runs:
        y = clconv.conv(np.asfortranarray(x), w, bias, **options, context=small)
        dw = clconv.conv_grad_weight(x, dy, w.shape, **options, context=small)
    assert len(runs) > 2 and y.dtype == dw.dtype == BFLOAT16
    assert_close(y, want)
    assert_close(dw, reference.conv_grad_weight(x, dy, w.shape, padding=1))


@slow
@pytest.mark.parametrize(
    ("source", "result"),
    [
        one
        for one in itertools.product(["bfloat16", "float16", "int32"], repeat=2)
        if "bfloat16" in one
    ],
)
def test_filters(ctx, rng, source, result):
    image, weights = rng.integers(0, 99, (20, 37)), rng.integers(0, 4, (3, 3))
    want = reference.conv(image[None, None], weights[None, None], padding=1)[0, 0]
    options = {"output": result, "mode": "constant", "context": ctx}
    got = ndimage.correlate(image.astype(source), weights.astype(BFLOAT16), **options)
    same(got, want.astype(result))


@slow
def test_the_interfaces_of_other_libraries(native, draw):
    x = draw(2, 3, 4, 5, 6)
    layer = thnn.VolumetricConvolution(3, 4, 2, 2, 2, dtype="bfloat16")
    y = layer.forward(x)
    layer.zeroGradParameters()
    layer.backward(x, y)
    assert y.dtype == layer.gradWeight.dtype == BFLOAT16
    assert_close(y, reference.conv(x, layer.weight, layer.bias))
    assert_close(layer.gradWeight, reference.conv_grad_weight(x, y, layer.weight.shape))
    same(theano.pool_3d(x, (2, 2, 2), True), reference.max_pool(x, 2))
    parts = [x, x.astype("float16")]
    want = np.concatenate([one.astype("float32") for one in parts])
    same(pygpu.concatenate([native.array(one) for one in parts]), want)


def test_a_users_kernel_loads_and_stores_it(native, draw):
    source = """KERNEL void third(GLOBAL_MEM ga_ushort *x)
    { vstore_bfloat(vload_bfloat(GID_0, x) / 3, GID_0, x); }"""
    host = draw(9)
    x = native.array(host)
    kernel = clconv.GpuKernel(source, "third", [clconv.GpuArray], context=native)
    kernel(x, gs=9, ls=1)
    assert_close(x, widened(host) / 3)


def test_tuning_depends_on_its_header():
    assert KERNELS / "bfloat.h" in source_files("lib/storage")


@pytest.mark.oclgrind
def test_tiny(ctx, draw):
    x, w = draw(1, 3, 9, 4), draw(4, 2, 2, 4)
    options = {"layout": "channels_last"}
    assert_close(clconv.conv(x, w, **options, context=ctx), reference.conv(x, w, **options))
    same(ctx.array(x).astype("float32"), x.astype("float32"))


def test_numpys_sums_of_a_device_array_do_not_stall_at_256(native):
    values = np.tile([1.0, 3.0], 2500)
    on_device = native.array(values.astype(BFLOAT16))
    for function in (np.mean, np.average, np.std, np.var, np.cumsum, np.nansum, np.nanstd):
        np.testing.assert_array_equal(function(on_device), function(values))
    assert np.mean(a=on_device) == 2
