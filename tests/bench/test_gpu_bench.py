"""The GPU benchmark tells right from wrong, and no fault costs it more than a row."""

import json
import runpy
from argparse import ArgumentParser
from types import SimpleNamespace

import pyopencl as cl
import pytest
from first_run import BENCHMARKS, MODES, TINY, bench, network, planted
from processes import run_python

from clconv.bench.layers import load_layers

#: A report as ptxas writes it.
PTXAS_LOG = """
ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'k' for 'sm_90'
ptxas info    : Function properties for k
ptxas         .     56 bytes stack frame, 52 bytes spill stores, 48 bytes spill loads
ptxas info    : Used 72 registers, used 0 barriers
"""


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return lambda name: SimpleNamespace(**runpy.run_path(str(BENCHMARKS / f"{name}.py")))


@pytest.mark.slow
def test_a_slip_in_the_last_image_is_wrong(tmp_path):
    """On a layer so large that its images overlap on the host."""
    layer = {**TINY, "batch": 5, "channels": 2, "size": [130, 131]}
    code = """
        conv, grad_weight = clconv.conv, clconv.conv_grad_weight

        def repeats_an_image(x, w, **options):
            conv(x, w, **options)
            options["out"][-1] = options["out"][-2]

        clconv.conv = repeats_an_image
        clconv.conv_grad_weight = lambda x, y, *rest, **options: grad_weight(
            x[:-1], y[:-1], *rest, **options
        )
    """
    done, rows = bench(tmp_path, code, layers=[layer])
    assert (done.returncode, len(rows)) == (1, 6)
    for row in rows:
        assert ("WRONG" in row.get("failure", "")) == (row["pass"] != "grad_input"), row


@pytest.mark.slow
def test_the_host_holds_no_whole_array(tmp_path):
    layer = {**TINY, "batch": 64, "channels": 8, "filters": 8, "size": [200, 200], "window": 1}
    code = """
        import tracemalloc

        def note_the_peak(*arguments, **options):
            (HERE / "peak").write_text(str(tracemalloc.get_traced_memory()[1]))

        zeros = clconv.GpuContext.zeros
        clconv.GpuContext.zeros = lambda *arguments: note_the_peak() or zeros(*arguments)
        clconv.conv = clconv.conv_grad_input = clconv.conv_grad_weight = note_the_peak
        tracemalloc.start()
    """
    _, rows = bench(tmp_path, code, layers=[layer])
    assert all(row["failure"].startswith("WRONG") for row in rows)
    assert 0 < int((tmp_path / "peak").read_text()) < 64 * 8 * 200 * 200 * 2


def rows_of(script, *arguments):
    gpu_rows, parser = script("gpu_rows"), ArgumentParser()
    gpu_rows.add_row_flags(parser)
    return list(map(gpu_rows.new_row, gpu_rows.chosen_rows(parser.parse_args(arguments))))


def test_each_kind_of_layer_comes_before_any_is_repeated(script, tmp_path, monkeypatch):
    layers = [TINY, {**TINY, "name": "alike", "batch": 3}, {**TINY, "name": "strided", "stride": 2}]
    (tmp_path / "layers.json").write_text(json.dumps(layers))
    monkeypatch.setattr(load_layers, "__defaults__", (tmp_path / "layers.json", ()))
    rows = rows_of(script)
    assert [row["layer"] for row in rows] == ["tiny", "strided", "alike"] * 24
    assert len({row["pass"] for row in rows[:3]}) == 3
    assert len({(row["layer"], row["pass"], row["layout"], row["mode"]) for row in rows}) == 72


