"""Types of 16 bits, and `torch.autocast`, against PyTorch's own layers."""

import copy

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from test_torch_layers import converted, each_layer, results, seeded  # noqa: E402, F401
from torch import nn  # noqa: E402

import clconv  # noqa: E402
import clconv.torch as ours  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
each_half = pytest.mark.parametrize("half", [torch.bfloat16, torch.float16], ids=str)


def assert_alike(got, want, half, roundings=4):
    """The same types, and values within a few roundings of the largest."""
    assert [one.dtype for one in got] == [one.dtype for one in want]
    for one, other in zip(got, want):
        atol = roundings * torch.finfo(half).eps * other.abs().max().item()
        torch.testing.assert_close(one, other, rtol=0, atol=atol)


def under_autocast(model, half):
    """As PyTorch advises, the backward pass is left outside."""
    wrapped = torch.autocast("cpu", half)(model)
    wrapped.parameters = model.parameters
    return wrapped


@each_layer
def test_bfloat16_layers_and_their_gradients(make, shape):
    layer, x = make().bfloat16(), torch.randn(shape).bfloat16()
    # PyTorch has no 3-D mean of this type.
    want = [one.bfloat16() for one in results(copy.deepcopy(layer).float(), x.float())]
    with clconv.profile() as runs:
        assert_alike(results(converted(layer), x), want, torch.bfloat16)
    with ours.accelerated(), clconv.profile() as more:
        assert_alike(results(layer, x), want, torch.bfloat16)
    assert min(len(runs), len(more)) >= 2


@each_half
@each_layer
def test_autocast_gives_pytorchs_types(make, shape, half):
    layer = make()
    for given in (torch.float32, torch.bfloat16, torch.float16):
        x = torch.randn(shape).to(given)
        coarsest = torch.bfloat16 if torch.bfloat16 in (half, given) else half
        want = results(under_autocast(layer, half), x)
        with clconv.profile() as runs:
            assert_alike(results(under_autocast(converted(layer), half), x), want, coarsest)
        with ours.accelerated(), clconv.profile() as more:
            assert_alike(results(under_autocast(layer, half), x), want, coarsest)
        assert min(len(runs), len(more)) >= 2


def test_what_autocast_leaves_alone():
    x = torch.randn(1, 2, 4, 4, 4)
    with torch.autocast("cpu"):
        maxima, indices = ours.max_pool3d(x.bfloat16(), 2, return_indices=True)
        want = nn.functional.max_pool3d(x.bfloat16(), 2, return_indices=True)
        torch.testing.assert_close((maxima, indices), want, rtol=0, atol=0)
        assert ours.max_pool3d(x.int(), 2).dtype == torch.int32
        assert ours.conv3d(x.double(), x.double()).dtype == torch.float64
        with torch.autocast("cpu", enabled=False):
            assert ours.conv3d(x, x).dtype == torch.float32
        with pytest.raises(TypeError, match="weight must have the input's dtype"):
            ours.conv3d(x.double(), x)


@pytest.fixture
def model():
    return nn.Sequential(
        nn.Conv3d(2, 4, 3, padding=1),
        nn.Hardtanh(-9, 9, inplace=True),
        nn.AvgPool3d(2),
        nn.ConvTranspose3d(4, 3, 2, 2),
    )


@each_half
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_autocast_under_the_compiler(model, half, backend):
    x = torch.randn(2, 2, 4, 6, 8).to(memory_format=torch.channels_last_3d)
    torch.compiler.reset()
    compiled = torch.compile(converted(model), backend=backend, fullgraph=True)
    with clconv.profile() as runs:
        got = results(under_autocast(compiled, half), x)
    assert_alike(got, results(under_autocast(model, half), x), half)
    assert len(runs) == 10
    # A graph holds its casts, so it must not serve a call outside.
    assert compiled(x).dtype == torch.float32


def test_autocast_within_a_compiled_function_and_around_the_backward_pass(model):
    x, mine = torch.randn(2, 2, 4, 6, 8), converted(model)

    def forward(x):
        with torch.autocast("cpu"):
            return mine(x)

    with torch.autocast("cpu"):
        want = results(model, x)
        assert_alike(results(mine, x), want, torch.bfloat16)
        assert_alike([torch.func.vmap(mine)(x[None])[0]], want[:1], torch.bfloat16)
    got = torch.compile(forward, backend="aot_eager", fullgraph=True)(x)
    assert_alike([got], want[:1], torch.bfloat16)


@each_half
def test_monais_unet_trains_under_autocast(half):
    monai = pytest.importorskip("monai")
    model = monai.networks.nets.UNet(3, 1, 2, (4, 8, 16), (2, 2), num_res_units=1)
    x = monai.data.MetaTensor(torch.randn(1, 1, 8, 8, 8))
    labels, mine = (x[:, 0] > 0).long(), converted(model)
    with torch.autocast("cpu", half):
        got, want = mine(x), model(x)
    assert type(got) is type(want)
    assert_alike([got.as_tensor()], [want.as_tensor()], half, roundings=8)

    optimizer, losses = torch.optim.Adam(mine.parameters(), 0.02), []
    for _ in range(30):
        optimizer.zero_grad()
        with torch.autocast("cpu", half):
            loss = nn.functional.cross_entropy(mine(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2


def test_a_bfloat16_tensor_is_an_array_like_any_other(native):
    x = torch.arange(12.0).reshape(1, 1, 3, 4).bfloat16().transpose(2, 3)
    for got in (clconv.max_pool(x, 1), native.array(x).get(), clconv.conv(x, x[..., 1:2, :1])):
        assert got.dtype.name == "bfloat16"
        np.testing.assert_array_equal(got.astype("f4"), x.float())
    np.testing.assert_array_equal((native.array(x) + x).get().astype("f4"), 2 * x.float())
