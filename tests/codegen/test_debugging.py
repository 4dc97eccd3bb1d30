"""Dumps, build errors, and the rule that templates speak only the dialect."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from processes import run_python

import clconv
from clconv.bench.layers import load_layers
from clconv.cli.main import main
from clconv.codegen import render
from clconv.codegen.report import build_failure
from clconv.codegen.signature import signature
from clconv.core.device import described
from clconv.tuning.choice import best_plans

RAW_OPENCL = re.compile(
    r"\b(__global\b|__local|__kernel|__constant|__private|get_(local_|group_|global_|num_groups)\w*"
    r"|(barrier|mem_fence)\s*\(|(global|local)\s+(const|float|int|half)|kernel\s+void"
    r"|reqd_work_group_size)"
)
TYPO_IN_A_LOOP = """KERNEL void total(GLOBAL_MEM float *x) {
  float sum = 0;
## A comment that leaves no line behind.
% for i in range(500):
  sum += x[${i}] \\
    * 2;
  sum += ${"summ" if i > 100 else "sum"};
% endfor
  *x = sum;
}"""


def raw_opencl(text):
    code = re.sub(r"/\*.*?\*/|//[^\n]*|##[^\n]*", "", text, flags=re.DOTALL)
    return [found[0] for found in RAW_OPENCL.finditer(code)]


def test_only_the_header_has_raw_opencl():
    assert raw_opencl("__global int *a; barrier (0); local_barrier(); get_local_id(0);") == [
        "__global",
        "barrier (",
        "get_local_id",
    ]
    files = [*render.KERNELS.rglob("*.mako"), *Path(clconv.__file__).parent.rglob("*.py")]
    found = {path.name: words for path in files if (words := raw_opencl(path.read_text()))}
    assert len(files) > 20 and not found


def test_a_typo_in_a_loop_is_reported_at_its_line(native):
    with pytest.raises(clconv.BuildError) as caught:
        clconv.GpuKernel.from_template(TYPO_IN_A_LOOP, "total", [clconv.GpuArray], {}, native)
    report = str(caught.value)
    assert re.search(r"<template of total>:7: .*summ", report)
    assert '>    7 |   sum += ${"summ"' in report
    assert len(report.splitlines()) <= 16
    assert "x[499]" in Path(report.split()[-1]).read_text()


def test_a_plain_source_keeps_its_line_numbers(native):
    source = '#include "cluda.h"\n\nKERNEL void f(GLOBAL_MEM int *x) {\n  *x = oops;\n}'
    with pytest.raises(clconv.BuildError, match=r"<source of f>:4: .*oops"):
        clconv.GpuKernel(source, "f", [clconv.GpuArray], native)


def test_a_source_that_numbers_its_own_lines_keeps_them(native):
    source = '#line 6 "mine.cl"\nKERNEL void f(GLOBAL_MEM int *x) {\n  *x = oops;\n}'
    with pytest.raises(clconv.BuildError, match=r"mine\.cl:7:.*oops") as caught:
        clconv.GpuKernel(source, "f", [clconv.GpuArray], native)
    assert " | " not in str(caught.value)


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("families/elementwise/map.mako", "walk.boxes[", "walk.boxis["),
        ("lib/cells.mako", "/ length", "/ n"),
    ],
)
def test_a_typo_in_a_shipped_template_names_its_file(tmp_path, monkeypatch, file, right, wrong):
    kernels = Path(shutil.copytree(render.KERNELS, tmp_path / "kernels"))
    text = (kernels / file).read_text()
    line = text[: text.index(right)].count("\n") + 1
    (kernels / file).write_text(text.replace(right, wrong, 1))
    monkeypatch.setattr(render, "KERNELS", kernels)
    with pytest.raises(clconv.BuildError, match=re.escape(f"{kernels / file}:{line}: ")):
        clconv.init().zeros(1)


def test_tags_change_nothing_else_in_a_program():
    for like in ("h100", "avx2"):
        for layer in load_layers(names=["c3d-conv2", "x3d-depthwise"]):
            for launch in next(iter(best_plans(layer.job(), described(like)))).steps:
                source = render.template_source(launch.template, launch.params, signature(launch))
                assert re.sub("\x01.*?\x03", "", source.tagged()).split("\n") == (
                    source.text.split("\n")
                )


def builds_alone(path, native):
    text = path.read_text()
    heading = text.partition("\n\n")[0]
    assert all(word in heading for word in ("Problem:", "Parameters:", "global size", "local size"))
    return cl.Program(native.cl_context, text).build().kernel_names


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_dump_writes_the_programs_that_a_call_builds(tmp_path, monkeypatch, native):
    x, w = np.ones((1, 1, 4), "float32"), np.ones((1, 1, 2), "float32")
    monkeypatch.setenv("CLCONV_DUMP", str(tmp_path / "built"))
    clconv.conv(x, w, context=clconv.init())
    built = list((tmp_path / "built").iterdir())
    planned = clconv.dump(tmp_path / "planned", x.shape, w.shape)

    def programs(paths):
        return {path.read_text().partition("\n\n")[2] for path in paths}

    assert programs(built) == programs(planned)
    assert all(builds_alone(path, native) in path.name for path in built)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize("where", [[], ["--like", "h100"]])
def test_each_dumped_file_builds_alone(tmp_path, native, where):
    assert (
        main(["dump", "--layer", "unet3d-mid", "--pass", "all", "-o", str(tmp_path), *where]) == 0
    )
    names = [builds_alone(path, native) in path.name for path in tmp_path.iterdir()]
    assert len(names) >= 3 and all(names)


def test_dumping_for_another_device_needs_no_driver(tmp_path):
    script = "import pyopencl, sys; del pyopencl.get_platforms; from clconv.cli.main import main;"
    flags = "--like h100 --channels 8 --filters 8 --size 9 9 --window 3 --padding 1:2 --pass all"
    done = run_python("-c", script + "sys.exit(main())", "dump", "-o", tmp_path, *flags.split())
    assert done.returncode == 0, done.stderr
    kinds = {Path(line).name.partition("-")[0] for line in done.stdout.split()}
    assert kinds == {"forward", "grad_input", "grad_weight"}
    assert all("for h100" in path.read_text() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--channels 2", "--filters, --size, --window"),
        ("--layer c3d", "c3d-conv1"),
        ("--layer c3d-conv2 --groups 5", "divide"),
        ("--layer c3d-conv2 --window 3 3", "3 entries"),
    ],
)
def test_dump_explains_bad_flags(tmp_path, capsys, flags, message):
    assert main(["dump", "--like", "h100", "-o", str(tmp_path / "out"), *flags.split()]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_link_error_names_the_symbol():
    log = "Error(s) while linking:\nCannot find symbol helper in kernel library\nremark: noise"
    message = build_failure(render.plain_source("", "k"), log, "a device")
    assert "symbol helper" in message and "noise" not in message


@pytest.mark.parametrize(
    "template",
    ["% for i in once:\nint a${i};\n% endfor\nint b;", "int a${next(once)};\n\nint b;"],
)
def test_a_template_that_renders_only_once_blames_no_wrong_line(template):
    source = render.user_template_source(template, "k", {"once": iter([1])})
    line = source.text.count("\n")
    message = build_failure(source, f"k.cl:{line}:1: error: a typo", "a device")
    assert f"k.cl:{line}:1: error: a typo" in message and "<template" not in message


def test_no_build_prints(tmp_path):
    script = """
import numpy as np, clconv
clconv.max_pool(np.ones((2, 8, 64, 64), "uint8"), 2)
clconv.GpuKernel("KERNEL void f(GLOBAL_MEM ga_byte *x) { *x = 300; }", "f", [clconv.GpuArray])
"""
    cold = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "POCL_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=cold, capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"", b"")
