"""Saying what multiplies on a device, for ``clconv devices`` and ``clconv check``."""

from dataclasses import replace

from clconv.core.device import Device
from clconv.core.elements import FLOAT_TYPES
from clconv.driver.session import Session
from clconv.schedules.tiled.tensor_cores import TensorCores, tensor_atoms

MULTIPLY_ADDS = "products by multiply-adds"


def every_tensor_atom(device: Device) -> list[TensorCores]:
    return [one for dtype in FLOAT_TYPES for one in tensor_atoms(dtype, replace(device, tf32=True))]


def atoms_in_use(session: Session) -> str:
    """It runs the self-test of one atom in each format, and each that fails warns why."""
    smallest = {one.tensor_format: one for one in every_tensor_atom(session.device)}
    with session.lock:
        failed = ", ".join(name for name, one in smallest.items() if session.tensor_fault(one))
    used = ", ".join(session.device.tensor_formats)
    if not session.device.tf32:
        used = used.replace("tf32", "tf32 if asked")
    text = f"products by tensor cores in {used}; else by multiply-adds" if used else MULTIPLY_ADDS
    return f"{text} (tensor cores FAILED their self-test in {failed})" if failed else text
