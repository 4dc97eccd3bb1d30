"""clconv.torch against PyTorch's own layers."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
from helpers import DATA

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.autograd import gradcheck, gradgradcheck  # noqa: E402

import clconv  # noqa: E402
import clconv.torch as ours  # noqa: E402
from clconv.driver.memory import Memory  # noqa: E402
from clconv.ops import conv as conv_ops  # noqa: E402

LAYERS = {
    "conv1d": (partial(nn.Conv1d, 2, 4, 3, 2, 2, 2, 2), (2, 2, 7)),
    "conv1d-same": (partial(nn.Conv1d, 2, 3, 4, padding="same", padding_mode="reflect"), (2, 6)),
    "conv2d": (partial(nn.Conv2d, 2, 3, (2, 3), (2, 1), 1, padding_mode="circular"), (1, 2, 4, 3)),
    "conv3d": (partial(nn.Conv3d, 2, 2, 2, padding=(0, 1, 0), bias=False), (1, 2, 3, 2, 3)),
    "transpose1d": (partial(nn.ConvTranspose1d, 2, 4, 3, 2, 1, 1, 2), (2, 2, 4)),
    "transpose2d": (partial(nn.ConvTranspose2d, 2, 3, 2, (1, 2), 0, 2, dilation=3), (1, 2, 2, 2)),
    "transpose3d": (partial(nn.ConvTranspose3d, 2, 2, 2, 2), (2, 1, 2, 2)),
    "max1d": (partial(nn.MaxPool1d, 3, 2, 1, 2), (2, 2, 9)),
    "max2d": (partial(nn.MaxPool2d, 3, 2, ceil_mode=True), (1, 2, 6, 4)),
    "max3d": (partial(nn.MaxPool3d, 2), (1, 2, 2, 4, 3)),
    "avg1d": (partial(nn.AvgPool1d, 3, 2, 1, count_include_pad=False), (2, 8)),
    "avg2d": (partial(nn.AvgPool2d, (2, 3), 2, 1, True), (1, 2, 5, 4)),
    "avg3d": (partial(nn.AvgPool3d, 2, divisor_override=3), (1, 2, 2, 4, 3)),
}
FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}
each_layer = pytest.mark.parametrize(("make", "shape"), LAYERS.values(), ids=LAYERS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def converted(model):
    return ours.convert(copy.deepcopy(model))


def results(model, x):
    """The output and every gradient."""
    x = x.detach().requires_grad_()
    y = model(x)
    dy = torch.linspace(-1, 2, y.numel(), dtype=y.dtype).sin().reshape(y.shape)
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], dy)]


def assert_same(model, x, tolerance=1e-4):
    for got, want in zip(results(converted(model), x), results(model, x), strict=True):
        torch.testing.assert_close(got, want, rtol=0, atol=tolerance * want.abs().max().item())


@each_layer
def test_results_and_gradients(make, shape):
    layer, x = make().double(), torch.randn(shape, dtype=torch.float64)
    assert type(converted(layer)) is getattr(ours, type(layer).__name__)
    assert_same(layer, x, 1e-12)
    if x.ndim == int(type(layer).__name__[-2]) + 2 > 3:
        x = x.contiguous(memory_format=FORMATS[x.ndim])
        assert_same(layer.to(memory_format=FORMATS[x.ndim]), x, 1e-12)
        assert converted(layer)(x).is_contiguous(memory_format=FORMATS[x.ndim])


@each_layer
def test_first_and_second_derivatives(make, shape):
    layer = ours.convert(make().double())
    parameters = dict(layer.named_parameters())

    def function(x, *values):
        return torch.func.functional_call(layer, dict(zip(parameters, values)), x)

    inputs = (torch.randn(shape, dtype=torch.float64, requires_grad=True), *parameters.values())
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.SiLU(inplace=True))
        self.bottom = nn.Sequential(
            nn.AvgPool3d(2), nn.Conv3d(4, 8, 3, padding=1), nn.ConvTranspose3d(8, 4, 2, 2)
        )
        self.up = nn.Conv3d(8, 2, 1)

    def forward(self, x):
        skip = self.down(x)
        return self.up(torch.cat([skip, self.bottom(skip)], 1))


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last_3d])
def test_a_unet(memory_format):
    model, x = UNet().to(memory_format=memory_format), torch.randn(1, 1, 4, 6, 4)
    assert_same(model, x)
    assert converted(model)(x).is_contiguous(memory_format=memory_format)


def test_convert_keeps_everything_else():
    model, calls = UNet(), []
    model.up.register_forward_hook(lambda layer, *_: calls.append(layer))
    parameters, keys = list(model.parameters()), list(model.state_dict())
    assert ours.convert(model) is model
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert list(model.state_dict()) == keys
    assert isinstance(model.up, nn.Conv3d)
    model(torch.ones(1, 1, 2, 2, 2))
    assert calls == [model.up]
    for clone in (pickle.loads(pickle.dumps(model.bottom)), copy.deepcopy(model.bottom)):
        assert [type(layer) for layer in clone] == [
            ours.AvgPool3d,
            ours.Conv3d,
            ours.ConvTranspose3d,
        ]


@pytest.mark.filterwarnings("ignore:convert changed nothing")
def test_layers_that_cannot_be_served_stay():
    class Custom(nn.Conv2d):
        pass

    model = nn.Sequential(
        Custom(1, 1, 1),
        nn.LazyConv2d(1, 1),
        nn.Conv2d(1, 1, 1, dtype=torch.complex64),
        nn.Conv2d(1, 1, 1, device="meta"),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(1, 1, 1)),
        nn.AdaptiveAvgPool2d(1),
    )
    before = [type(layer) for layer in model]
    assert [type(layer) for layer in ours.convert(model)] == before


@pytest.mark.filterwarnings("ignore:convert changed nothing")
def test_pools_stay_in_a_model_that_cannot_be_served():
    model = nn.Sequential(nn.Conv2d(1, 1, 1), nn.MaxPool2d(2))
    assert type(converted(model)[1]) is ours.MaxPool2d
    assert type(converted(model.to("meta"))[1]) is nn.MaxPool2d


def test_permuted_images_give_pytorchs_format():
    image = torch.randn(6, 7, 3).permute(2, 0, 1)
    for x in (image, image.unsqueeze(0), torch.randn(2, 6, 7, 3).transpose(1, 3)):
        for layer in (nn.Conv2d(3, 2, 3), nn.MaxPool2d(2)):
            assert converted(layer)(x).stride() == layer(x).stride()


def test_under_torch_compile():
    model = nn.Sequential(nn.Conv2d(2, 2, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2))
    x, compiled = torch.randn(2, 2, 6, 7), torch.compile(converted(model), backend="aot_eager")
    torch.testing.assert_close(results(compiled, x), results(model, x), rtol=0, atol=1e-4)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_kernels_use_the_tensors_own_memory(native, monkeypatch, memory_format):
    if not native.memory.shares_host or native.device.alignment > 1:
        pytest.skip("this device has memory of its own")
    shared, share = set(), Memory.share

    def spy(self, array, writes=False):
        shared.add(array.ctypes.data)
        return share(self, array, writes)

    monkeypatch.setattr(Memory, "share", spy)
    layer = ours.Conv2d(3, 4, 3).to(memory_format=memory_format)
    x = torch.randn(2, 3, 6, 5).contiguous(memory_format=memory_format).requires_grad_()
    y = layer(x)
    dy = torch.randn_like(y)
    tensors = [x, y, dy, *layer.parameters(), *torch.autograd.grad(y, [x, *layer.parameters()], dy)]
    assert shared == {tensor.data_ptr() for tensor in tensors}


def test_only_the_needed_gradients_are_made(monkeypatch):
    monkeypatch.delattr(conv_ops, "conv_grad_input")
    monkeypatch.delattr(conv_ops, "conv_grad_bias")
    layer = ours.Conv1d(1, 1, 2)
    layer.bias.requires_grad_(False)
    layer(torch.ones(1, 1, 4)).sum().backward()
    assert layer.weight.grad.tolist() == [[[3, 3]]]


def test_functions():
    x, w = torch.randn(2, 2, 6, 7), torch.randn(2, 2, 3, 3)
    for name, arguments, options in (
        ("conv2d", (x, w), {"stride": [2], "padding": (1, 0)}),
        ("conv2d", (x[:0], w), {}),
        ("conv_transpose2d", (x[..., ::2], w, w[:, 0, 0, 0]), {"stride": 2, "output_padding": 1}),
        ("max_pool2d", (x, 2), {"stride": [], "return_indices": True}),
        ("avg_pool2d", (x[0], (2, 3)), {}),
    ):
        want = getattr(nn.functional, name)(*arguments, **options)
        got = getattr(ours, name)(*arguments, **options)
        torch.testing.assert_close(got, want, atol=1e-4, rtol=0)
    layer = ours.ConvTranspose2d(2, 1, 3, 2)
    assert layer(x, output_size=(14, 15)).shape == (2, 1, 14, 15)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.ones((1, 1, 3)), TypeError, "conv1d: input must be a torch.Tensor"),
        (torch.ones(1, 1, 3, device="meta"), TypeError, "on the CPU"),
        (torch.ones(1, 1, 3).to(torch.float8_e5m2), TypeError, "float8"),
        (torch.ones(1, 1, 3).double(), TypeError, "weight must have the input's dtype"),
        (torch.ones(3), ValueError, "must have 3 axes"),
        (torch.ones(1, 2, 3), ValueError, "2 channels"),
    ],
)
def test_errors(x, error, message):
    with pytest.raises(error, match=message):
        ours.conv1d(x, torch.ones(1, 1, 2))


def test_a_model_that_the_first_release_converted_and_saved_still_runs():
    saved = torch.load(DATA / "converted-model.pt", weights_only=False)
    with clconv.profile() as runs:
        torch.testing.assert_close(saved["model"](saved["input"]), saved["output"])
    assert len(runs) >= 12
