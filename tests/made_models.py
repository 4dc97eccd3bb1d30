"""Running networks that are written with graph.make, beside their meaning in NumPy."""

import numpy as np
from helpers import widened

from clconv.core.device import described
from clconv.core.job import Operand
from clconv.graph.cases import MadeModel
from clconv.graph.runner import Runner

LIMITS = {"float16": 1e-2, "bfloat16": 8e-2, "float32": 1e-4, "float64": 1e-11}


def runner_of(function, x, ctx=None):
    return Runner(MadeModel(function, Operand(x.shape, x.dtype)), None, ctx)


def check(ctx, function, shape, dtype="float32", x=None):
    """Every output agrees with the reference. It gives the compiled network."""
    x = np.random.default_rng(1).standard_normal(shape).astype(dtype) if x is None else x
    runner, before = runner_of(function, x, ctx), x.copy()
    results = runner.run(ctx, {"x": x})
    for got, want in zip(results, runner.model.reference(x), strict=True):
        assert got.shape == want.shape and got.flags.c_contiguous
        limit = LIMITS.get(got.dtype.name, 0) * np.abs(want).max(initial=0)
        np.testing.assert_allclose(widened(got), want, 0, limit, err_msg=str(texts(runner.latest)))
    np.testing.assert_array_equal(x, before)
    return runner.latest


def compiled(function, shape, like="avx2", dtype="float32"):
    given = Operand(shape, np.dtype(dtype))
    return runner_of(function, given).compiled({"x": given}, described(like))


def texts(network):
    return [step.text for step in network.steps]