def test_a_sixth_of_the_rows_has_every_layer_in_every_mode(script):
    rows, layers = rows_of(script), len(load_layers())
    early = rows[: len(rows) // 6]
    assert len({(row["layer"], row["mode"]) for row in early}) == 4 * layers == len(early)
    wide = [row for row in early if "wide 3-D" in row["scopes"] and row["mode"] == "float16"]
    assert len({(row["pass"], row["layout"]) for row in wide}) > 3


def test_the_summary_has_a_mean_for_each_mode_and_kind_of_layer(script):
    ratios = {"c3d-conv2": 0.5, "c3d-conv1": 2, "x3d-depthwise": 8, "alexnet-conv2": 3}
    rows = rows_of(script, *ratios, "--modes", "float16", "tf32")
    for row in rows:
        row |= {"seconds": 1, "peer_backend": "Cudnn", "tuned": row["pass"] == "forward"}
        row["peer_seconds"] = ratios[row["layer"]] * (2 if row["mode"] == "tf32" else 1)
    lines = dict(line.partition(": ")[::2] for line in script("gpu_rows").summary(rows, 48))
    assert lines["float16, wide 3-D layers"] == (
        "geometric mean 0.50x over 6 rows (channels_first 0.50x over 3, "
        "channels_last 0.50x over 3, Cudnn 0.50x over 6, tuned 0.50x over 2)"
    )
    for scope, mean in {"3-D": 4, "first": 4, "depthwise": 16, "grouped": 6}.items():
        assert lines[f"tf32, {scope} layers"].startswith(f"geometric mean {mean:.2f}x")


@pytest.mark.slow
def test_each_mode_is_right_at_its_own_tolerance(tmp_path):
    """And operands that are rounded to 11 bits do not pass for float32."""
    code = """
        conv = clconv.conv
        rounded = lambda a: a if a.itemsize == 2 else a.astype("float16").astype("float32")
        clconv.conv = lambda x, w, **options: conv(rounded(x), rounded(w), **options)
        os.environ.update(CLCONV_LIKE="h100", CLCONV_TF32="1")
    """
    _, rows = bench(tmp_path, code, modes=MODES)
    assert len(rows) == 24
    for row in rows:
        assert ("failure" in row) == (row["mode"] == "float32" and row["pass"] == "forward"), row


@pytest.mark.slow
@pytest.mark.parametrize("rate", [1 / 42, 0, -1, 3])
def test_events_that_disagree_with_the_wall_clock_give_no_speed(tmp_path, rate):
    code = f"""
        from types import SimpleNamespace

        def marker(*arguments):
            stamp = SimpleNamespace(end={rate} * time.perf_counter_ns())
            return SimpleNamespace(profile=stamp, wait=lambda: None)

        conv, cl.enqueue_marker = clconv.conv, marker
        clconv.conv = lambda *arguments, **options: (conv(*arguments, **options), time.sleep(0.02))
    """
    done, (row,) = bench(tmp_path, code, "--seconds", 0)
    assert row["seconds"] >= 0.02
    assert (row["clock"], row["seconds"]) == ("wall", row["wall_seconds"])
    assert "BY THE WALL CLOCK" in done.stdout


@pytest.mark.parametrize("rate", [1, 1 / 42, 0, -1, 3])
def test_only_events_that_agree_are_believed(script, monkeypatch, rate):
    gpu_clock, now = script("gpu_clock"), SimpleNamespace(seconds=0.0)

    def spend(seconds):
        now.seconds += seconds

    # Each call takes 20 us, and each wait five times that.
    clock = gpu_clock.Clock(lambda: rate * now.seconds, lambda: spend(1e-4), lambda a, b: b - a)
    monkeypatch.setattr(gpu_clock.time, "perf_counter", lambda: now.seconds)
    timing = gpu_clock.timing(lambda: spend(2e-5), clock)
    assert timing.agrees == (rate == 1)
    assert timing.seconds == (pytest.approx(2e-5) if rate == 1 else timing.wall)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("driver_error()", "INVALID_BUFFER_SIZE"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "died with status -9"),
        ("time.sleep(100)", "no answer in 30 s"),
    ],
)
def test_a_fatal_fault_costs_one_row(tmp_path, fault, words):
    code = f"""
        conv = clconv.conv

        def kills_its_context(*arguments, **options):
            if first_time("fault"):
                clconv.GpuContext.array = clconv.GpuContext.zeros = lambda *_: driver_error()
                {fault}
            return conv(*arguments, **options)

        clconv.conv = kills_its_context
    """
    done, rows = bench(tmp_path, code, *(["--row-seconds", 30] if "sleep" in fault else []))
    assert "6 of 6 rows ran; 1 failed" in done.stdout
    assert words in rows[0]["failure"]
    assert done.returncode == 1


@pytest.mark.slow
def test_a_failed_upload_costs_one_row(tmp_path):
    code = """
        array = clconv.GpuContext.array
        clconv.GpuContext.array = lambda *a: driver_error() if first_time("fault") else array(*a)
    """
    done, _ = bench(tmp_path, code)
    assert "6 of 6 rows ran; 1 failed" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["raise OSError('no libcudnn')", "import os; os._exit(3)"])
