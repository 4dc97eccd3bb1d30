"""Saying what multiplies on a device, for ``clconv devices`` and ``clconv check``."""

from clconv.driver.session import Session

MULTIPLY_ADDS = "products by multiply-adds"


def atoms_in_use(session: Session) -> str:
    """It runs the tensor cores' self-tests, and each that fails warns why."""
    with session.lock:
        failed = ", ".join(filter(session.tensor_fault, session.device.tensor_formats))
    used = ", ".join(session.device.tensor_formats)
    if not session.device.tf32:
        used = used.replace("tf32", "tf32 if asked")
    text = f"products by tensor cores in {used}; else by multiply-adds" if used else MULTIPLY_ADDS
    return f"{text} (tensor cores FAILED their self-test in {failed})" if failed else text
