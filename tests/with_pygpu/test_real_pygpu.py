"""One script on Debian's pygpu and on clconv, on the same device."""

import json
import subprocess

import pygpu_script
import pytest

import clconv
from clconv.compat import pygpu

SYSTEM_PYTHON = "/usr/bin/python3"
DEVICE = "opencl0:0"


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    path = tmp_path_factory.mktemp("pygpu") / "results.json"
    subprocess.run([SYSTEM_PYTHON, pygpu_script.__file__, DEVICE, path], check=True, timeout=300)
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def ours():
    return pygpu_script.results(pygpu, clconv.init(DEVICE))


@pytest.mark.parametrize("part", ["scale", "mirror", "atomics", "arrays"])
def test_the_same_code_gives_the_same_results(theirs, ours, part):
    assert ours[part] == theirs[part]


@pytest.mark.parametrize("name", pygpu_script.ATTRIBUTES)
def test_an_attribute_has_the_same_type_and_value(theirs, ours, name):
    kind, value = theirs["attributes"][name]
    if name.startswith("maxgsize"):
        # pygpu means this, and gives the largest size_t by mistake.
        value = repr(2**31 - 1)
    elif name == "ptr":
        value = ours["attributes"][name][1]
    assert ours["attributes"][name] == [kind, value]
