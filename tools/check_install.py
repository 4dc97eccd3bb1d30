"""Installs clconv from a wheel and from the last commit, and convolves outside the checkout."""

import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USE = """
import sys
import numpy as np
import clconv

assert clconv.__file__.startswith(sys.prefix), clconv.__file__
y = clconv.conv(np.ones((1, 2, 4, 4, 4), "float32"), np.ones((3, 2, 3, 3, 3), "float32"))
np.testing.assert_array_equal(y, np.full((1, 3, 2, 2, 2), 54))
print("convolved with", clconv.__file__)
"""


def main():
    with tempfile.TemporaryDirectory() as folder:

        def run(environment, program, *arguments):
            command = [Path(folder, environment, "bin", program), *arguments]
            subprocess.run(command, cwd=folder, check=True)

        for environment in ("wheel", "git"):
            venv.create(Path(folder, environment), with_pip=True)
        run("wheel", "pip", "wheel", "--quiet", "--no-deps", ROOT)
        (wheel,) = Path(folder).glob("clconv-*.whl")
        # Older pips refuse a URL without a host.
        url = ROOT.as_uri().replace("file://", "git+file://localhost", 1)
        requirements = {"wheel": f"{wheel}[pocl]", "git": f"clconv[pocl] @ {url}"}
        for environment, requirement in requirements.items():
            run(environment, "pip", "install", "--quiet", requirement)
            run(environment, "python", "-Ic", USE)
            run(environment, "clconv", "dump", "--like", "h100", "--layer", "c3d-conv2")


if __name__ == "__main__":
    main()
