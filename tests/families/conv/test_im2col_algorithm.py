"""Convolution by columns, with workspaces small enough to cut each axis in turn."""

import numpy as np
import pytest
from candidates import check_candidate, make_job

import clconv
from clconv.core.device import KNOWN_DEVICES
from clconv.families.conv.im2col import solver as im2col

KINDS = ("forward", "grad_input", "grad_weight")
LAYOUTS = ("channels_first", "channels_last", "batch_last")


def check(ctx, kind, *sizes, workspaces=(None,), label="im2col/plain", **options):
    extras = {"accumulate": True} if kind == "grad_weight" else {"bias": True, "relu": True}
    for epilogue in ({}, extras):
        job = make_job(kind, *sizes, algorithm="im2col", **epilogue, **options)
        for workspace in workspaces:
            found = {one.label: one for one in im2col.candidates(job, ctx.device, workspace)}
            check_candidate(ctx, job, found[label])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"padding": 1}, marks=pytest.mark.slow),
        {"stride": (2, 1, 3), "padding": [(4, 0), 1, (0, 5)], "groups": 2, "flip": True},
        {"dilation": (1, 2, 2), "stride": 2, "padding": 3, "padding_mode": "reflect"},
    ],
)
def test_every_cut(ctx, kind, layout, options):
    workspaces = (None, 50_000, 12_000, 2_500, 600)
    check(ctx, kind, 3, 4, 6, (3, 5, 6), (2, 3, 2), workspaces=workspaces, layout=layout, **options)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", ["zeros", "circular"])
def test_large_enough_for_vectors(ctx, kind, layout, dtype, mode):
    check(
        ctx, kind, 5, 21, 9, (30, 35), (3, 3), workspaces=(None, 400_000), label="im2col/gemm",
        layout=layout, dtype=dtype, padding=2, padding_mode=mode, flip=True,
    )  # fmt: skip


@pytest.mark.parametrize("device", ["avx2", "h100"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_workspace_is_bounded(kind, layout, device):
    device = KNOWN_DEVICES[device]
    job = make_job(kind, 1, 32, 32, (64, 128, 128), (3, 3, 3), layout=layout, padding=1)
    scratch = next(im2col.candidates(job, device)).plan().scratch
    assert scratch["columns"].nbytes <= im2col.WORKSPACE[device.schedule]
    assert sum(one.nbytes for one in scratch.values()) <= 3 * im2col.WORKSPACE[device.schedule]


@pytest.mark.slow
def test_float16_is_rounded_once(native):
    x, w = np.full((1, 2, 1), 60000, "float16"), np.ones((1, 2, 1), "float16")
    y = clconv.conv(x, w, [-60000], algorithm="im2col", context=native)
    assert y.item() == 60000


@pytest.mark.oclgrind
def test_the_epilogue_template(native):
    check(native, "forward", 1, 2, 2, (5,), (2,))
