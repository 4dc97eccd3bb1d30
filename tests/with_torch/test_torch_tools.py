"""Converted models under PyTorch's exporters, compiler and transforms; and `accelerated`."""

import copy
import io
import threading
import warnings

import pytest

torch = pytest.importorskip("torch")

from test_torch_layers import converted, each_layer, results  # noqa: E402
from torch import nn  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn import functional  # noqa: E402

import clconv  # noqa: E402
import clconv.torch as ours  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SHAPE = (2, 2, 6, 8, 8)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv3d(2, 4, 3, padding=1, padding_mode="replicate"),
        nn.Tanh(),
        nn.MaxPool3d(3, 2, ceil_mode=True),
        nn.ConvTranspose3d(4, 3, 3, 2, 1, 1),
        nn.AvgPool3d(2),
    ).eval()


def assert_same(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


def traced(model, x):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(model, x), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


RECORDERS = {
    "export": lambda model, x: torch.export.export(model, (x,)).module(),
    "strict export": lambda model, x: torch.export.export(model, (x,), strict=True).module(),
    "trace": traced,
    "fx": lambda model, x: torch.fx.symbolic_trace(model),
    "make_fx": lambda model, x: make_fx(model)(x),
}


class Calling(nn.Module):
    def __init__(self, functions):
        super().__init__()
        self.w = nn.Parameter(torch.linspace(-1, 1, 108).reshape(2, 2, 3, 3, 3))
        self.conv, self.pool = functions.conv3d, functions.max_pool3d

    def forward(self, x):
        return self.pool(self.conv(x, self.w, None, padding=1), 2)


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("record", RECORDERS.values(), ids=RECORDERS)
def test_a_recorded_model_has_the_original_layers(model, record, grad):
    x, other = torch.randn(2, *SHAPE)
    for mine, theirs in ((converted(model), model), (Calling(ours), Calling(functional))):
        with torch.set_grad_enabled(grad):
            recorded = record(mine, x)
        with clconv.profile() as runs:
            assert_same(recorded(other), theirs(other))
        assert not runs


def test_a_function_with_a_padding_mode_is_recorded_as_a_pad():
    x, w = torch.randn(1, 2, 6, 7), torch.randn(3, 2, 3, 2)

    def call(x):
        return ours.conv2d(x, w, padding=(2, 1), padding_mode="reflect")

    assert_same(make_fx(call)(torch.zeros_like(x))(x), call(x))


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_gets_the_original_graph(model, tmp_path, dynamo):
    import onnx

    graphs = []
    for one in (converted(model), model):
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(one, (torch.randn(SHAPE),), tmp_path / "m.onnx", dynamo=dynamo)
        graph = onnx.load(tmp_path / "m.onnx").graph
        graphs.append((len(graph.input), [node.op_type for node in graph.node]))
    assert graphs[0] == graphs[1] and "ConvTranspose" in graphs[0][1]


@each_layer
def test_each_layer_compiles_whole(make, shape):
    torch.compiler.reset()
    layer, x = make(), torch.randn(shape)
    compiled = torch.compile(nn.Sequential(converted(layer)), backend="aot_eager", fullgraph=True)
    with clconv.profile() as runs:
        assert_same(results(compiled, x), results(layer, x))
    assert len(runs) >= 2


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last_3d])
def test_the_compiler_serves_any_size_with_one_graph(model, memory_format):
    torch.compiler.reset()
    model = model.to(memory_format=memory_format)
    compiled = torch.compile(converted(model), fullgraph=True, dynamic=True)
    for stance, size in (("default", (9, 12, 15)), ("fail_on_recompile", (10, 13, 18))):
        x = torch.randn(5, 2, *size).contiguous(memory_format=memory_format)
        with torch.compiler.set_stance(stance), clconv.profile() as runs:
            assert_same(results(compiled, x), results(model, x))
        assert len(runs) == 12


def test_functions_compile_whole():
    x = torch.randn(SHAPE)
    compiled = torch.compile(Calling(ours), backend="aot_eager", fullgraph=True)
    with clconv.profile() as runs:
        assert_same(compiled(x), Calling(functional)(x))
    assert len(runs) == 2


