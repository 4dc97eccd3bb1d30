"""Runs SciPy's own tests of scipy.ndimage or scipy.signal, from its installed package, on clconv.

    python tools/scipy_tests.py ndimage|signal [arguments for pytest]

Prints the share that passes of the tests that reach clconv, and the others by kind. Fails if that
share is under 98%.
"""

import re
import sys
import tempfile
from collections import Counter
from functools import wraps
from importlib import import_module
from pathlib import Path

import pytest
import scipy

LEAST_SHARE = 0.98
FILES = {"ndimage": ("test_filters.py", "test_morphology.py"), "signal": ("test_signaltools.py",)}


class OnClconv:
    """A pytest plugin, which puts our functions in the place of SciPy's for each test."""

    def __init__(self, package):
        self.theirs, self.ours = (import_module(f"{one}.{package}") for one in ("scipy", "clconv"))
        self.calls, self.passed, self.failed = 0, 0, Counter()

    def pytest_sessionstart(self):
        # Before collection, since tests take functions as parameters.
        for name in self.ours.__all__:
            if hasattr(self.theirs, name):
                setattr(self.theirs, name, self.in_place_of(getattr(self.theirs, name)))

    def in_place_of(self, theirs):
        @wraps(theirs)
        def counted(*args, **kwargs):
            self.calls += 1
            return getattr(self.ours, theirs.__name__)(*args, **kwargs)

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


def main(package, *arguments):
    plugin = OnClconv(package)
    tests = Path(plugin.theirs.__file__).parent / "tests"
    with tempfile.TemporaryDirectory() as folder:
        # SciPy's tests take none of this project's settings.
        (settings := Path(folder, "pytest.ini")).touch()
        options = ["-q", "--tb=line", "-W", "ignore", "-c", str(settings), "--confcutdir", "/"]
        status = pytest.main(
            [*options, *(str(tests / name) for name in FILES[package]), *arguments], [plugin]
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
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
