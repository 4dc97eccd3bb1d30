"""What the tests of pooling and patches share."""

from functools import cache

import numpy as np
from helpers import assert_close, assert_equal, small_integers

import clconv
from clconv import reference
from clconv.core.elements import is_float
from clconv.schedules import sliding

OPERATIONS = ("max", "indices", "grad first", "grad all", "rop first", "rop all", "avg", "avg_grad")


def guarded_call(ctx, function, arguments, options, shape, dtype):
    """The function's result, written to dirty memory between guard bands."""
    dirt = np.array(77).astype(dtype)
    block = np.full(int(np.prod(shape)) + 128, dirt)
    out = block[64:-64].reshape(shape)
    result = getattr(clconv, function)(*arguments, **options, out=out, context=ctx)
    assert (block[:64] == dirt).all() and (block[-64:] == dirt).all()
    return result


def awkward(rng, shape, dtype="float32"):
    """Many ties, and some NaN and infinities."""
    x = small_integers(rng, shape, dtype)
    if is_float(x.dtype):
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
    got = guarded_call(ctx, function, (*arrays, window), options | extra, want[0].shape, dtype)
    compare = assert_close if name.startswith("avg") else assert_equal
    for one, wanted in zip(got if name == "indices" else (got,), want, strict=True):
        compare(one, wanted)


@cache
def _own_context():
    return clconv.init()


def specialised(monkeypatch):
    """A context that gives small problems the kernels of large ones."""
    monkeypatch.setattr(sliding, "SPECIALISE_FROM", 0)
    return _own_context()
