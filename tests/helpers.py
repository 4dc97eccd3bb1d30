"""What several test files share."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from clconv.core.elements import float_limits

DATA = Path(__file__).parent / "data"
CASES = DATA / "theano-cases"
TOLERANCE = {"float16": 2e-3, "bfloat16": 8e-3, "float32": 2e-5, "float64": 1e-12}
LEAK = {"float16": 2e-3, "bfloat16": 8e-3, "float32": 1e-3, "float64": 1e-9}


def quick(values, *kept):
    """pytest parameters, of which only `kept` are in the quick run."""
    return [v if v in kept else pytest.param(v, marks=pytest.mark.slow) for v in values]


def quick_rows(rows, *kept):
    """The same for several arguments."""
    return [row if row in kept else pytest.param(*row, marks=pytest.mark.slow) for row in rows]


def theano_cases(*ops):
    """pytest parameters: each case of these ops."""
    cases = json.loads((CASES / "cases.json").read_text())
    return [pytest.param(case, id=case["id"]) for case in cases if case["op"] in ops]


@cache
def _archive():
    return dict(np.load(CASES / "arrays.npz"))


def case_arrays(case):
    return {name: _archive()[f"{case['id']}/{name}"] for name in case["inputs"] + case["outputs"]}


def widened(array):
    """NumPy's assertions find no NaN in bfloat16, and would subtract in it."""
    array = np.asarray(array)
    return array.astype("float32") if array.dtype.name == "bfloat16" else array


def assert_equal(got, want, *message):
    np.testing.assert_array_equal(widened(got), widened(want), *message)


def assert_close(got, want, dtype=None):
    """Within the type's tolerance, as a share of the largest wanted value, in every cell."""
    got = np.asarray(got)
    assert got.shape == want.shape
    tolerance = TOLERANCE[np.dtype(dtype or got.dtype).name]
    got, want = widened(got), widened(want)
    scale = np.abs(want).max(initial=0) or 1
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def assert_local(got, want, scale):
    """`scale` is the sum of each window's absolute cells, times the filters' largest weight."""
    is_finite = np.isfinite(want.astype(got.dtype))
    assert_equal(got[~is_finite], want[~is_finite].astype(got.dtype))
    blank = scale == 0
    np.testing.assert_array_equal(got[blank], want[blank].astype(got.dtype))
    limits = float_limits(got.dtype)
    limit = LEAK[got.dtype.name] * scale + 2 * float(limits.eps) * abs(want)
    assert (abs(got - want) <= limit + float(limits.smallest_subnormal))[is_finite].all()


def small_integers(rng, shape, dtype="float32"):
    """Values whose direct sums are exact."""
    return rng.integers(-3, 4, shape).astype(dtype)


def transfers(monkeypatch, context):
    """The bytes of each copy, from here on."""
    sizes = {"write": [], "read": []}
    for name, found in sizes.items():

        def counted(queue, array, *args, move=getattr(context.memory, name), found=found):  # noqa: B008
            found.append(array.nbytes)
            move(queue, array, *args)

        monkeypatch.setattr(context.memory, name, counted)
    return sizes
