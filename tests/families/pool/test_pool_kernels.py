"""Each pooling kernel on shapes below, at and above the edges of its vectors and shares."""

import numpy as np
import pytest
from helpers import quick
from pool_checks import OPERATIONS, check, specialised

import clconv
from clconv.core import plan
from clconv.core.elements import float_limits

vectors = pytest.fixture(specialised, name="vectors")


@pytest.mark.parametrize("operation", quick(OPERATIONS, "grad first", "avg", "avg_grad"))
def test_rows(vectors, operation):
    for width in (3, 7, 16, 17, 31, 56):
        check(vectors, operation, (2, 2, 4, 5, width), 3, stride=2, padding=1)
    check(vectors, operation, (1, 3, 70, 58), 3, stride=2, padding=1, ceil_mode=True)
    check(vectors, operation, (1, 2, 40001), 3, stride=2, padding=1)


@pytest.mark.slow
@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    ("window", "options"),
    [
        (2, {}),
        ((2, 3), {"stride": 1, "padding": [(1, 0), (2, 1)]}),
        ((3, 2), {"stride": 3, "ceil_mode": True}),
        ((2, 11), {"stride": (1, 2), "padding": (0, 10)}),
        ((1, 9), {"stride": 10}),
        ((2, 3), {"stride": 2, "dilation": (2, 3), "padding": 1}),
        ((2, 3), {"stride": 2, "dilation": 2, "padding": (0, 2)}),
    ],
)
def test_rows_of_other_windows(vectors, operation, window, options):
    if operation.startswith("avg"):
        options = {k: v for k, v in options.items() if k != "dilation"}
        options["count_include_pad"] = False
    for width in (12, 37):
        check(vectors, operation, (2, 2, 7, width), window, **options)


@pytest.mark.parametrize("operation", quick(OPERATIONS, "grad all"))
def test_vectors_along_the_inner_axis(vectors, operation):
    for inner in (16, 17, 40):
        options = {"stride": 2, "padding": 1}
        check(vectors, operation, (2, 4, 5, 6, inner), 3, layout="channels_last", **options)
        check(vectors, operation, (2, 5, 6, inner), 3, layout="batch_last", **options)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_floating_types(vectors, operation, dtype):
    options = {"stride": 2, "padding": 1, "ceil_mode": True}
    check(vectors, operation, (2, 2, 6, 38), 3, dtype, **options)
    check(vectors, operation, (2, 5, 6, 5), 3, dtype, layout="channels_last", **options)


@pytest.mark.parametrize(
    "dtype", quick(["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"], "int8")
)
def test_integers(vectors, dtype):
    check(vectors, "indices", (2, 2, 6, 38), 3, dtype, stride=2, padding=1)


@pytest.mark.parametrize("operation", quick(["avg", "max"], "avg"))
@pytest.mark.parametrize("dtype", quick(["float32", "float16", "bfloat16", "float64"], "float32"))
@pytest.mark.parametrize("layout", quick(["channels_first", "channels_last"], "channels_first"))
def test_global_pools(ctx, rng, operation, dtype, layout):
    for batch, channels, size in ((1, 1, (41, 43, 45)), (3, 500, (7, 7)), (2, 5, (9001,))):
        x = rng.uniform(1, 2, (batch, channels, *size)).astype(dtype)
        axes = tuple(range(2, x.ndim))
        want = (np.mean if operation == "avg" else np.max)(x.astype(float), axes, keepdims=True)
        if layout == "channels_last":
            x, want = np.moveaxis(x, 1, -1), np.moveaxis(want, 1, -1)
        got = getattr(clconv, f"{operation}_pool")(x, size, layout=layout, context=ctx)
        np.testing.assert_allclose(
            got.astype(float), want, rtol=max(4 * float(float_limits(x.dtype).eps), 1e-13)
        )


@pytest.mark.parametrize("dtype", quick(["float32", "float16", "bfloat16", "float64"], "float32"))
@pytest.mark.parametrize("shape", [(2, 700, 7, 7), (1, 3, 1, 2), *quick([(2, 1, 300, 301)])])
def test_the_gradient_of_a_global_mean(vectors, shape, dtype):
    check(vectors, "avg_grad", shape, shape[2:], dtype)


@pytest.mark.slow
@pytest.mark.parametrize("limit", [1, 1000], ids=["wide planes", "wide arrays"])
def test_64_bit_indices(vectors, monkeypatch, limit):
    """The limit is lowered, on a context that has planned nothing under the real one."""
    monkeypatch.setattr(plan, "NARROW_LIMIT", limit)
    ctx = clconv.init()
    for operation in ("indices", "grad first", "avg_grad"):
        check(ctx, operation, (2, 5, 9, 21), 3, stride=2, padding=1)
        check(ctx, operation, (1, 1, 40001), 3, stride=2, padding=1)
        check(ctx, operation, (2, 9, 11, 16), 3, stride=2, padding=1, layout="channels_last")


@pytest.mark.oclgrind
def test_every_template(vectors, gpu_like):
    check(vectors, "grad first", (1, 4, 5, 9), 3, stride=2, padding=2, dilation=(1, 2))
    check(vectors, "grad all", (1, 2, 5, 9), 3, stride=2, padding=2, dilation=(1, 2))
    check(vectors, "avg", (1, 2, 3, 13), (3, 13))
    check(vectors, "avg_grad", (1, 2, 3, 13), (3, 13))
    check(gpu_like, "grad first", (1, 2, 3, 4), 3, stride=2, padding=1)
