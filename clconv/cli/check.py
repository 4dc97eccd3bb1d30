"""Run every operation on the device, and compare it with the NumPy reference."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clconv
from clconv import reference
from clconv.cli.cases import Case
from clconv.cli.options import add_device_flags, open_context
from clconv.errors import GpuArrayException
from clconv.geometry.job import FLOAT64, tolerance
from clconv.geometry.layout import LAYOUTS
from clconv.geometry.options import Shape
from clconv.geometry.patches import columns_of, neibs_of
from clconv.reference.sampled import relative_error
from clconv.runtime.context import GpuContext

#: A note, (batch, channels, filters), size, window, and options.
_PROBLEMS: list[tuple[str, tuple[int, int, int], tuple[int, ...], int, dict[str, Any]]] = [
    ("3-D direct", (2, 24, 40), (6, 9, 18), 3, {"padding": 1, "algorithm": "direct"}),
    ("3-D Winograd", (2, 24, 40), (6, 9, 18), 3, {"padding": 1, "algorithm": "winograd"}),
    ("3-D im2col", (2, 6, 10), (6, 9, 11), 3, {"padding": 1, "algorithm": "im2col"}),
    ("3-D one channel", (1, 1, 1), (20, 30, 40), 5, {"padding": 2, "padding_mode": "reflect"}),
    ("2-D strided", (3, 16, 48), (31, 29), 3, {"stride": 2, "layout": "channels_last"}),
    ("2-D depthwise", (2, 36, 36), (30, 31), 3, {"groups": 36, "layout": "channels_last"}),
    ("1-D dilated", (4, 8, 24), (300,), 4, {"dilation": 3, "flip": True, "layout": "batch_last"}),
    ("2-D float16", (2, 24, 40), (17, 18), 3, {"algorithm": "direct", "dtype": "float16"}),
    ("2-D float64", (2, 24, 40), (17, 18), 3, {"algorithm": "direct", "dtype": "float64"}),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_flags(parser)
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="rows with this text"
    )


def conv_cases(rng: np.random.Generator) -> Iterator[Case]:
    for note, (batch, channels, filters), size, taps, given in _PROBLEMS:
        options = dict(given)
        dtype = options.pop("dtype", "float32")
        layout = LAYOUTS[options.get("layout", "channels_first")]
        w_shape = layout.join(filters, channels // options.get("groups", 1), (taps,) * len(size))
        x = rng.standard_normal(layout.join(batch, channels, size)).astype(dtype)
        w, bias = (rng.standard_normal(shape).astype(dtype) for shape in (w_shape, filters))
        dy = rng.standard_normal(reference.conv(x, w, **_meaning(options)).shape).astype(dtype)
        yield Case("conv", note, (x, w, bias), options)
        yield Case("conv_grad_input", note, (dy, w, x.shape), options)
        yield Case("conv_grad_weight", note, (x, dy, w_shape), options)
        if "stride" in options or "direct" in note:
            yield Case("conv_transpose", note, (dy, w), {**options, "activation": "relu"})
            yield Case("conv_grad_bias", note, (dy, w_shape), {"layout": layout.name})
    a, b = (rng.standard_normal((3, rows, 150), np.float32) for rows in (140, 70))
    yield Case("gemm", "batched, transposed", (a, b.swapaxes(1, 2)))


def pool_cases(rng: np.random.Generator) -> list[Case]:
    """Small enough for the reference, and large enough for the kernels that real work gets."""

    def draw(shape: Shape) -> NDArray[np.float32]:
        return rng.standard_normal(shape, np.float32)

    shape = (2, 8, 9, 22, 30)
    sliding: dict[str, Any] = {"stride": 2, "padding": 1}
    x, note = draw(shape), "window 3, stride 2, pad 1"
    dy = draw(reference.max_pool(x, 3, **sliding).shape)
    columns = draw(columns_of(shape, 3, **sliding).shape)
    neibs = draw(neibs_of(shape, 3, 1, "wrap_centered").shape)
    last = {"layout": "channels_last", "ceil_mode": True}
    return [
        Case("max_pool", note, (x, 3), sliding),
        Case("max_pool", "channels last, ceil mode", (x, 2), last),
        Case("max_pool_grad", note, (x, dy, 3), sliding),
        Case("max_pool_grad", "all ties", (x.round(), dy, 3), {**sliding, "ties": "all"}),
        Case("max_pool_grad", "dilated", (x, dy, 2), {**sliding, "dilation": 2}),
        Case("max_pool_rop", note, (x, draw(shape), 3), sliding),
        Case("avg_pool", note, (x, 3), {**sliding, "count_include_pad": False}),
        Case("avg_pool", "global", (x, shape[2:])),
        Case("avg_pool_grad", note, (dy, shape, 3), sliding),
        Case("im2col", note, (x, 3), sliding),
        Case("col2im", note, (columns, shape, 3), sliding),
        Case("images2neibs", "wrap_centered", (x, 3, 1, "wrap_centered")),
        Case("images2neibs_grad", "wrap_centered", (neibs, shape, 3, 1, "wrap_centered")),
        Case("neibs2images", "overlapping", (neibs, 3, shape, "half"), {"neib_step": 1}),
        Case("eye", "off the diagonal", (37, 50, 3)),
    ]


def _meaning(options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != "algorithm"}


def verdict(case: Case, context: GpuContext) -> tuple[bool, str]:
    """Whether the case passes, and its error or why it does not run."""
    if not context.device.has_double and any(
        isinstance(one, np.ndarray) and one.dtype == FLOAT64 for one in case.arguments
    ):
        return True, "skipped: the device has no float64"
    try:
        got = getattr(clconv, case.function)(*case.arguments, **case.options, context=context)
    except (GpuArrayException, MemoryError) as error:
        return False, f"FAILED: {error}"
    want = getattr(reference, case.function)(*case.arguments, **_meaning(case.options))
    pairs = list(zip(got, want)) if isinstance(got, tuple) else [(got, want)]
    errors = [relative_error(*pair) for pair in pairs]
    limits = [tolerance(one.dtype) if one.dtype.kind == "f" else 0.0 for one, _ in pairs]
    passed = all(error <= limit for error, limit in zip(errors, limits))
    return passed, f"{'ok' if passed else 'FAILED'}, relative error {max(errors):.1e}"


def run(args: argparse.Namespace) -> int:
    context, rng = open_context(args), np.random.default_rng(0)
    cases = [
        case
        for case in (*conv_cases(rng), *pool_cases(rng))
        if any(text in f"{case.function} {case.note}" for text in args.only)
    ]
    if not cases:
        raise ValueError(f"no row has any of {args.only} in its name")
    print(f"{context!r}".strip("<>"))
    failed = 0
    for case in cases:
        passed, text = verdict(case, context)
        failed += not passed
        print(f"{case.function:20} {case.note:36} {text}", flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed else 0
