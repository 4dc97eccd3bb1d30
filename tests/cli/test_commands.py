"""clconv check, bench and tune."""

import json

import numpy as np
import pytest

import clconv
from clconv.cli.main import main
from clconv.families.registry import families

LAYER = {"name": "small", "channels": 18, "filters": 20, "size": [20, 21], "window": 3, "batch": 2}


@pytest.fixture
def layers(tmp_path):
    path = tmp_path / "layers.json"
    path.write_text(json.dumps([LAYER]))
    return ["--file", str(path), "--layouts", "channels_first"]


@pytest.fixture
def wrong_conv(monkeypatch):
    conv = clconv.conv
    monkeypatch.setattr(clconv, "conv", lambda *args, **options: 1.001 * conv(*args, **options))


def test_check_has_a_row_for_every_operation(rng):
    cases = [case for one in families().values() if one.cases for case in one.cases(rng)]
    checked = {case.function for case in cases if not (case.method_reference or case.own_reference)}
    assert checked == set(clconv.reference.__all__)


def test_check_passes(capsys):
    assert main(["check", "--only", "2-D strided"]) == 0
    assert "5 passed, 0 failed" in capsys.readouterr().out


def test_check_fails_on_a_wrong_result(wrong_conv, capsys):
    assert main(["check", "--only", "conv 2-D strided"]) == 1
    assert "FAILED" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("like", [[], ["--like", "h100"]])
def test_whole_check(like):
    assert main(["check", *like]) == 0


def test_bench_json(layers, capsys):
    assert main(["bench", *layers, "--suites", "conv", "--seconds", "0", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["conv"]
    assert [row["pass"] for row in rows] == ["forward", "grad_input", "grad_weight"]
    assert all(row["right"] and 0 < row["error"] < 2e-5 for row in rows)
    np.testing.assert_allclose([row["gflops"] * row["seconds"] for row in rows], 4.43232e-3)


def test_bench_fails_on_a_wrong_result(layers, wrong_conv, capsys):
    assert main(["bench", *layers, "--layers", "small", "--seconds", "0"]) == 1
    assert capsys.readouterr().out.count("WRONG") == 1


def test_tune(layers, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CLCONV_TUNING", str(tmp_path / "tuning.json"))
    monkeypatch.delenv("CLCONV_LIKE", raising=False)
    assert main(["tune", *layers, "--passes", "forward"]) == 0
    assert "1 of 1 problems tuned" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "tuning.json").read_text())["sections"][0]["winners"]) == 1


def test_bad_layers_are_named(tmp_path, capsys):
    assert main(["bench", "--layers", "vgg"]) == 1
    assert "no layer is named like 'vgg'; there are c3d-conv1" in capsys.readouterr().err
    (tmp_path / "bad.json").write_text(json.dumps([{**LAYER, "stride": 0}]))
    assert main(["tune", "--file", str(tmp_path / "bad.json")]) == 1
    assert "stride must be at least 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags", ["gemm --filters 70", "max_pool --window 3", "avg_pool_grad --window 2 --stride 2"]
)
def test_dump_serves_products_and_pools(tmp_path, flags):
    command = f"dump --like h100 --channels 9 --size 40 50 --pass {flags}".split()
    assert main([*command, "-o", str(tmp_path)]) == 0
    files = list(tmp_path.glob(f"{flags.split()[0]}-*.cl"))
    assert files
    assert all("// Launch: global size" in file.read_text() for file in files)


def test_tune_serves_products_and_pools(tmp_path, monkeypatch, capsys):
    layer = {"name": "one", "channels": 3, "filters": 8, "size": [9, 40], "window": 2, "stride": 2}
    (tmp_path / "layers.json").write_text(json.dumps([layer]))
    monkeypatch.setenv("CLCONV_TUNING", str(tmp_path / "tuning.json"))
    command = ["tune", "--layouts", "channels_first", "--passes", "gemm", "max_pool"]
    assert main([*command, "--file", str(tmp_path / "layers.json")]) == 0
    assert "2 of 2 problems tuned" in capsys.readouterr().out
