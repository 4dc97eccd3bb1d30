"""The CPU's one-pass max gradient, at the edges of its vectors, boxes and ring."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import quick
from pool_checks import awkward, check

import clconv
from clconv import reference
from clconv.core.device import described
from clconv.families.pool import max_grad_sweep
from clconv.schedules import sliding

TIES = ("first", "all")
#: With their strides.
WINDOWS = [
    ((2, 1, 4), (3, 2, 1)),
    ((1, 3, 8), (1, 8, 3)),
    ((3, 8, 2), (1, 3, 8)),
    *((2, 2), (3, 1), (1, 2), (2, 3), (5, 2)),
]


@pytest.fixture(scope="module")
def vectors():
    return clconv.init(like=replace(described("avx2"), compute_units=3))


@pytest.fixture(autouse=True)
def small_problems_too(monkeypatch):
    monkeypatch.setattr(sliding, "SPECIALISE_FROM", 0)


def sweeps(ctx, ties, shape, window, dtype="float32", **options):
    """Checks the gradient, and that the sweep is what computed it."""
    with clconv.profile() as runs:
        check(ctx, f"grad {ties}", shape, window, dtype, **options)
    assert [run.plan for run in runs] == ["pool/max_grad sweep"]


@pytest.mark.parametrize("ties", TIES)
def test_rows_and_boxes(vectors, ties):
    options = {"stride": 2, "padding": 1}
    for width in (3, 7, 8, 15, 16, 17, 33):
        sweeps(vectors, ties, (2, 2, 4, 5, width), 3, **options)
    sweeps(vectors, ties, (1, 1, 53, 55, 171), 3, ceil_mode=True, **options)
    sweeps(vectors, ties, (30, 70, 3, 3, 5), 3, stride=2, padding=[(2, 0), (0, 2), (2, 2)])


@pytest.mark.parametrize("ties", quick(TIES, "first"))
@pytest.mark.parametrize("geometry", quick(WINDOWS, WINDOWS[0]), ids=str)
def test_other_windows(vectors, ties, geometry):
    window, stride = geometry
    widest = tuple(np.broadcast_to(window, 3) - 1)
    for shape in ((2, 2, 7, 9, 12), (1, 1, 31, 70, 67)):
        sweeps(vectors, ties, shape, window, stride=stride)
        sweeps(vectors, ties, shape, window, stride=stride, padding=widest, ceil_mode=True)


@pytest.mark.slow
@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("like", ["neon", "avx2", "avx512"])
def test_types_and_vector_widths(like, dtype, ties):
    ctx = clconv.init(like=like)
    for shape in ((2, 2, 4, 5, 7), (1, 2, 5, 60, 81), (1, 2, 5, 6, 32)):
        sweeps(ctx, ties, shape, 3, dtype, stride=2, padding=2)


@pytest.mark.parametrize("ties", TIES)
def test_a_result_written_past_the_cache(vectors, monkeypatch, rng, ties):
    """Only an aligned one is; the others must not fault."""
    monkeypatch.setattr(max_grad_sweep, "STREAM_FROM", 0)
    options = {"stride": 2, "padding": 1}
    x = awkward(rng, (3, 2, 5, 11, 32))
    dy = rng.integers(-9, 9, reference.max_pool(x, 3, **options).shape).astype("float32")
    want = reference.max_pool_grad(x, dy, 3, ties=ties, **options)
    for offset in (0, 1, 4, 16):
        block = vectors.array(np.full(offset + x.size + 16, 77, "float32"))
        out = block[offset:-16].reshape(x.shape)
        clconv.max_pool_grad(x, dy, 3, ties=ties, **options, out=out)
        np.testing.assert_array_equal(
            np.asarray(block), np.pad(want.ravel(), (offset, 16), constant_values=77)
        )


def test_a_gradient_that_is_not_finite_reaches_only_its_maximum(vectors, rng):
    x = rng.standard_normal((2, 2, 5, 6, 19), "float32")
    dy = awkward(rng, (2, 2, 3, 3, 10))
    with np.errstate(invalid="ignore"):
        want = reference.max_pool_grad(x, dy, 3, stride=2, padding=1)
    got = clconv.max_pool_grad(x, dy, 3, stride=2, padding=1, context=vectors)
    np.testing.assert_array_equal(got, want)


@pytest.mark.oclgrind
@pytest.mark.parametrize("ties", TIES)
def test_a_tiny_case(ties):
    """Four lanes: Oclgrind takes a vector that is built from eight for unset."""
    sweeps(clconv.init(like="neon"), ties, (2, 9, 3, 4, 9), 3, stride=2, padding=2)
