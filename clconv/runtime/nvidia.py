"""Finding NVIDIA's OpenCL driver where nothing registers it, and saying why it is absent."""

import ctypes
import os
import platform
from pathlib import Path

DRIVER = "libnvidia-opencl.so.1"
COMPILER = "libnvidia-nvvm.so.4"
#: Container runtimes mount the driver here, and do not always tell the dynamic linker.
_MOUNTS = ("/usr/local/nvidia/lib64", "/usr/local/nvidia/lib")
_VENDORS = "/etc/OpenCL/vendors"
_CONTROL_DEVICE = "/dev/nvidiactl"
_CONTAINER_ADVICE = "start a container with NVIDIA_DRIVER_CAPABILITIES=compute,utility"


def register_driver() -> None:
    """Names the driver to the OpenCL loader, unless it knows: it would list the cards twice."""
    # Whoever sets OCL_ICD_VENDORS has chosen the drivers.
    if os.environ.get("OCL_ICD_VENDORS") or _is_registered():
        return
    if library := _loadable(DRIVER):
        known = os.environ.get("OCL_ICD_FILENAMES")
        os.environ["OCL_ICD_FILENAMES"] = f"{known}{os.pathsep}{library}" if known else library


def why_absent() -> str:
    """Why no NVIDIA device is listed; empty if nothing suggests that the machine has one."""
    if "microsoft" in platform.release().lower():
        return (
            "NVIDIA has no OpenCL driver for WSL2: use Windows itself, or native Linux, for a GPU."
        )
    has_card = os.path.exists(_CONTROL_DEVICE)
    if not _loadable(DRIVER):
        advice = f"install the driver's OpenCL part (nvidia-opencl-icd), or {_CONTAINER_ADVICE}"
        return f"There is an NVIDIA card, but no {DRIVER}: {advice}." if has_card else ""
    if not has_card:
        return (
            f"NVIDIA's OpenCL library is here, but {_CONTROL_DEVICE} is not: load the kernel "
            "module, or start a container with --gpus all."
        )
    if os.environ.get("OCL_ICD_VENDORS") and not _is_registered():
        return (
            f"OCL_ICD_VENDORS hides NVIDIA's driver: unset it, or set OCL_ICD_FILENAMES={DRIVER}."
        )
    return (
        "NVIDIA's OpenCL library lists no device: check nvidia-smi and CUDA_VISIBLE_DEVICES. If "
        f"other code used OpenCL before clconv did, set OCL_ICD_FILENAMES={DRIVER} beforehand."
    )


def why_no_log() -> str:
    """For a build that failed without a message."""
    state = (
        "was found, so check that it matches the driver" if _loadable(COMPILER) else "is missing"
    )
    return (
        f"NVIDIA's driver fails without a message when it cannot load its compiler. {COMPILER} "
        f"{state}: install it with the driver, or update the NVIDIA Container Toolkit and "
        f"{_CONTAINER_ADVICE}."
    )


def _is_registered() -> bool:
    names = [os.environ.get("OCL_ICD_FILENAMES", "")]
    vendors = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH") or _VENDORS
    for path in Path(vendors).glob("*.icd"):
        if os.access(path, os.R_OK):
            names.append(path.read_text(errors="replace"))
    return any("libnvidia-opencl" in name for name in names)


def _loadable(name: str) -> str | None:
    for library in (name, *(f"{folder}/{name}" for folder in _MOUNTS)):
        try:
            ctypes.CDLL(library)
        except OSError:
            continue
        return library
    return None