@each_layer
def test_gradients_for_each_sample_and_each_model(make, shape):
    layer, xs = make(), torch.randn(3, *shape)
    single = dict(layer.named_parameters())
    several = {name: torch.randn(3, *value.shape) for name, value in single.items()}

    def gradients(layer):
        def loss(parameters, x):
            return torch.func.functional_call(layer, parameters, x).sin().sum()

        grad = torch.func.grad(loss, (0, 1))
        by_sample = torch.func.vmap(grad, (None, 1))(single, xs.movedim(0, 1))
        by_model = torch.func.vmap(grad, (0, None))(several, xs[0]) if several else ()
        return grad(single, xs[0]), by_sample, by_model, torch.func.jacrev(layer)(xs[0])

    assert_same(gradients(converted(layer)), gradients(layer))


def test_gradients_flow_out_of_vmap(model):
    xs = torch.randn(3, *SHAPE, requires_grad=True)
    got, want = (
        torch.autograd.grad(torch.func.vmap(one)(xs).sin().sum(), [xs, *one.parameters()])
        for one in (converted(model), model)
    )
    assert_same(got, want)


def test_a_subclass_survives(model):
    from monai.data import MetaTensor

    x = MetaTensor(torch.randn(SHAPE), affine=torch.diag(torch.tensor([2.0, 3, 4, 1])))
    with clconv.profile() as runs:
        got, want = results(converted(model), x), results(model, x)
    assert type(got[0]) is MetaTensor and torch.equal(got[0].affine, x.affine) and len(runs) == 12
    assert_same([one.as_subclass(torch.Tensor) for one in got], [torch.Tensor(one) for one in want])


def test_a_subclass_survives_the_compiler(model):
    from monai.data import MetaTensor

    torch.compiler.reset()
    x = MetaTensor(torch.randn(SHAPE), affine=torch.diag(torch.tensor([2.0, 3, 4, 1])))
    with warnings.catch_warnings(), clconv.profile() as runs:
        warnings.filterwarnings("ignore", "Dynamo detected a call")
        got = results(torch.compile(converted(model)), x)
    assert type(got[0]) is MetaTensor and len(runs) == 12
    assert_same(
        *([one.as_subclass(torch.Tensor) for one in all] for all in (got, results(model, x)))
    )


def test_fx_follows_an_attribute():
    class Transposing(nn.Sequential):
        def forward(self, x):
            return self[0](x.mT)

    model, x = Transposing(nn.MaxPool2d((2, 3))), torch.randn(1, 2, 6, 8)
    assert_same(torch.fx.symbolic_trace(converted(model))(x), model(x))


def test_revert_reaches_a_layer_that_was_parametrized_after(model):
    x, model = torch.randn(SHAPE), converted(model)
    nn.utils.parametrizations.weight_norm(model[0])
    other, want = copy.deepcopy(model), model(x)
    with clconv.profile() as runs:
        assert_same(ours.revert(model)(x), want)
    assert not runs and "clconv" not in str(model) and str(other).count("clconv") == 4
    assert type(nn.utils.parametrize.remove_parametrizations(model[0], "weight")) is nn.Conv3d


def test_a_masked_volume_gives_pytorchs_bias_gradients():
    torch.manual_seed(0)
    layers = [nn.Conv3d(16, 16, 3, padding=1) for _ in range(2)]
    model = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU())
    for layer in layers:
        nn.init.zeros_(layer.bias)
    x = functional.pad(torch.randn(1, 16, 5, 6, 7), (5, 4) * 3)
    got, want = (
        results(ours.convert(copy.deepcopy(model), algorithm="winograd"), x),
        results(model, x),
    )
    for bias in (3, 5):
        assert (got[bias] - want[bias]).norm() <= 1e-3 * want[bias].norm()


@pytest.mark.parametrize("algorithm", ["winograd", "fft"])
def test_a_layer_that_the_algorithm_cannot_serve_is_summed_directly(algorithm):
    layer = torch.nn.Sequential(torch.nn.ConvTranspose3d(2, 3, 2, stride=2))
    with clconv.profile() as runs:
        ours.convert(layer, algorithm=algorithm)(torch.randn(1, 2, 3, 4, 5))
    assert [run.algorithm for run in runs] == ["direct"]


