"""The measured limit of a convolution row, its peer OpenVINO, and the second list of layers."""

import json
import sys
import time
from dataclasses import replace

import pytest

from clconv.bench import conv
from clconv.bench.layers import HARD, load_layers
from clconv.bench.limits import Limits
from clconv.bench.openvino_peer import load_openvino
from clconv.bench.timing import alternate
from clconv.cli.main import main
from clconv.core.elements import FLOAT32
from clconv.core.layout import LAYOUTS

LAYER = {"name": "a", "channels": 4, "filters": 6, "size": [7, 8], "window": [3, 2], "groups": 2}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "layers.json").write_text(json.dumps([{**LAYER, "padding": "same", "batch": 3}]))
    return tmp_path / "layers.json"


@pytest.fixture
def openvino():
    return load_openvino() or pytest.skip("needs OpenVINO")


@pytest.mark.oclgrind
def test_both_rates_are_measured(native):
    limits = Limits(native, launch_seconds=0)
    assert limits.peak(FLOAT32) > 0
    assert limits.rate(5000, 300) > 0


def test_the_slower_of_arithmetic_and_memory_binds(native, monkeypatch):
    monkeypatch.setattr(Limits, "peak", lambda *_: 1e11)
    monkeypatch.setattr(Limits, "rate", lambda *_: 1e10)
    deep, cell = (layer.job() for layer in load_layers(HARD, ["deep-256", "one-cell"]))
    assert Limits(native).of(deep)[:2] == (deep.problem.flops / 1e11, "arithmetic")
    assert Limits(native).of(cell)[:2] == (4 * 1026 * 1024 / 1e10, "memory")


def test_without_openvino_its_columns_are_absent(path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "openvino", None)
    flags = ["--file", str(path), "--passes", "forward", "--seconds", "0", "--json"]
    assert main(["bench", *flags]) == 0
    document, text = capsys.readouterr()
    assert "OpenVINO" not in text and "share of the measured limit" in text
    for row in json.loads(document)["conv"]:
        assert row["share"] == row["limit_seconds"] / row["seconds"] > 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_openvino_takes_each_layout(native, openvino, path, layout):
    (layer,), limits = load_layers(path), Limits(native, launch_seconds=0)
    for own in (layer, replace(layer, groups=1, stride=(2, 1), dilation=(1, 2))):
        row = conv.conv_row(own, own.job(layout=layout), native, None, 0, openvino, limits)
        assert row["right"] and row["openvino_ratio"] > 0
        assert row["openvino_ratio"] == row["openvino_seconds"] / row["seconds_beside_openvino"]


def test_openvinos_result_is_verified(native, path, monkeypatch):
    (layer,), limits = load_layers(path), Limits(native, launch_seconds=0)
    monkeypatch.setattr(conv, "forward_call", lambda *_: lambda: 1.0)
    assert not conv.conv_row(layer, layer.job(), native, None, 0, object(), limits)["right"]


def test_spinning_threads_are_waited_out_and_charged_to_nobody():
    starts = []
    calls = dict.fromkeys("ab", lambda: starts.append(time.perf_counter()))
    times = alternate(calls, 0, spins={"a": 0.02})
    assert starts[1] - starts[0] >= 0.02 > max(times.values())


def test_the_hard_layers_are_found_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["bench", "--file", "hard_layers.json", "--layers", "vgg"]) == 1
    assert "there are nnunet-down1" in capsys.readouterr().err
