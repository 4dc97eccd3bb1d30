"""Running the scripts of a first GPU run on tiny layers, with faults planted in every process."""

import json
import os
import sys
from pathlib import Path
from textwrap import dedent

from processes import run_python

import clconv

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
TINY = {"name": "tiny", "batch": 2, "channels": 3, "filters": 4, "size": [6, 7], "window": 3}
MODES = ("float32", "float16", "tf32", "bfloat16")
_PRELUDE = """
import os, pathlib, signal, time
import pyopencl as cl
import clconv, clconv.bench.layers

HERE = pathlib.Path(__file__).parent
clconv.bench.layers.load_layers.__defaults__ = (HERE / "layers.json", ())
clconv.bench.layers.BUILT_IN = HERE / "layers.json"

def first_time(name):
    is_new = not (HERE / name).exists()
    (HERE / name).touch()
    return is_new

def driver_error():
    cl.Buffer(clconv.get_default_context().cl_context, cl.mem_flags.READ_WRITE, 0)
"""


def planted(folder, code="", layers=(TINY,)):
    """The variables under which Python runs `code` as it starts, and knows only these layers."""
    (folder / "layers.json").write_text(json.dumps(layers))
    (folder / "sitecustomize.py").write_text(_PRELUDE + dedent(code))
    path = os.pathsep.join(map(str, [folder, Path(clconv.__file__).parents[1]]))
    return {"PYTHONPATH": path, "PYTHON": sys.executable}


def bench(folder, code="", *flags, layers=(TINY,), peer="none", modes=("float32",)):
    """The finished benchmark, and its rows: six of each layer in each mode."""
    log = folder / "bench.jsonl"
    flags = ("--json", log, "--batch-factor", 1, "--peer", peer, "--modes", *modes, *flags)
    done = run_python(BENCHMARKS / "gpu_bench.py", *flags, **planted(folder, code, layers))
    assert log.exists(), done.stdout + done.stderr
    return done, [json.loads(line) for line in log.read_text().splitlines()[1:]]


def network(folder, code="", *flags):
    """The finished benchmark of the toy network beside PyTorch on a CPU, and its rows."""
    log = folder / "bench.jsonl"
    flags = ("--json", log, "--batch-factor", 1, "--peer", "cpu", *flags)
    done = run_python(BENCHMARKS / "gpu_network.py", *flags, **planted(folder, code))
    assert log.exists(), done.stdout + done.stderr
    return done, [json.loads(line) for line in log.read_text().splitlines()]
