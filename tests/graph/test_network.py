"""clconv.Network, as its users call it."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from helpers import assert_close, transfers
from onnx.reference import ReferenceEvaluator

import clconv

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'


def parsed(text, **weights):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), weights))
    return model


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    text = """net (float[N, 2, H, W] image) => (float[N, 2, H, W] y) {
        sums = Conv<pads = [1, 1, 1, 1]>(image, w)
        cut = Relu(sums)
        y = Conv<pads = [1, 1, 1, 1]>(cut, v)
    }"""
    w, v = rng.standard_normal((20, 2, 3, 3), "f"), rng.standard_normal((2, 20, 3, 3), "f")
    return parsed(text, w=w, v=v)


@pytest.fixture
def x(rng):
    return rng.standard_normal((2, 2, 19, 33), "f")


def meaning(model, x):
    return ReferenceEvaluator(model).run(None, {"image": np.array(x, "f")})[0]


def test_a_path_bytes_or_a_model_and_any_form_of_array(ctx, model, x, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    for source in (model, model.SerializeToString(), tmp_path / "m.onnx"):
        assert_close(clconv.Network(source, context=ctx)(x), meaning(model, x))
    net = clconv.Network(model, context=ctx)
    for form in (x.astype(">f8"), np.asfortranarray(x), (9 * x).astype("i2"), x.tolist()):
        got = net(image=form)
        assert type(got) is np.ndarray and got.dtype == "f"
        assert_close(got, meaning(model, form))
    assert net(x[:0]).shape == (0, 2, 19, 33)


def test_one_transfer_each_way_and_none_for_device_arrays(ctx, model, x, monkeypatch):
    monkeypatch.setattr(ctx.memory, "shares_host", False)
    net, on_device = clconv.Network(model, context=ctx), ctx.array(x)
    want = net(x)
    moved = transfers(monkeypatch, ctx)
    net(x)
    got = net(on_device)
    assert moved == {"write": [x.nbytes], "read": [want.nbytes]}
    assert isinstance(got, clconv.GpuArray)
    np.testing.assert_array_equal(got.get(), want)


def test_each_shape_is_planned_once_and_filters_are_prepared_once(native, model, x, monkeypatch):
    # So that both shapes get the same algorithm.
    monkeypatch.setattr("clconv.families.conv.family._AUTOMATIC", ("direct",))
    net, x = clconv.Network(model), np.tile(x, 4)
    larger = np.concatenate([x, x], 2)
    with clconv.profile() as first:
        net(x)
    with clconv.profile() as later:
        assert_close(net(larger), meaning(model, larger))
        monkeypatch.setattr(net._runner, "compiled", None)
        net(x), net(larger)
    assert len(first) == 4 and len(later) == 3 * 2


def test_inputs_that_give_a_shape_are_planned_for_each_value(native):
    net = clconv.Network(
        parsed("g (float[6] x, int64[2] to) => (float[A, B] y) {y = Reshape(x, to)}")
    )
    for shape in ([2, 3], [3, 2], native.array([1, -1]), [2, 3]):
        np.testing.assert_array_equal(
            net(np.arange(6), shape), np.arange(6).reshape(np.array(shape))
        )
    with pytest.raises(ValueError, match="Reshape"):
        net(np.arange(6), [4, 2])


def test_results_are_the_callers_own_and_threads_may_share_a_network(native, model, x):
    net, inputs = clconv.Network(model), [x + i for i in range(8)]
    with ThreadPoolExecutor(4) as threads:
        for got, given in zip(list(threads.map(net, inputs)), inputs):
            assert_close(got, meaning(model, given))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_types(ctx, model, x, dtype):
    got = clconv.Network(model, dtype=dtype, context=ctx)(x)
    assert got.dtype == dtype
    assert_close(got, meaning(model, x), "float32" if dtype == "float64" else dtype)


def test_wrong_inputs_are_named_before_any_launch(native, model, x):
    net = clconv.Network(model)
    with clconv.profile() as runs:
        for error, words, args, names in (
            (ValueError, r"\(N, 2, H, W\), but got shape \(2, 1, 19, 33\)", [x[:, :1]], {}),
            (ValueError, "batch and channel axes", [x[0, 0]], {}),
            (TypeError, "'image' not given", [], {}),
            (TypeError, "got 2 inputs", [x, x], {}),
            (TypeError, "'image' is given twice", [x], {"image": x}),
            (TypeError, "'volume' is no input", [], {"volume": x}),
            (TypeError, "real numbers", [x.astype(complex)], {}),
        ):
            with pytest.raises(error, match=words):
                net(*args, **names)
    assert not runs


def test_a_model_that_cannot_fit_points_to_sliding_window(native, model):
    huge = np.broadcast_to(np.float32(1), (1, 2, 10**5, 10**5))
    small = clconv.GpuContext.from_queue(native.queue, max_memory=10**6)
    for context, x in ((native, huge), (small, huge[..., :200, :200])):
        with pytest.raises(MemoryError, match="sliding_window"):
            clconv.Network(model, context=context)(x)
    assert small.programs.builds == 0


def test_it_prints_its_steps_and_its_memory(native, model, x):
    net = clconv.Network(model)
    assert "'image', float32 (N, 2, H, W)" in str(net) and "first call" in str(net)
    net(x)
    assert (
        "2x20x19x33" in str(net) and "conv 3x3 + relu" in str(net) and "100kB between" in str(net)
    )
    fixed = clconv.Network(parsed("g (float[6] x) => (float[6] y) {y = Exp(x)}"))
    assert "exp" in str(fixed)


def test_a_first_call_shows_progress_on_request_and_is_otherwise_quiet(native, model, x, capsys):
    clconv.Network(model)(x)
    assert capsys.readouterr().err == ""
    with clconv.progress_bar("mine"):
        clconv.Network(model)(x)
    assert "mine: building: 100%" in capsys.readouterr().err


def test_it_does_not_keep_a_context_alive(native):
    net = clconv.Network(parsed("g (float[6] x) => (float[6] y) {y = Exp(x)}"))
    context = clconv.GpuContext.from_queue(native.queue)
    net(context.zeros(6)).get()
    alive = weakref.ref(context)
    del context
    gc.collect()
    assert alive() is None


@pytest.mark.slow
def test_tuning_serves_its_convolutions(native, model, x, tmp_path, monkeypatch):
    monkeypatch.setenv("CLCONV_TUNING", str(tmp_path / "tuning.json"))
    net = clconv.Network(model)
    tuned = clconv.tune(lambda: net(x), progress=False)
    net(x)
    with clconv.profile() as runs:
        assert_close(net(x), meaning(model, x))
    assert [run.plan for run in runs] == [one.plan for one in tuned]


@pytest.mark.slow
def test_the_filters_of_older_shapes_give_way(native, rng):
    text = "g (float[1, 128, H, W] x) => (float[1, 128, A, B] y) {y = Conv(x, w)}"
    context = clconv.GpuContext.from_queue(native.queue, max_memory=20 * 10**6)
    net = clconv.Network(
        parsed(text, w=rng.standard_normal((128, 128, 3, 3), "f")), context=context
    )
    for shape in np.ndindex(4, 4):
        net(np.ones((1, 128, *(8 + 7 * np.array(shape))), "f"))
        assert context.memory._pool.active_bytes < 20 * 10**6
    assert 1 < len(net._runner._kept[context][0]) < 16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "x", "steps"),
    [
        ("float", 1e-3, "s = Conv(image, w) y = Mul(s, big)"),
        ("float", 1e3, "s = Conv(image, w) y = Div(s, big)"),
        ("uint16", 65535, "s = Cast<to = 1>(image) y = Div(s, big)"),
        ("float", 900, "s = Mul(image, image) m = ReduceMean(s) r = Sqrt(m) y = Div(image, r)"),
    ],
)
def test_half_precision_keeps_what_passes_its_range_only_on_the_way(ctx, rng, kind, x, steps):
    text = f"g ({kind}[1, 2, 6, 7] image) => (float[A, B, C, D] y) {{{steps}}}"
    model = parsed(text, w=np.float32(2 * rng.random((3, 2, 1, 1))), big=np.float32(65535))
    x = (x * np.linspace(0, 1, 84).reshape(1, 2, 6, 7)).astype("f" if kind == "float" else kind)
    (want,) = ReferenceEvaluator(model).run(None, {"image": x})
    assert_close(clconv.Network(model, dtype="float16", context=ctx)(x), want)
