"""Imports go one way, and the lower layers need no driver."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import clconv

PACKAGE = Path(clconv.__file__).parent
#: A module may import from its own row and from those above it.
LAYERS = [
    {"errors", "version", "progress"},
    {"geometry"},
    {"reference", "codegen"},
    {"algorithms"},
    {"runtime"},
    {"tuning"},
    {"ops"},
    {"__init__"},
    {"compat", "ndimage", "torch"},
    {"dask", "cli"},
    {"__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path.parent.name != "kernels"]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_no_module_imports_from_above():
    upward = [
        (str(path), name)
        for path in MODULES
        for name in imported(path)
        if name.partition(".")[0] == "clconv"
        and LEVEL.get([*name.split("."), ""][1], LEVEL["__init__"]) > LEVEL[layer_of(path)]
    ]
    assert not upward


def test_planning_does_not_touch_pyopencl():
    below = [path for path in MODULES if LEVEL[layer_of(path)] < LEVEL["runtime"]]
    below = [path for path in below if path.stem != "errors"]
    assert below
    assert not [path for path in below if any("pyopencl" in name for name in imported(path))]


def test_no_operation_computes_with_the_reference():
    users = {layer_of(p) for p in MODULES if any(".reference" in name for name in imported(p))}
    assert users == {"__init__", "reference", "tuning", "cli"}


@pytest.mark.parametrize("module", ["clconv", "clconv.ndimage", "clconv.compat.theano"])
def test_optional_dependencies_stay_unloaded(module):
    script = f"import sys, {module}; print(*{{'torch', 'dask', 'scipy'}} & set(sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not done.stdout.strip()
