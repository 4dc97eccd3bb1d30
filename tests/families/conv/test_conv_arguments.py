"""Arrays and options as people have them, and the errors for those that cannot serve."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from helpers import small_integers

import clconv
from clconv import reference


def misaligned(a):
    raw = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    raw[...] = a
    return raw


def read_only(a):
    a = a.copy()
    a.flags.writeable = False
    return a


def shifted(ctx, a):
    return ctx.array(np.concatenate([[9], a.ravel()]).astype(a.dtype))[1:].reshape(a.shape)


FORMS = {
    "fortran": lambda ctx, a: np.asfortranarray(a),
    "reversed": lambda ctx, a: a[..., ::-1].copy()[..., ::-1],
    "gapped": lambda ctx, a: a.repeat(2, -1)[..., ::2],
    "read-only": lambda ctx, a: read_only(a),
    "misaligned": lambda ctx, a: misaligned(a),
    "big-endian": lambda ctx, a: a.astype(">f4"),
    "lists": lambda ctx, a: a.tolist(),
    "uint16": lambda ctx, a: a.astype(np.uint16),
    "device": lambda ctx, a: ctx.array(a),
    "device offset": shifted,
    "device transposed": lambda ctx, a: ctx.array(a.T.copy()).T,
    "pyopencl": lambda ctx, a: cl_array.to_device(cl.CommandQueue(ctx.cl_context), a),
}


@pytest.fixture
def arrays(rng):
    shapes = (2, 3, 6, 7), (4, 3, 3, 2), (4,), (2, 4, 4, 6)
    return [abs(small_integers(rng, shape)) for shape in shapes]


@pytest.mark.parametrize("form", FORMS)
def test_array_forms_give_the_clean_result(ctx, arrays, form):
    def results(ops, x, w, bias, dy, **where):
        return [
            ops.conv(x, w, bias, **where),
            ops.conv_transpose(dy, w, **where),
            ops.conv_grad_input(dy, w, (2, 3, 6, 7), **where),
            ops.conv_grad_weight(x, dy, (4, 3, 3, 2), **where),
            ops.conv_grad_bias(dy, (4, 3, 3, 2), **where),
            ops.gemm(
                dy,
                x[:, :1] if ops is reference else FORMS[form](ctx, arrays[0][:, :1].copy()),
                **where,
            ),
        ]

    got = results(clconv, *(FORMS[form](ctx, a) for a in arrays), context=ctx)
    on_device = form.startswith(("device", "pyopencl"))
    for result, want in zip(got, results(reference, *arrays)):
        assert isinstance(result, clconv.GpuArray if on_device else np.ndarray)
        assert result.dtype == np.float32
        np.testing.assert_array_equal(np.asarray(result), want)


def test_zero_strides(ctx, arrays):
    x = np.broadcast_to(arrays[0][:1, :, :1], arrays[0].shape)
    got = clconv.conv(x, arrays[1], context=ctx)
    np.testing.assert_array_equal(got, reference.conv(x, arrays[1]))


@pytest.mark.parametrize("form", sorted(set(FORMS) - {"read-only", "lists", "uint16"}))
def test_out_in_any_form_is_filled_and_returned(ctx, arrays, form):
    x, w, _, dy = arrays
    out = FORMS[form](ctx, np.ones(w.shape, np.float32))
    result = clconv.conv_grad_weight(x, dy, w.shape, accumulate=True, out=out, context=ctx)
    assert result is out
    got = out.get() if form == "pyopencl" else np.asarray(out)
    np.testing.assert_array_equal(got, 1 + reference.conv_grad_weight(x, dy, w.shape))


@pytest.mark.parametrize("on_device", [False, True])
def test_out_may_be_the_input(ctx, rng, on_device):
    x, w = small_integers(rng, (2, 3, 9, 9)), small_integers(rng, (3, 3, 3, 3))
    want = reference.conv(x, w, padding=1)
    x = ctx.array(x) if on_device else x
    clconv.conv(x, w, padding=1, algorithm="direct", out=x, context=ctx)
    np.testing.assert_array_equal(np.asarray(x), want)


def test_a_changed_array_gives_a_new_result(arrays):
    x, w, *_ = arrays
    first = clconv.conv(x, w)
    w *= 2
    np.testing.assert_array_equal(clconv.conv(x, w), 2 * first)


def test_options_as_people_type_them(arrays):
    x, w, *_ = arrays
    want = reference.conv(x, w, stride=(2, 1), padding="same", dilation=1)
    for stride in ([2, 1], np.array([2, 1]), (np.int64(2), np.uint8(1))):
        options = {"padding": "SAME", "dilation": np.int32(1), "groups": np.int64(1)}
        np.testing.assert_array_equal(clconv.conv(x, w, stride=stride, **options), want)
    pairs = np.array([[0, 1], [0, 1]])
    np.testing.assert_array_equal(clconv.conv(x, w, stride=(2, 1), padding=pairs), want)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last", "batch_last"])
def test_the_batch_axis_may_be_absent(rng, layout):
    x, w = small_integers(rng, (3, 3, 3)), small_integers(rng, (3, 3, 3, 3))
    y = clconv.conv(x, w, padding=1, layout=layout)
    axis = -1 if layout == "batch_last" else 0
    batched = reference.conv(np.expand_dims(x, axis), w, padding=1, layout=layout)
    np.testing.assert_array_equal(y, batched.squeeze(axis))
    assert clconv.conv_grad_input(y, w, x.shape, padding=1, layout=layout).shape == x.shape


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.ones((6, 7))}, ValueError, r"4 axes \(N, C, H, W\).*got 2"),
        ({"w": np.ones((3, 2))}, ValueError, r"3, 4 or 5 axes.*\(3, 2\)"),
        ({"w": np.ones((4, 5, 3, 2))}, ValueError, "has 3 channels.*take 5"),
        ({"w": np.ones((4, 1, 3, 2)), "groups": 3}, ValueError, "groups=3 must divide.*4"),
        ({"w": np.ones((4, 3, 9, 2)), "padding": 1}, ValueError, r"\(9, 2\).*padded to \(8, 9\)"),
        ({"bias": np.ones(5)}, ValueError, r"bias must have shape \(4,\).*\(5,\)"),
        ({"stride": 0}, ValueError, "stride must be at least 1.*0"),
        ({"stride": 1.5}, TypeError, "stride must be an integer, got 1.5"),
        ({"stride": (1, 1, 1)}, ValueError, "stride .* 2 entries.*got 3"),
        ({"padding": -1}, ValueError, "padding must be at least 0, got -1"),
        ({"padding": [(1, 2, 3), 0]}, ValueError, r"\(low, high\) pair, got \(1, 2, 3\)"),
        ({"padding": "some"}, ValueError, "'valid', 'same', 'half', 'full'; got 'some'"),
        ({"padding_mode": "wrap"}, ValueError, "'circular', 'symmetric'; got 'wrap'"),
        ({"layout": "NHWC"}, ValueError, "'channels_last'.*got 'NHWC'"),
        ({"algorithm": "gemm"}, ValueError, "'winograd', 'fft'; got 'gemm'"),
        (
            {"algorithm": "winograd", "stride": 3, "out": None},
            ValueError,
            r"stride \(3, 3\) splits into \(1, 1\)",
        ),
        ({"activation": "tanh"}, ValueError, "'relu'; got 'tanh'"),
        ({"dtype": "int32"}, TypeError, "float64, got int32"),
        ({"x": np.ones((2, 3, 6, 7), complex)}, TypeError, "x must hold real numbers.*complex"),
        ({"x": [[1, 2], [3]]}, ValueError, "x is not a rectangular array"),
        ({"out": np.ones((2, 4, 4, 5), "f")}, ValueError, r"\(2, 4, 4, 6\), got \(2, 4, 4, 5\)"),
        ({"out": np.ones((2, 4, 4, 6))}, TypeError, "dtype float32, got float64"),
        ({"out": read_only(np.ones((2, 4, 4, 6), "f"))}, ValueError, "read-only"),
        ({"out": [1]}, TypeError, "NumPy or device array, got list"),
        ({"context": "gpu"}, TypeError, "context must be a GpuContext"),
        ({"dilation": 7 * 2**28}, ValueError, "span.*past the limit of 2147483647"),
        ({"padding": 2**24, "out": None}, MemoryError, r"takes [\d,]+ bytes"),
    ],
)
def test_bad_arguments_launch_nothing(arrays, change, error, message):
    out = np.full((2, 4, 4, 6), 7, np.float32)
    call = {"x": arrays[0], "w": arrays[1], "dtype": "float32", "out": out, **change}
    with clconv.profile() as runs, pytest.raises(error, match=f"^conv: .*{message}"):
        clconv.conv(**call)
    assert not runs
    assert (out == 7).all()


def test_bad_gradient_arguments(arrays):
    x, w, _, dy = arrays
    shapes = r"\(2, 4, 4, 6\), got \(2, 4, 4, 5\)"
    with pytest.raises(ValueError, match=f"conv_grad_input: dy .*{shapes}"):
        clconv.conv_grad_input(dy[..., :5], w, x.shape)
    with pytest.raises(ValueError, match=f"conv_grad_weight: dy .*{shapes}"):
        clconv.conv_grad_weight(x, dy[..., :5], w.shape)
    with pytest.raises(ValueError, match=r"has 4 channels.*has 5 filters"):
        clconv.conv_grad_bias(dy, (5, 3, 3, 2))
    with pytest.raises(ValueError, match="needs out="):
        clconv.conv_grad_weight(x, dy, w.shape, accumulate=True)
    with pytest.raises(ValueError, match="output_padding must be at least 0"):
        clconv.conv_transpose(dy, w, output_padding=-1)


def test_operands_on_two_contexts(native, gpu_like, arrays):
    with pytest.raises(ValueError, match="different contexts"):
        clconv.conv(native.array(arrays[0]), gpu_like.array(arrays[1]))


def test_an_array_with_no_dtype_attribute_keeps_its_precision():
    x = np.array([[1, 2**-40]])
    assert clconv.conv(memoryview(x), [[[1, 1]]]).item() == 1 + 2**-40
