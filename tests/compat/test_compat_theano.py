"""clconv.compat.theano against results that Theano computed."""

import numpy as np
import pytest
from helpers import assert_close, case_arrays, quick, small_integers, theano_cases

import clconv
from clconv import reference
from clconv.compat import theano

CONVOLUTIONS = theano_cases("Conv3D", "ConvGrad3D", "ConvTransp3D")
equal = np.testing.assert_array_equal


def arrays_of(case, dtype="float32"):
    return {name: array.astype(dtype) for name, array in case_arrays(case).items()}


@pytest.mark.parametrize("dtype", quick(["float32", "float64"], "float32"))
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolutions(ctx, case, dtype):
    arrays = arrays_of(case, dtype)
    function = getattr(theano, "c" + case["op"][1:])
    arguments = {name: arrays[name] for name in case["inputs"]} | case["params"]
    if "raises" in case:
        with pytest.raises(ValueError, match=f"^{function.__name__}: "):
            function(**arguments, context=ctx)
    else:
        got = function(**arguments, context=ctx)
        assert got.dtype == dtype
        equal(got, arrays[case["outputs"][0]])


@pytest.mark.parametrize("algorithm", quick(["im2col", "winograd", "auto"], "im2col"))
@pytest.mark.parametrize("case", [one for one in CONVOLUTIONS if "raises" not in one.values[0]])
def test_convolutions_by_other_algorithms(ctx, case, algorithm):
    arrays, stride = arrays_of(case), case["params"]["d"]
    want = arrays[case["outputs"][0]]
    options = {"stride": stride, "layout": "channels_last", "algorithm": algorithm, "context": ctx}
    try:
        if case["op"] == "Conv3D":
            got = clconv.conv(arrays["V"], arrays["W"], arrays["b"], **options)
        elif case["op"] == "ConvGrad3D":
            got = clconv.conv_grad_weight(arrays["V"], arrays["dCdH"], want.shape, **options)
        else:
            h, w = arrays["H"], arrays["W"]
            least = np.subtract(h.shape[1:4], 1) * stride + w.shape[1:4]
            extra = want.shape[1:4] - least
            got = clconv.conv_transpose(h, w, arrays["b"], output_padding=extra, **options)
    except ValueError as error:
        assert algorithm == "winograd" and "cannot serve" in str(error)
    else:
        (equal if algorithm == "im2col" else assert_close)(got, want)


def test_convolution_ranks_are_strict():
    V, W = np.zeros((3, 3, 3, 1)), np.zeros((1, 1, 1, 1, 1))
    with pytest.raises(ValueError, match="V must have 5 axes"):
        theano.conv3D(V, W, [0], (1, 1, 1))
    with pytest.raises(ValueError, match="WShape must have 5 lengths"):
        theano.convGrad3D(V[None], (1, 1, 1), (1, 1, 1, 1), V[None])
    with pytest.raises(ValueError, match="RShape must have 3 entries"):
        theano.convTransp3D(W, [0], (1, 1, 1), V[None], (3, 3))


@pytest.mark.parametrize("dtype", quick(["float32", "float64"], "float32"))
@pytest.mark.parametrize("case", theano_cases("pool2d", "pool3d"))
def test_pooling(ctx, case, dtype):
    arrays, options = arrays_of(case, dtype), {**case["params"], "context": ctx}
    x, z, gz = arrays["x"], arrays["z"], arrays["gz"]
    pool = theano.pool_2d if case["op"] == "pool2d" else theano.pool_3d
    assert_close(pool(x, **options), z)
    if options["mode"] != "max":
        assert_close(theano.average_pool_grad(x, gz, **options), arrays[case["outputs"][1]])
        return
    del options["mode"]
    equal(theano.max_pool_grad(x, z, gz, **options), arrays["gx"])
    equal(theano.max_pool_rop(x, arrays["ex"], **options), arrays["rop"])
    equal(theano.max_pool_grad_grad(x, z, arrays["ex"], **options), arrays["gradgrad"])


@pytest.mark.parametrize("leading", [(), (3,), (2, 1, 3, 2), (0, 2, 2)])
def test_any_number_of_leading_axes(native, rng, leading):
    x = small_integers(rng, (*leading, 5, 6))
    want = reference.max_pool(x.reshape(-1, 5, 6), (2, 2), ceil_mode=True).reshape(*leading, 3, 3)
    equal(theano.pool_2d(x, (2, 2), False, context=native), want)
    equal(np.asarray(theano.pool_2d(native.array(x.T).T, (2, 2), False)), want)


def test_a_window_larger_than_the_image(native):
    x = np.ones((2, 3, 8), "float32")
    z = theano.pool_2d(x, (4, 4), True, context=native)
    assert z.shape == (2, 0, 2) and z.dtype == x.dtype
    equal(theano.max_pool_grad(x, z, z, (4, 4), True, context=native), 0 * x)
    equal(theano.pool_2d(x, (9, 9), False, (1, 1), mode="sum", context=native), [[[24]]] * 2)


def test_pooling_arguments(native):
    x = np.ones((5, 5), "float32")
    with pytest.warns(UserWarning, match="ignore_border") as caught:
        assert theano.pool_2d(x, (2, 2), context=native).shape == (3, 3)
    assert caught[0].filename == __file__
    for arguments, message in (
        (((2, 2), False, None, (1, 0)), "needs ignore_border=True"),
        (((2, 2), True, None, (2, 0)), "smaller than the window"),
        (((2, 2), True, None, (0, 0), "mean"), "mode must be one of"),
        (((2, 2, 2), True), "2 entries"),
    ):
        with pytest.raises(ValueError, match=message):
            theano.pool_2d(x, *arguments)
    with pytest.raises(ValueError, match=r"gz must have shape \(2, 2\), got \(5, 5\)"):
        theano.average_pool_grad(x, x, (2, 2), True)
