"""Models that hold bfloat16 tensors or casts."""

import copy

import numpy as np
import pytest
import torch
from graph.onnx.onnx_models import model_of, node
from helpers import assert_close
from monai.networks import nets
from onnx import TensorProto
from torch import nn

import clconv
from clconv.core.elements import BFLOAT16


def test_each_cast_rounds(ctx):
    """Neither type of 16 bits holds the other, so a formula may skip no cast between them."""
    steps = [
        node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        node("Cast", ["half"], ["short"], to=TensorProto.BFLOAT16),
        node("Cast", ["c"], ["folded"], to=TensorProto.BFLOAT16),
        node("Sub", ["short", "folded"], ["y"]),
        node("Cast", ["y"], ["whole"], to=TensorProto.INT32),
        node("Cast", ["whole"], ["z"], to=TensorProto.BFLOAT16),
    ]
    x = np.float32([1001.2, 1003, 70000])
    model = model_of(steps, {"x": x}, {"c": np.float32(1000.4)}, outputs=("y", "z"))
    y, z = clconv.Network(model, context=ctx)(x)
    assert y.dtype == z.dtype == BFLOAT16
    assert (y.astype(float).tolist(), z[:2].astype(float).tolist()) == ([0, 4, np.inf], [0, 4])


def layers():
    return nn.Sequential(
        nn.Conv2d(2, 8, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(8), nn.GELU(),
        nn.MaxPool2d(2), nn.GroupNorm(2, 8), nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.ConstantPad2d(1, 0.5), nn.Hardtanh(), nn.AvgPool2d(2), nn.Flatten(2), nn.LayerNorm(63),
        nn.Linear(63, 5), nn.Softmax(1),
    )  # fmt: skip


def u_net():
    return nets.UNet(2, 2, 3, (8, 16), (2,), num_res_units=1)


@pytest.mark.parametrize("make", [layers, u_net])
def test_a_bfloat16_module(ctx, make):
    torch.manual_seed(0)
    module, x = make().eval().bfloat16(), torch.randn(2, 2, 12, 16).bfloat16()
    with torch.no_grad():
        want = copy.deepcopy(module).float()(x.float()).numpy()
    cells = x.float().numpy().astype(BFLOAT16)

    got = clconv.Network.from_torch(module, x, context=ctx)(x)
    assert got.dtype == BFLOAT16
    np.testing.assert_allclose(got.astype(float), want, rtol=0, atol=0.03 * abs(want).max())
    widened = clconv.Network.from_torch(module, cells, dtype="float32", context=ctx)(cells)
    assert widened.dtype == "float32"
    # The exporter has rounded what it folded.
    assert_close(widened, want, BFLOAT16)


def test_a_module_that_autocasts(native):
    class Mixed(nn.Conv2d):
        def forward(self, x):
            with torch.autocast("cpu"):
                return super().forward(x)

    module, x = Mixed(2, 4, 3), torch.randn(1, 2, 9, 9)
    got = clconv.Network.from_torch(module, x, context=native)(x.numpy())
    assert got.dtype == BFLOAT16
    assert_close(got, module(x).detach().float().numpy())
