import numpy as np
import pytest
from candidates import make_job
from helpers import assert_close

import clconv
from clconv import reference
from clconv.core.device import described
from clconv.families.registry import ranked
from clconv.ops.constants import preparation_key


@pytest.mark.parametrize("algorithm", ["direct", "winograd", "im2col", "fft"])
def test_equals_conv_on_any_image(ctx, rng, algorithm):
    w, bias = rng.standard_normal((20, 18, 3, 3), np.float32), rng.standard_normal(20)
    options = {"padding": 1, "activation": "relu"}
    layer = clconv.Convolution(w, bias, **options, algorithm=algorithm, context=ctx)
    for shape in ((2, 18, 20, 21), (18, 30, 17), (2, 18, 20, 21), (0, 18, 4, 4)):
        x = rng.standard_normal(shape, np.float32)
        want = reference.conv(x, w, bias, **options)
        assert_close(layer(x), want)
        on_device = layer(ctx.array(x))
        assert isinstance(on_device, clconv.GpuArray)
        assert_close(on_device, want)


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_filters_are_prepared_once(rng, algorithm):
    x, w = (rng.standard_normal((20, 18, n, n), np.float32) for n in (20, 3))
    layer = clconv.Convolution(w, algorithm=algorithm, context=clconv.init(like="avx2"))
    with clconv.profile() as first:
        layer(x)
    with clconv.profile() as second:
        layer(x)
    assert [len(run.kernels) for run in first] == [1, 1]
    assert [len(run.kernels) for run in second] == [1]


def test_filters_are_copied():
    w = np.ones((1, 1, 2), np.float32)
    layer = clconv.Convolution(w)
    w[:] = 5
    assert layer([[1, 2, 3]]).tolist() == [[3, 5]]
    assert layer(np.ones((1, 3))).dtype == np.float64


def test_bad_options_are_refused_at_construction():
    with pytest.raises(ValueError, match=r"Convolution: bias must have shape \(2,\)"):
        clconv.Convolution(np.ones((2, 1, 3)), [1, 2, 3])
    with pytest.raises(ValueError, match="stride"):
        clconv.Convolution(np.ones((2, 1, 3)), stride=0)
    with pytest.raises(ValueError, match=r"Convolution: .* splits into \(1,\)"):
        clconv.Convolution(np.ones((2, 1, 3)), stride=3, algorithm="winograd")
    with pytest.raises(ValueError, match=r"Convolution: .* has 2 channels"):
        clconv.Convolution(np.ones((2, 1, 3)))(np.ones((1, 2, 5)))


def test_an_image_past_max_memory_is_cut(rng):
    x, w = rng.standard_normal((3, 300, 300), np.float32), np.ones((2, 3, 3, 3), np.float32)
    layer = clconv.Convolution(w, [1, 2], context=clconv.init(max_memory=2**20))
    with clconv.profile() as runs:
        assert_close(layer(x), reference.conv(x, w, [1, 2]))
    assert len(runs) > 1


def test_host_filters_follow_the_images(native, gpu_like):
    layer, x = clconv.Convolution([[[1, 2]]], [1]), np.float32([[1, 2, 3]])
    for context in (gpu_like, native):
        y = layer(context.array(x))
        assert y.gpu_context is context
        assert np.asarray(y).tolist() == [[6, 9]]
        assert np.asarray(layer(x, out=context.empty((1, 2)))).tolist() == [[6, 9]]
        with clconv.profile() as runs:
            assert layer(x, context=context).tolist() == [[6, 9]]
        assert runs[-1]._queue == context.queue


def test_filters_on_a_context_stay_there(native, gpu_like):
    w, x = np.ones((1, 1, 2), np.float32), np.ones((1, 3), np.float32)
    with pytest.raises(ValueError, match="different contexts"):
        clconv.Convolution(native.array(w))(x, context=gpu_like)
    with pytest.raises(ValueError, match="different contexts"):
        clconv.Convolution(w, context=native)(gpu_like.array(x))


def test_packed_filters_serve_another_size():
    def preparations(size):
        job = make_job("forward", 1, 18, 16, size, (3, 3))
        return {one.label: preparation_key(one.plan()) for one in ranked(job, described("avx2"))}

    assert preparations((20, 20)) == preparations((41, 33))
