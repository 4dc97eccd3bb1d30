"""Saying what multiplies on a device, for ``clconv devices`` and ``clconv check``."""

from clconv.driver.session import Session


def atoms_in_use(session: Session) -> str:
    """It runs the tensor cores' self-tests, and each that fails warns why."""
    with session.lock:
        faults = {one: session.tensor_fault(one) for one in session.device.tensor_formats}
    passed = [one for one, fault in faults.items() if not fault]
    failed = ", ".join(one for one, fault in faults.items() if fault)
    if not session.device.tf32:
        passed = [one.replace("tf32", "tf32 if asked") for one in passed]
    used = f"tensor cores in {', '.join(passed)}; else multiply-adds" if passed else "multiply-adds"
    return f"products by {used}" + f" (tensor cores FAILED their self-test in {failed})" * bool(
        failed
    )
