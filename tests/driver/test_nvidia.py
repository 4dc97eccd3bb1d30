"""Finding NVIDIA's driver in a container. PoCL stands in for it, in a process of its own."""

import ctypes.util
import json
import os
import re
import shutil
import subprocess
import sys
from glob import glob
from pathlib import Path
from types import SimpleNamespace

import pyopencl as cl
import pytest
from helpers import quick
from processes import CONVOLVE, run_python

from clconv.driver import diagnosis
from clconv.driver.quirks import nvidia

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("ld") or bool(ctypes.util.find_library("cuda")),
    reason="needs Linux, binutils, and no real NVIDIA driver",
)

DRIVER = "libnvidia-opencl.so.1"
GPUCOMP = "libnvidia-gpucomp.so.580.65.06"
COMPILERS = [
    "libnvidia-nvvm.so.4",
    "libnvidia-ptxjitcompiler.so.1",
    "libnvidia-nvvm70.so.4",
    "libnvidia-compiler.so.470.82.01",
    "libnvidia-fatbinaryloader.so.440.33.01",
]
#: The PoCLs on this machine, whichever runtime the other tests use.
POCLS = {
    source: Path(library)
    for source, libraries in {
        "system": [*glob("/usr/lib*/libpocl.so.2"), *glob("/usr/lib/*/libpocl.so.2")],
        "pip": Path(cl.__file__).parent.glob(".libs/libpocl*.so"),
    }.items()
    for library in libraries
}
# The loader in PyOpenCL's wheels finds pip's PoCL under PYOPENCL_HOME, which the import sets.
START = """
import ctypes, json, os, subprocess, sys
import clconv
from clconv.driver import discovery
from clconv.driver.quirks import nvidia

nvidia._MOUNTS = (os.environ["MOUNT"],)
nvidia._CONTROL_DEVICE = os.devnull
if os.environ["STAND_IN"] == "pip":
    os.environ["PYOPENCL_HOME"] = os.environ["TMPDIR"]

def devices():
    return sorted(one.device.driver_version for one in discovery.listed_devices())
"""


def link(path, *needed):
    """A library with no code. Looking up a symbol in it searches those that it needs."""
    empty = path.with_name("empty.o")
    subprocess.run(["as", "--noexecstack", "-o", empty, os.devnull], check=True)
    subprocess.run(["ld", "-shared", "-soname", path.name, "-o", path, empty, *needed], check=True)


