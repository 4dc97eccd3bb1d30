"""Running Python in a process of its own, for what depends on how the drivers start."""

import os
import subprocess
import sys
from pathlib import Path

import clconv

CONVOLVE = """
import clconv
import numpy as np

def convolve(_=None):
    return clconv.conv(np.ones((1, 1, 4), "float32"), np.ones((1, 1, 2), "float32")).sum()
"""


def run_python(*arguments, **variables):
    """The finished process, which imports this clconv. A variable that is None is removed."""
    environment = {**os.environ, "PYTHONPATH": Path(clconv.__file__).parents[1], **variables}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        timeout=240,
    )
