"""The pooling and patch rows of ``clconv check`` and ``clconv bench``."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clconv import reference
from clconv.cli.cases import BandwidthRow, Case
from clconv.geometry.options import Shape
from clconv.geometry.patches import columns_of, neibs_of

#: The volumes of the bandwidth table, and its windows with their padding; each has stride 2.
SHAPE = (2, 64, 32, 56, 56)
WINDOWS = {2: 0, 3: 1}


def check_cases(rng: np.random.Generator) -> list[Case]:
    """Small enough for the reference, and large enough for the kernels that real work gets."""
    draw, shape = partial(_draw, rng), (2, 8, 9, 22, 30)
    sliding: dict[str, Any] = {"stride": 2, "padding": 1}
    x, note = draw(shape), _note(3, 1)
    dy = draw(reference.max_pool(x, 3, **sliding).shape)
    columns = draw(columns_of(shape, 3, **sliding).shape)
    neibs = draw(neibs_of(shape, 3, 1, "wrap_centered").shape)
    last = {"layout": "channels_last", "ceil_mode": True}
    return [
        Case("max_pool", note, (x, 3), sliding),
        Case("max_pool", "channels last, ceil mode", (x, 2), last),
        Case("max_pool_grad", note, (x, dy, 3), sliding),
        Case("max_pool_grad", "all ties", (x.round(), dy, 3), {**sliding, "ties": "all"}),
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


def bandwidth_rows(rng: np.random.Generator, shape: Shape = SHAPE) -> list[BandwidthRow]:
    """Pooling beside PyTorch, or NumPy without it, and patches beside NumPy."""
    x = _draw(rng, shape)
    try:
        import torch
    except ImportError:
        name, peer_of = "NumPy", _by_reference
    else:
        name, peer_of = "PyTorch", partial(_by_torch, torch, x)
    rows = [BandwidthRow(case, name, peer_of(case)) for case in _pool_cases(rng, x)]
    return rows + [row for taps in WINDOWS for row in _patch_rows(rng, x, taps)]


def _draw(rng: np.random.Generator, shape: Shape) -> NDArray[np.float32]:
    return rng.standard_normal(shape, np.float32)


def _note(taps: int, pad: int) -> str:
    return f"window {taps}, stride 2" + (f", pad {pad}" if pad else "")


def _pool_cases(rng: np.random.Generator, x: NDArray[Any]) -> Iterator[Case]:
    for taps, pad in WINDOWS.items():
        options, note = {"stride": 2, "padding": pad}, _note(taps, pad)
        dy = _draw(rng, x.shape[:2] + columns_of(x.shape, taps, **options).window.out)
        yield Case("max_pool", note, (x, taps), options)
        yield Case("max_pool_grad", note, (x, dy, taps), options)
        yield Case("avg_pool", note, (x, taps), options)
        yield Case("avg_pool_grad", note, (dy, x.shape, taps), options)
    yield Case("avg_pool", "global", (x, x.shape[2:]))


def _by_reference(case: Case) -> Callable[[], Any]:
    if not case.options:
        x = case.arguments[0]
        return lambda: x.mean((2, 3, 4), keepdims=True)
    return partial(getattr(reference, case.function), *case.arguments, **case.options)


def _by_torch(torch: Any, x: NDArray[Any], case: Case) -> Callable[[], Any]:
    """PyTorch's max gradient is handed the indices, which ours has to find."""
    images, functional, aten = torch.from_numpy(x), torch.nn.functional, torch.ops.aten
    if not case.options:
        return lambda: functional.adaptive_avg_pool3d(images, 1).numpy()
    window = [
        [n] * 3 for n in (case.arguments[-1], case.options["stride"], case.options["padding"])
    ]
    if case.function == "max_pool_grad":
        dy = torch.from_numpy(case.arguments[1])
        indices = functional.max_pool3d(images, *window, return_indices=True)[1]
        backward = aten.max_pool3d_with_indices_backward
        return lambda: backward(dy, images, *window, [1] * 3, False, indices).numpy()
    if case.function == "avg_pool_grad":
        dy = torch.from_numpy(case.arguments[0])
        return lambda: aten.avg_pool3d_backward(dy, images, *window, False, True, None).numpy()
    forward = getattr(functional, f"{case.function}3d")
    return lambda: forward(images, *window).numpy()


def _patch_rows(rng: np.random.Generator, x: NDArray[Any], taps: int) -> Iterator[BandwidthRow]:
    pad = WINDOWS[taps]
    options, note = {"stride": 2, "padding": pad}, _note(taps, pad)
    patches = columns_of(x.shape, taps, **options)
    columns, out = _draw(rng, patches.shape), patches.window.out

    def windows(images: NDArray[Any]) -> NDArray[Any]:
        """A view as (N, C, *positions, *taps)."""
        view = sliding_window_view(images, (taps,) * 3, (2, 3, 4), writeable=True)
        return view[:, :, ::2, ::2, ::2]

    def im2col() -> NDArray[Any]:
        padded = np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * 3) if pad else x
        return windows(padded).transpose(0, 1, 5, 6, 7, 2, 3, 4).reshape(patches.shape)

    def col2im() -> NDArray[Any]:
        padded = np.zeros(x.shape[:2] + patches.window.padded, x.dtype)
        cells, by_tap = windows(padded), columns.reshape(*x.shape[:2], -1, *out)
        for flat, tap in enumerate(np.ndindex(*patches.window.taps)):
            cells[(..., *tap)] += by_tap[:, :, flat]
        return padded[:, :, pad:-pad, pad:-pad, pad:-pad] if pad else padded

    def neibs() -> NDArray[Any]:
        return windows(x).reshape(-1, prod(patches.window.taps))

    yield BandwidthRow(Case("im2col", note, (x, taps), options), "NumPy", im2col)
    yield BandwidthRow(Case("col2im", note, (columns, x.shape, taps), options), "NumPy", col2im)
    case = Case("images2neibs", _note(taps, 0), (x, taps, 2, "ignore_borders"))
    yield BandwidthRow(case, "NumPy", neibs)
