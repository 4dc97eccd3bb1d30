"""Runs SciPy's own tests of scipy.ndimage, from its installed package, on clconv.ndimage.

Prints the share that passes of the tests that reach clconv, and the others by kind. Fails if that
share is under 98%. Arguments go to pytest.
"""

import re
import sys
import tempfile
from collections import Counter
from functools import wraps
from pathlib import Path

import pytest
import scipy.ndimage

import clconv.ndimage

LEAST_SHARE = 0.98
FILES = ("test_filters.py", "test_morphology.py")
NAMES = [name for name in clconv.ndimage.__all__ if hasattr(scipy.ndimage, name)]


class OnClconv:
    """A pytest plugin, which puts our functions in the place of SciPy's for each test."""

    def __init__(self):
        self.calls, self.passed, self.failed = 0, 0, Counter()

    def pytest_sessionstart(self):
        # Before collection, since tests take functions as parameters.
        for name in NAMES:
            setattr(scipy.ndimage, name, self.in_place_of(getattr(scipy.ndimage, name)))

    def in_place_of(self, theirs):
        @wraps(theirs)
        def counted(*args, **kwargs):
            self.calls += 1
            return getattr(clconv.ndimage, theirs.__name__)(*args, **kwargs)

        # SciPy's marks look up what each function can take.
        table = sys.modules["scipy._lib._array_api"].xp_capabilities_table
        if theirs in table:
            table[counted] = table[theirs]
        return counted

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and self.calls and not report.skipped:
            self.passed += report.passed
            self.failed.update([re.sub(r".*::|\[.*", "", report.nodeid)] * report.failed)
        self.calls = 0


def main(arguments):
    plugin, tests = OnClconv(), Path(scipy.ndimage.__file__).parent / "tests"
    with tempfile.TemporaryDirectory() as folder:
        # SciPy's tests take none of this project's settings.
        (settings := Path(folder, "pytest.ini")).touch()
        options = ["-q", "--tb=line", "-W", "ignore", "-c", str(settings), "--confcutdir", "/"]
        status = pytest.main(
            [*options, *(str(tests / name) for name in FILES), *arguments], [plugin]
        )
    total = plugin.passed + plugin.failed.total()
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) or not total:
        return "the tests did not run"
    for name, count in plugin.failed.most_common():
        print(f"{count:5} failed: {name}")
    share = plugin.passed / total
    print(f"SciPy {scipy.__version__}: {plugin.passed} of {total} pass, {share:.1%}")
    return share < LEAST_SHARE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
