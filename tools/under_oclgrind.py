"""Runs the tests marked `oclgrind` on Oclgrind's simulated device; arguments go to pytest.

Fails if Oclgrind says anything, if a planted fault gets past it, or, in a run with no arguments,
if a kernel template was never built.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: What Oclgrind must say about each test in planted_faults.py.
PLANTED = {
    "test_a_faulty_kernel_runs": ("data race", "Invalid write", "Uninitialized value"),
    "test_a_tensor_product_that_lost_its_barrier_runs": ("data race",),
}


def simulate(arguments, dumps):
    """pytest's status, and Oclgrind's complaints, since it exits with 0 whatever it finds."""
    environment = {**os.environ, "CLCONV_DEVICE": "oclgrind", "CLCONV_DUMP": str(dumps)}
    # Not --log, which each new context can truncate; and pytest must leave the stream alone.
    command = ["oclgrind", "--data-races", "--uninitialized", "--local-mem-size", str(64 * 1024)]
    command += [sys.executable, "-Im", "pytest", "-q", "--capture=sys", "-m", "oclgrind"]
    command += arguments
    done = subprocess.run(command, env=environment, cwd=ROOT, stderr=subprocess.PIPE, text=True)
    return done.returncode, done.stderr.strip()


def kernel_templates():
    """The others only hold parts for these."""
    paths = (path.relative_to(ROOT) for path in (ROOT / "kernels").rglob("*.mako"))
    return [path for path in paths if not {"lib", "atoms"} & set(path.parts)]


def never_built(dumps):
    templates = {path.as_posix() for path in kernel_templates()}
    headings = "".join(path.read_text() for path in dumps.glob("*.cl"))
    return sorted(templates - set(re.findall(r"^// Template: (\S+)", headings, re.MULTILINE)))


def main(arguments):
    if not shutil.which("oclgrind"):
        return "oclgrind is not installed: apt install oclgrind"
    with tempfile.TemporaryDirectory() as folder:
        for test, faults in PLANTED.items():
            status, complaints = simulate([f"tools/planted_faults.py::{test}"], Path(folder, test))
            missed = [fault for fault in faults if fault not in complaints]
            if status or missed:
                return f"{complaints[:2000]}\nplanted faults went unreported in {test}: {missed}"
        dumps = Path(folder, "tests")
        status, complaints = simulate(["-n", "2", *arguments], dumps)
        if complaints:
            return f"{complaints[:8000]}\n\nOclgrind found faults"
        if not status and not arguments and (unbuilt := never_built(dumps)):
            return f"no test marked `oclgrind` builds {', '.join(unbuilt)}"
        return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