def test_a_peer_that_cannot_start_is_left_out(tmp_path, fault):
    (tmp_path / "torch.py").write_text(fault)
    done, _ = bench(tmp_path, "", "--seconds", 0, peer="cuda")
    assert "PyTorch is not timed" in done.stdout
    assert "1 of 6 rows ran; 0 failed" in done.stdout
    assert done.returncode == 0


def kernel_report(folder, code):
    flags = ("--batch-factor", 1, "--modes", "float32", "float16")
    return run_python(BENCHMARKS / "gpu_kernels.py", *flags, **planted(folder, code))


def test_a_log_of_ptxas_is_read(script):
    ptxas_usage = script("gpu_kernels").ptxas_usage
    assert ptxas_usage(PTXAS_LOG) == {"registers": 72, "bytes spilled": 52, "bytes of stack": 56}
    with pytest.raises(ValueError, match="no report from ptxas"):
        ptxas_usage("")


@pytest.mark.slow
@pytest.mark.parametrize("log", [PTXAS_LOG, ""], ids=["log", "no log"])
def test_nvidias_registers_and_spills_are_reported(tmp_path, log):
    """The mock tells only of a build that has clconv's options and is in no cache."""
    code = f"""
        from clconv.driver import programs

        def build(self, options, devices, cache_dir=None):
            if "-cl-nv-verbose" not in options:
                return real_build(self, options, devices, cache_dir)
            fresh = cache_dir is False and os.environ.get("CUDA_CACHE_DISABLE") == "1"
            self.log = {log!r} if fresh and "-DOURS" in options else ""

        real_build, cl.Program.build = cl.Program.build, build
        cl.Program.get_build_info = lambda self, *_: self.log
        cl.Device.extensions = "cl_nv_compiler_options"
        programs.build_options = lambda device: ["-DOURS"]
    """
    done = kernel_report(tmp_path, code)
    words = "72 registers, 52 bytes spilled, 56 bytes of stack" if log else "no report from ptxas"
    assert done.stdout.count(words) >= 12, done.stdout + done.stderr
    assert ("spill, by at most 52 bytes" in done.stdout) == bool(log)
    assert done.returncode == (0 if log else 1)


@pytest.mark.slow
def test_other_drivers_report_private_memory(tmp_path):
    done = kernel_report(tmp_path, "")
    assert done.stdout.count("bytes private") >= 12, done.stdout + done.stderr
    assert done.returncode == 0


def test_a_query_reaches_the_driver_past_pyopencl(script, native):
    raw_query, device = script("gpu_kernels").raw_query, native.queue.device
    kernel = cl.Program(native.cl_context, "kernel void k(global int *a) { *a = 1; }").build().k
    known = cl.kernel_work_group_info.WORK_GROUP_SIZE
    assert raw_query(kernel, device, known) == kernel.get_work_group_info(known, device)
    with pytest.raises(OSError, match="status -30"):
        raw_query(kernel, device, 1)


@pytest.mark.slow
def test_tuning_goes_on_where_it_stopped_and_its_winners_serve(tmp_path, monkeypatch):
    monkeypatch.setenv("CLCONV_TUNING", str(tmp_path / "tuning.json"))
    monkeypatch.delenv("CLCONV_LIKE", raising=False)
    code = """
        from clconv.tuning import measure

        def fails_once(*arguments, tune_job=measure.tune_job):
            return driver_error() if first_time("fault") else tune_job(*arguments)

        measure._MOST_CANDIDATES, measure.tune_job = 1, fails_once
    """
    command = (BENCHMARKS / "gpu_tune.py", "--batch-factor", 1, "--modes", "bfloat16")
    first, second = (run_python(*command, **planted(tmp_path, code)) for _ in range(2))
    assert (first.returncode, first.stdout.count("FAILED")) == (1, 1), first.stdout + first.stderr
    assert "toy U-Net" in first.stdout
    assert (second.returncode, second.stdout.count("x untuned")) == (0, 1), second.stdout
    _, rows = bench(tmp_path, modes=["float32", "bfloat16"])
    assert {row["mode"]: row["tuned"] for row in rows} == {"float32": False, "bfloat16": True}


@pytest.mark.slow
def test_the_network_needs_neither_onnx_nor_a_peer(tmp_path):
    code = "import sys; sys.modules.update(onnx=None, monai=None, torch=None)"
    done, (single, half) = network(tmp_path, code, "--modes", "float16")
    assert (done.returncode, single["error"]) == (0, None)
    assert "NOT COMPARED" in done.stdout
    assert 0 < half["error"] < 2e-2