def test_print_algorithm_and_revert(model):
    before, x = str(model), torch.randn(SHAPE)
    for algorithm in ("im2col", "winograd"):
        assert str(ours.convert(model, algorithm=algorithm)).count("clconv.") == 4
        assert str(model).count(f"[{algorithm}]") == 2
        with clconv.profile() as runs:
            model(x)
        assert [run.algorithm for run in runs[::2]] == [algorithm] * 2
    assert ours.revert(model) is model and str(model) == before
    assert type(model[0]) is nn.Conv3d and "clconv" not in str(vars(model[0]))
    for function in (lambda **options: ours.convert(model, **options), ours.accelerated):
        with pytest.raises(ValueError, match="algorithm must be one of"):
            function(algorithm="fast")


def test_convert_warns_when_it_converts_nothing(model):
    for one, words in (
        (torch.jit.script(model), "TorchScript.*accelerated"),
        (nn.Linear(1, 1), "no plain layer"),
        (copy.deepcopy(model).to(torch.float8_e5m2), "float8"),
    ):
        with pytest.warns(UserWarning, match=words):
            ours.convert(one)


@each_layer
def test_accelerated_serves_each_layer_and_its_gradients(make, shape):
    layer, x = make().double(), torch.randn(shape, dtype=torch.float64)
    want = results(layer, x)
    with ours.accelerated(), clconv.profile() as runs:
        assert_same(results(layer, x), want)
        assert torch.autograd.gradgradcheck(layer, x.clone().requires_grad_(), fast_mode=True)
        before = len(runs)
        with torch.inference_mode():
            assert_same(layer(x), want[0])
    assert 2 <= before == len(runs) - 1


CALLERS = {
    "script": lambda model, x: torch.jit.script(model),
    "compile": lambda model, x: torch.compile(model, backend="aot_eager"),
    **RECORDERS,
}


@pytest.mark.parametrize("wrap", CALLERS.values(), ids=CALLERS)
def test_accelerated_serves_a_model_however_it_is_called(model, wrap):
    x, other = torch.randn(2, *SHAPE)
    want = results(model, other)[:2]
    with ours.accelerated("direct"):
        wrapped = wrap(model, x)
        with clconv.profile() as runs:
            assert_same(results(wrapped, other)[:2], want)
    assert len(runs) == 12


def test_accelerated_leaves_the_rest_to_pytorch_and_ends(model):
    x, w = torch.randn(1, 2, 6, 9), torch.randn(2, 2, 3, 3)
    with ours.accelerated(), clconv.profile() as runs:
        with ours.accelerated():
            assert functional.conv2d(x.long(), w.long()).dtype == torch.int64
        assert functional.conv2d(x[:0], w).shape == (0, 2, 4, 7)
        functional.adaptive_avg_pool2d(x, 4)
        with pytest.raises(RuntimeError, match="channels"):
            functional.conv2d(x[:, :1], w)
        with pytest.raises(RuntimeError, match="half"):
            functional.avg_pool2d(x, 2, padding=2)
        assert not runs
        got = [results(pool((2, 3)), x) for pool in (nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)]
        assert len(runs) == 4
    with clconv.profile() as runs:
        want = [results(pool((2, 3)), x) for pool in (nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)]
        model(torch.randn(SHAPE))
    assert_same(got, want)
    assert not runs


def test_accelerated_pools_a_transposed_signal_into_pytorchs_strides():
    x = torch.randn(2, 10, 3).mT
    want = functional.max_pool1d(x, 2)
    with ours.accelerated():
        torch.testing.assert_close(functional.max_pool1d(x, 2), want, check_stride=True)


def test_accelerated_serves_other_threads():
    counts = []

    def work():
        with clconv.profile() as runs:
            functional.conv1d(torch.ones(1, 1, 4), torch.ones(1, 1, 2))
        counts.append(len(runs))

    with ours.accelerated():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert counts == [1]
