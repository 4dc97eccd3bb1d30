import numpy as np
import pytest
from helpers import assert_close, small_integers

import clconv
from clconv.families.gemm.job import GemmJob
from clconv.families.gemm.solver import candidates
from clconv.ops.execute import execute


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((4, 5), (5, 3)),
        ((5,), (5, 3)),
        ((2, 4, 5), (5,)),
        ((5,), (5,)),
        ((2, 1, 3, 4, 5), (3, 1, 5, 6)),
        ((3, 0), (0, 4)),
        ((0, 3, 2), (2, 4)),
        ((3, 70, 90), (90, 130)),
    ],
)
def test_broadcasts_as_matmul_does(ctx, rng, a_shape, b_shape):
    a, b = small_integers(rng, a_shape), small_integers(rng, b_shape)
    got = clconv.gemm(a, b, context=ctx)
    assert got.shape == (a @ b).shape
    np.testing.assert_array_equal(got, a @ b)


def test_alpha_and_beta(ctx, rng):
    a, b, c = small_integers(rng, (3, 90, 90))
    out = c.copy()
    assert clconv.gemm(a, b, alpha=2, beta=-3, out=out, context=ctx) is out
    np.testing.assert_array_equal(out, 2 * a @ b - 3 * c)
    out[:] = np.nan
    np.testing.assert_array_equal(clconv.gemm(a, b, out=out, context=ctx), a @ b)


def test_transposed_views_are_not_copied(ctx, rng):
    a, b = small_integers(rng, (90, 70)), small_integers(rng, (80, 90))
    with clconv.profile() as runs:
        got = clconv.gemm(ctx.array(a).T, ctx.array(b).T)
    np.testing.assert_array_equal(np.asarray(got), a.T @ b.T)
    assert [run.algorithm for run in runs] == ["gemm"]


def check_every_candidate(ctx, rng, rows, columns, depth, dtype, transposed):
    dtype = np.dtype(dtype)
    job = GemmJob((2, rows, depth), (depth, columns), *transposed, dtype, True)
    arrays = {
        name: rng.standard_normal(one.shape).astype(dtype) for name, one in job.inputs.items()
    }
    a, b = (m.swapaxes(-1, -2) if swap else m for m, swap in zip(arrays.values(), transposed))
    (product,) = job.products()
    for candidate in candidates(product, ctx.device):
        out, plans = np.ones((2, rows, columns), dtype), [candidate.plan()]
        execute(
            job, arrays, out, ctx, values={"alpha": 0.5, "beta": 2}, planner=lambda *_, p=plans: p
        )
        assert_close(out, 0.5 * a.astype(float) @ b + 2)


@pytest.mark.parametrize("transposed", [(False, False), (True, True)])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (5, 15, 7), (6, 16, 384), (7, 17, 385), (203, 99, 800), (1100, 600, 9)]
)
def test_cpu_tile_edges(native, rng, sizes, transposed):
    check_every_candidate(native, rng, *sizes, "float32", transposed)


@pytest.mark.parametrize(
    "dtype", ["float16", pytest.param("bfloat16", marks=pytest.mark.slow), "float64"]
)
def test_types(native, rng, dtype):
    check_every_candidate(native, rng, 40, 50, 60, dtype, (True, False))


@pytest.mark.oclgrind
def test_tiny(native, rng):
    check_every_candidate(native, rng, 7, 9, 10, "float32", (False, True))


def test_errors():
    with pytest.raises(ValueError, match=r"gemm: a \(2, 3\) has 3 columns, but b \(4, 2\) has 4"):
        clconv.gemm(np.ones((2, 3)), np.ones((4, 2)))
    with pytest.raises(ValueError, match="do not broadcast"):
        clconv.gemm(np.ones((2, 3, 3)), np.ones((3, 3, 3)))
    with pytest.raises(ValueError, match="needs out="):
        clconv.gemm(np.ones((2, 2)), np.ones((2, 2)), beta=1)
    with pytest.raises(TypeError, match="alpha must be a real number"):
        clconv.gemm(np.ones((2, 2)), np.ones((2, 2)), alpha=1j)
