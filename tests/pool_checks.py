"""Comparing the pooling functions with the reference."""

import numpy as np
from helpers import assert_close, small_integers

import clconv
from clconv import reference

OPERATIONS = ("max", "indices", "grad first", "grad all", "rop first", "rop all", "avg", "avg_grad")


def awkward(rng, shape, dtype="float32"):
    """Many ties, and some NaN and infinities."""
    x = small_integers(rng, shape, dtype)
    if x.dtype.kind == "f":
        draw = rng.random(shape)
        x[draw < 0.25], x[draw < 0.03], x[draw < 0.02] = -np.inf, np.inf, np.nan
    return x


def check(ctx, operation, shape, window, dtype="float32", **options):
    rng = np.random.default_rng(1)
    name, _, ties = operation.partition(" ")
    placing = {k: v for k, v in options.items() if k not in ("count_include_pad", "divisor")}
    x = awkward(rng, shape, dtype)
    dy = small_integers(rng, reference.max_pool(x, window, **placing).shape, dtype)
    function, arrays, extra = {
        "max": ("max_pool", (x,), {}),
        "indices": ("max_pool", (x,), {"return_indices": True}),
        "grad": ("max_pool_grad", (x, dy), {"ties": ties}),
        "rop": ("max_pool_rop", (x, small_integers(rng, shape, dtype)), {"ties": ties}),
        "avg": ("avg_pool", (small_integers(rng, shape, dtype),), {}),
        "avg_grad": ("avg_pool_grad", (dy, shape), {}),
    }[name]
    want = getattr(reference, function)(*arrays, window, **options, **extra)
    want = want if name == "indices" else (want,)
    # Dirty memory between guard bands.
    block = np.full(want[0].size + 128, 77, dtype)
    out = block[64:-64].reshape(want[0].shape)
    got = getattr(clconv, function)(*arrays, window, **options, **extra, out=out, context=ctx)
    assert (block[:64] == block[0]).all() and (block[-64:] == np.array(77).astype(dtype)).all()
    compare = assert_close if name.startswith("avg") else np.testing.assert_array_equal
    for one, wanted in zip(got if name == "indices" else (got,), want, strict=True):
        compare(one, wanted)