class Container:
    """A card, its driver in a folder off the linker's path, and no .icd file for it."""

    def __init__(self, root, stand_in):
        self.mount, self.vendors, self.temporary = (root / name for name in ("lib", "icd", "tmp"))
        for folder in (self.mount, self.vendors, self.temporary):
            folder.mkdir()
        self.stand_in, self.driver = stand_in, self.mount / DRIVER
        link(self.driver, POCLS[stand_in], "-rpath", POCLS[stand_in].parent)
        # The other PoCL is a bystander: pip's needs no file, and the system's gets one.
        for source in POCLS.keys() - {stand_in, "pip"}:
            (self.vendors / "pocl.icd").write_text(f"{POCLS[source]}\n")

    def run(self, code, **variables):
        """What `code` leaves in `result`."""
        usual = dict.fromkeys(["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "CLCONV_DEVICE"]) | {
            "PYOPENCL_CTX": None,
            "OPENCL_VENDOR_PATH": self.vendors,
            "TMPDIR": self.temporary,
            "MOUNT": self.mount,
            "STAND_IN": self.stand_in,
        }
        done = run_python("-c", f"{START}\n{code}\nprint(json.dumps(result))", **usual | variables)
        if "This PoCL is older than the processor" in done.stderr:
            pytest.skip("pip's PoCL cannot build for this processor")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def devices(self, **variables):
        return self.run("result = devices()", **variables)


def assert_each_is_listed_once(devices):
    assert len(set(devices)) == len(devices) == len(POCLS), devices


@pytest.fixture
def container(request, tmp_path):
    if not POCLS:
        pytest.skip("needs pip's or the system's PoCL")
    return Container(tmp_path, getattr(request, "param", next(iter(POCLS))))


@pytest.mark.parametrize("container", POCLS, indirect=True)
@pytest.mark.parametrize("on_path", quick([False, True], False))
def test_the_driver_is_listed_beside_the_others_and_convolves(container, on_path):
    others = container.devices(MOUNT=container.temporary)
    code = f"""{CONVOLVE}
(added,) = (one for one in discovery.listed_devices() if one.device.driver_version not in {others})
clconv.set_default_context(clconv.init(added.address))
result = devices(), float(convolve())
"""
    where = {"LD_LIBRARY_PATH": container.mount, "MOUNT": container.temporary} if on_path else {}
    devices, total = container.run(code, **where)
    assert_each_is_listed_once(devices)
    assert total == 6


@pytest.mark.parametrize("line", quick(["{path}", DRIVER, f"/gone/{DRIVER}"], "{path}"))
def test_any_icd_file_for_the_driver_gives_one_device(container, line):
    (container.vendors / "nvidia.icd").write_text(line.format(path=container.driver) + "\n")
    assert_each_is_listed_once(container.devices())


def test_a_driver_named_in_ocl_icd_filenames_is_listed_once_by_any_loader(container):
    devices = container.devices(OCL_ICD_FILENAMES=container.driver, MOUNT=container.temporary)
    assert_each_is_listed_once(devices)


def test_nothing_is_left_behind_and_a_child_finds_the_driver_itself(container):
    code = f"""
before = dict(os.environ)
listed = devices()
child = subprocess.check_output([sys.executable, "-c", {START!r} + "print(json.dumps(devices()))"])
result = listed, json.loads(child), dict(os.environ) == before, os.listdir(os.environ["TMPDIR"])
"""
    devices, in_child, unchanged, files = container.run(code)
    assert_each_is_listed_once(devices)
    assert (in_child, unchanged, files) == (devices, True, [])


def test_without_a_temporary_folder_the_loader_is_told_by_the_variable(container):
    code = "import tempfile; tempfile.tempdir = os.devnull; result = devices()"
    told = container.devices(OCL_ICD_FILENAMES=container.driver, OCL_ICD_VENDORS=container.vendors)
    assert container.run(code) == told


@pytest.mark.parametrize(
    "registered", quick(["no", "by a file", "by OCL_ICD_VENDORS", "elsewhere"], "no")
)
def test_the_compilers_open_by_bare_name_afterwards(container, registered):
    link(container.mount / GPUCOMP)
    for name in COMPILERS:
        link(container.mount / name, container.mount / GPUCOMP)
    if registered != "no":
        (container.vendors / "nvidia.icd").write_text(f"{container.driver}\n")
    variables = {
        "by OCL_ICD_VENDORS": {"OCL_ICD_VENDORS": container.vendors},
        "elsewhere": {"MOUNT": container.temporary},
    }
    code = f"result = devices(); [ctypes.CDLL(name) for name in {[GPUCOMP, *COMPILERS]}]"
    assert_each_is_listed_once(container.run(code, **variables.get(registered, {})))


def test_the_advice_works_when_other_code_started_opencl(container):
    code = """
import contextlib, pyopencl
with contextlib.suppress(pyopencl.Error):
    pyopencl.get_platforms()
result = devices(), nvidia.why_absent()
"""
    devices, advice = container.run(code)
    assert len(devices) == len(POCLS) - 1
    line, file = re.search(r"echo (\S+) > (\S+)$", advice).groups()
    assert Path(file).parent == container.vendors
    Path(file).write_text(f"{line}\n")
    assert_each_is_listed_once(container.run(code)[0])


def test_ocl_icd_vendors_is_obeyed_and_the_advice_works(container):
    code = "result = devices(), nvidia.why_absent()"
    devices, advice = container.run(code, OCL_ICD_VENDORS=container.vendors)
    assert len(devices) == len(POCLS) - 1
    line = re.fullmatch(r"OCL_ICD_VENDORS hides .* the line (\S+)", advice)[1]
    (container.vendors / "nvidia.icd").write_text(f"{line}\n")
    assert_each_is_listed_once(container.devices(OCL_ICD_VENDORS=container.vendors))


@pytest.fixture
def present(monkeypatch, tmp_path):
    """In this process: a machine with a card, and the libraries in this set."""
    libraries = {DRIVER}

    def load(name):
        if name not in libraries:
            raise OSError(name)

    (tmp_path / "nvidiactl").touch()
    monkeypatch.setattr(os, "environ", {"OPENCL_VENDOR_PATH": str(tmp_path)})
    monkeypatch.setattr(ctypes, "CDLL", load)
    monkeypatch.setattr(nvidia, "_CONTROL_DEVICE", str(tmp_path / "nvidiactl"))
    monkeypatch.setattr(nvidia.platform, "release", lambda: "6.1.0")
    return libraries


def test_an_empty_log_names_each_missing_compiler(present):
    card = SimpleNamespace(platform=SimpleNamespace(name="NVIDIA CUDA"))
    assert not diagnosis.build_hint(card, "error: expected ';'")
    for found in range(3):
        present.update(COMPILERS[:found])
        assert re.findall(r"(\S+) is missing", diagnosis.build_hint(card, "")) == COMPILERS[found:2]
    assert "libnvidia-gpucomp" in diagnosis.build_hint(card, "")


def test_each_absence_has_its_diagnosis(present, tmp_path, monkeypatch):
    assert "nvidia-smi" in nvidia.why_absent()
    (tmp_path / "nvidia.icd").write_text(DRIVER)
    for chosen in ("", str(tmp_path), "nvidia.icd", str(tmp_path / "nvidia.icd"), DRIVER):
        os.environ["OCL_ICD_VENDORS"] = chosen
        assert nvidia.why_absent().endswith("CUDA_VISIBLE_DEVICES.")
    present.clear()
    assert "NVIDIA_DRIVER_CAPABILITIES" in nvidia.why_absent()
    (tmp_path / "nvidiactl").unlink()
    assert not nvidia.why_absent()
    present.add(DRIVER)
    assert "--gpus" in nvidia.why_absent()
    monkeypatch.setattr(nvidia.platform, "release", lambda: "5.15.1-microsoft-standard-WSL2")
    assert "WSL2" in nvidia.why_absent()


def test_only_condas_pyopencl_has_its_icd_files_in_the_environment(present, tmp_path, monkeypatch):
    folder = tmp_path / "etc/OpenCL/vendors"
    folder.mkdir(parents=True)
    del os.environ["OPENCL_VENDOR_PATH"]
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr(cl, "__file__", str(tmp_path / "__init__.py"))
    assert nvidia.why_absent().endswith(f"> {folder}/nvidia.icd")
    (tmp_path / ".libs").mkdir()
    assert nvidia.why_absent().endswith("> /etc/OpenCL/vendors/nvidia.icd")
