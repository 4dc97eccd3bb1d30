"""PyTorch beside the GPU benchmark: its back end is named, and its failures are its own."""

import pytest
import torch
from first_run import MODES, bench, network

from clconv.bench import layer_calls
from clconv.bench.layers import Layer

#: PyTorch's operator for each back end that a CPU may choose here.
OPERATORS = {
    "Mkldnn": "aten::mkldnn_convolution",
    "Slow2d": "aten::_slow_conv2d_forward",
    "SlowDilated2d": "aten::slow_conv_dilated2d",
}


@pytest.mark.parametrize(("dtype", "dilation"), [("float32", 1), ("float64", 1), ("float64", 2)])
def test_the_back_end_named_is_the_one_that_runs(dtype, dilation):
    layer = Layer("a", 2, 4, 4, (9,), (3,), (1,), (0,), (dilation,), 1)
    problem = layer.job().problem
    tensors = {key: torch.ones(problem.shape(key), dtype=getattr(torch, dtype)) for key in "xwy"}
    with torch.autograd.profiler.profile() as profile:
        layer_calls.torch_call(torch, layer, "forward", tensors)()
    backend = layer_calls.torch_backend(torch, layer, "forward", tensors)
    assert OPERATORS[backend] in {event.name for event in profile.function_events}


def test_each_row_has_its_like_and_names_its_back_end(tmp_path):
    code = """
        from clconv.bench import layer_calls

        def torch_call(torch, layer, kind, tensors):
            with (HERE / "modes").open("a") as file:
                print(tensors["x"].dtype, torch.backends.cudnn.allow_tf32, file=file)
            return real_call(torch, layer, kind, tensors)

        real_call, layer_calls.torch_call = layer_calls.torch_call, torch_call
    """
    done, rows = bench(tmp_path, code, peer="cpu", modes=MODES)
    assert (done.returncode, len(rows)) == (0, 24)
    likes = {mode: f"torch.{mode} False" for mode in MODES} | {"tf32": "torch.float32 True"}
    assert (tmp_path / "modes").read_text().splitlines() == [likes[row["mode"]] for row in rows]
    for row in rows:
        assert row["peer_backend"] in torch._C._ConvBackend.__members__
        assert f"{row['mode']}, all layers: geometric mean" in done.stdout
        assert f", {row['peer_backend']} " in done.stdout


def test_the_network_agrees_with_pytorch_and_a_wrong_mode_is_found(tmp_path):
    code = """
        call = clconv.Network.__call__
        clconv.Network.__call__ = lambda net, x: call(net, -x if x.dtype == "float16" else x)
    """
    done, rows = network(tmp_path, code)
    assert [row["mode"] for row in rows] == list(MODES)
    assert [row["mode"] for row in rows if "failure" in row] == ["float16"]
    assert all(row["peer_seconds"] > 0 for row in rows)
    assert 0 < rows[0]["error"] < 1e-5 < rows[-1]["peer_error"]
    assert done.returncode == 1


@pytest.mark.parametrize("fault", ["raise RuntimeError('out of memory')", "os._exit(3)"])
def test_a_peers_failure_hides_no_verdict(tmp_path, fault):
    code = f"""
        from clconv.bench import layer_calls

        def torch_call(torch, layer, kind, tensors):
            if kind == "forward" or first_time("fault"):
                {fault}
            return real_call(torch, layer, kind, tensors)

        real_call, layer_calls.torch_call = layer_calls.torch_call, torch_call
        clconv.conv = lambda *arguments, **options: None
    """
    done, rows = bench(tmp_path, code, peer="cpu")
    wrong, spoilt, fine = rows[:3]
    assert wrong["failure"].startswith("WRONG")
    assert "failure" not in spoilt
    assert spoilt["tflops"] > 0
    assert spoilt["peer_failure"] in done.stdout
    assert fine["peer_seconds"]
    assert "6 of 6 rows ran; 2 failed" in done.stdout


@pytest.mark.slow
def test_a_peer_that_keeps_failing_is_given_up(tmp_path):
    code = "import clconv.bench.layer_calls as calls; calls.torch_call = lambda *_: 1 / 0"
    done, rows = bench(tmp_path, code, peer="cpu")
    assert ["peer_failure" in row for row in rows] == [True] * 3 + [False] * 3
    assert done.returncode == 0
