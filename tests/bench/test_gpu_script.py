"""benchmarks/gpu.sh installs what is missing, and leaves its results in one small folder."""

import json
import os
import subprocess
import venv
from pathlib import Path
from zipfile import ZipFile

import pip
import pytest
from first_run import BENCHMARKS, planted


def gpu_sh(results, **variables):
    ignored = ("CLCONV_TUNING", "CLCONV_LIKE", "PIP_FIND_LINKS", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in ignored}
    environment |= {name: str(value) for name, value in variables.items()}
    command = ["bash", BENCHMARKS / "gpu.sh", results]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def wheel(folder, name, needs=(), code=""):
    path, info = folder / f"{name}-9999-py3-none-any.whl", f"{name}-9999.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 9999"]
    metadata += [f"Requires-Dist: {one}" for one in needs]
    with ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(f"{info}/METADATA", "\n".join(metadata))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/RECORD", "")
    return path


def test_only_the_missing_wheels_are_needed(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = (tmp_path / "venv" / "lib").glob("*/site-packages")
    (site / "pip").symlink_to(Path(pip.__file__).parent)
    # Whatever clconv imports first tells whether all the packages are there, and ends the step.
    code = "import mako, pyopencl, pytools; raise SystemExit('all imported')"
    with ZipFile(wheel(tmp_path, "numpy", code=code)) as installed:
        installed.extractall(site)
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    for name, needs in {"pyopencl": ["numpy", "pytools"], "pytools": []}.items():
        wheel(wheels, name, needs)
    for name in ("mako", "filelock", "ml_dtypes", "platformdirs", "tqdm"):
        wheel(wheels, name)
    python = tmp_path / "venv" / "bin" / "python"
    done = gpu_sh(
        tmp_path / "results",
        WHEELS=wheels,
        PYTHON=python,
        STEPS="check",
        PIP_CONFIG_FILE=os.devnull,
    )
    assert "install" not in done.stdout.rpartition("failed steps")[2], done.stdout
    assert "all imported" in (tmp_path / "results" / "check.log").read_text()
    assert not list(site.glob("mako*"))


def test_an_unknown_step_is_named(tmp_path):
    done = gpu_sh(tmp_path, STEPS="bench tuning")
    assert done.returncode == 2
    assert "'tuning', but the steps are" in done.stderr


@pytest.mark.slow
def test_all_results_are_in_eight_files(tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho a card")
    (tmp_path / "nvidia-smi").chmod(0o755)
    code = """
        import clconv.cli.check, clconv.tuning.measure

        clconv.cli.check.run, clconv.tuning.measure._MOST_CANDIDATES = lambda _: 0, 1
    """
    variables = planted(tmp_path, code)
    variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "XDG_CACHE_HOME": tmp_path / "cache"}
    results = tmp_path / "results"
    done = gpu_sh(results, WHEELS=tmp_path, BATCH_FACTOR=1, **variables)
    assert done.returncode == 0, done.stdout
    sections = json.loads((results / "tuning.json").read_text())["sections"]
    problems = " ".join(problem for section in sections for problem in section["winners"])
    assert all(f" {dtype} " in problems for dtype in ("float32", "float16", "bfloat16"))
    assert "toy U-Net" in (results / "bench.jsonl").read_text()
    assert "kernels reported; 0 failed" in (results / "kernels.log").read_text()
    assert len(list(results.iterdir())) == 8
