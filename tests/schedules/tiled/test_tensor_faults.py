"""Faults in the tensor cores' kernel are found: by its tests, by Oclgrind and by the self-test."""

import numpy as np
import pytest
from candidates import make_job
from helpers import quick, small_integers
from tensor_checks import (
    check_conv,
    conv_plan,
    conv_results,
    planning,
    plant,
    trusting,
    without_barriers,
)

import clconv
from clconv import reference
from clconv.cli.main import main
from clconv.driver.quirks.oclgrind import is_simulator

slow = pytest.mark.slow
MAIN_LOOP, ATOM = (
    f"schedules/tiled/{name}.mako" for name in ("tensor_product", "atoms/tensor_cores")
)
FAULTS = {
    "wrong wait count": (MAIN_LOOP, "WAIT(STAGES - 2)", "WAIT(STAGES - 1)"),
    "swapped registers": ("warp.h", "terms((a)[1]), terms((a)[2])", "terms((a)[2]), terms((a)[1])"),
    "swapped matrices": (ATOM, '"r / 2", "r % 2"', '"r % 2", "r / 2"'),
    "no transposition": ("warp.h", "(row), true,", "(row), false,"),
    "padding that is read": (
        "warp.h",
        "from[oldest] : (uint4)(0)",
        "from[oldest] : (uint4)(1 << 14)",
    ),
    "unknown instruction": ("warp.h", "#define GA_RING 32", "#error no such instruction"),
}
LAST = {"layout": "channels_last"}


@pytest.mark.parametrize(
    "fault", quick(["wrong wait count", "swapped registers"], "wrong wait count")
)
def test_a_planted_fault_gives_a_wrong_result(monkeypatch, tmp_path, fault):
    plant(monkeypatch, tmp_path, *FAULTS[fault])
    job = make_job("forward", 1, 24, 8, [9], [3], dtype="float16", **LAST)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        check_conv(trusting(monkeypatch), job)


@pytest.mark.parametrize("fault", quick(FAULTS, "swapped registers"))
def test_the_self_test_warns_once_and_multiply_adds_serve(monkeypatch, tmp_path, rng, fault):
    plant(monkeypatch, tmp_path, *FAULTS[fault])
    ctx = clconv.init(like="h100")
    a, b = small_integers(rng, (2, 512, 512), "float16")
    said = "no such instruction" if fault == "unknown instruction" else "results are wrong"
    with pytest.warns(RuntimeWarning) as caught, clconv.profile() as runs:
        for rows in (512, 504):
            got = clconv.gemm(a[:rows], b, context=ctx)
            np.testing.assert_array_equal(got, reference.gemm(a[:rows], b))
    (warning,) = (str(one.message) for one in caught)
    assert "self-test in float16, so multiply-adds serve" in warning and said in warning
    assert [run.plan.split()[0] for run in runs] == ["gemm/tiled"] * 2
    assert ctx.device.tensor_formats == ("bfloat16", "tf32")


@slow
def test_the_self_test_sees_tf32_that_is_cut_short(monkeypatch, tmp_path, capsys):
    plant(monkeypatch, tmp_path, "warp.h", "bits + 0x1000u", "bits")
    with pytest.warns(RuntimeWarning, match="self-test in tf32"):
        assert main(["check", "--like", "h100", "--only", "128x64 tf32"]) == 1
    assert "results are wrong" in capsys.readouterr().out


@slow
def test_each_tile_has_its_own_self_test(monkeypatch, tmp_path):
    """The fault is only in the tiles with two stages."""
    plant(monkeypatch, tmp_path, MAIN_LOOP, "WAIT(STAGES - 2)", "WAIT(1)")
    ctx, job = clconv.init(like="h100"), make_job("forward", 1, 24, 8, [9], [3], dtype="float16")
    check_conv(ctx, job, "64x64")
    with (
        pytest.warns(RuntimeWarning, match="self-test"),
        pytest.raises(clconv.UnsupportedException),
    ):
        check_conv(ctx, job, "128x128")


def test_the_commands_say_which_atom_is_in_use(monkeypatch, tmp_path, capsys):
    check = ["check", "--like", "h100", "--only", "gemm bfloat16"]
    assert main(check) == 0
    said = capsys.readouterr().out
    assert "products by tensor cores in float16, bfloat16, tf32 if asked" in said
    assert ", on tensor cores" in said

    plant(monkeypatch, tmp_path, *FAULTS["unknown instruction"])
    monkeypatch.setenv("CLCONV_LIKE", "h100")
    for command in (check, ["devices"]):
        with pytest.warns(RuntimeWarning, match="no such instruction"):
            assert main(command) == 0
        said = capsys.readouterr().out
        assert "products by multiply-adds (tensor cores FAILED their self-test in float16" in said
        assert ", on tensor cores" not in said


@pytest.mark.oclgrind
def test_a_tiny_repacked_layer(monkeypatch):
    job = make_job("forward", 1, 3, 6, [9], [2], padding=1, padding_mode="reflect", dtype="float16")
    check_conv(trusting(monkeypatch), job)


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("kind", "tile", "dtype", "layout"),
    [
        ("forward", "64x64", "float16", "channels_last"),
        ("forward", "128x128", "bfloat16", "channels_last"),
        ("grad_input", "256x32", "float16", "channels_first"),
        ("grad_weight", "128x64", "float16", "channels_last"),
        ("grad_weight", "256x64", "float32", "channels_first"),
    ],
)
def test_each_tile_without_the_twins_barriers(monkeypatch, native, kind, tile, dtype, layout):
    """The stand-ins' sums mean nothing, but a copy that had not landed would make them NaN."""
    if not is_simulator(native.queue.device):
        pytest.skip("only Oclgrind sees races")
    ctx = without_barriers(monkeypatch)
    job = make_job(kind, 1, 40, 40, [100], [3], padding=1, layout=layout, dtype=dtype)
    got, _ = conv_results(ctx, job, conv_plan(job, planning(ctx), tile))
    assert np.isfinite(got).all() and got.any()
