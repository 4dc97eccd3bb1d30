"""Optional packages are imported only by the modules that need them."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "module", ["clconv", "clconv.ndimage", "clconv.signal", "clconv.compat.theano"]
)
def test_optional_dependencies_stay_unloaded(module):
    script = f"import sys, {module}; print(*{{'torch', 'dask', 'scipy'}} & set(sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not done.stdout.strip()
