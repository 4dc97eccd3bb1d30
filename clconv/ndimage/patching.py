"""SciPy's own functions on clconv, for programs and libraries that are not to be changed."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from clconv.core.elements import FLOAT64
from clconv.errors import GpuArrayException
from clconv.families.filter.launches import SHORT_ROW
from clconv.ndimage import binary, grey, linear
from clconv.ndimage.recipes.recipe import held
from clconv.ndimage.repeating import BATCH
from clconv.ndimage.running import memory_order
from clconv.ops.arguments import Context, resolve_context

_RANKS = (grey.median_filter, grey.percentile_filter, grey.rank_filter)
#: For each function, the least image on which clconv is quicker under the smallest usual window.
#: SciPy keeps those that repeat until nothing changes: on winding paths its method is the quicker.
_LEAST_CELLS: dict[Callable[..., Any], int] = {
    function: cells
    for cells, functions in {
        2**14: _RANKS,
        2**17: (
            linear.correlate, linear.convolve, linear.gaussian_filter, linear.uniform_filter,
            linear.sobel, linear.prewitt, linear.laplace, linear.gaussian_laplace,
            linear.gaussian_gradient_magnitude,
            grey.minimum_filter, grey.maximum_filter, grey.grey_erosion, grey.grey_dilation,
            grey.grey_opening, grey.grey_closing, grey.white_tophat, grey.black_tophat,
            grey.morphological_gradient, grey.morphological_laplace,
            binary.binary_erosion, binary.binary_dilation, binary.binary_opening,
            binary.binary_closing, binary.binary_hit_or_miss,
        ),
        2**19: (
            linear.correlate1d, linear.convolve1d, linear.gaussian_filter1d,
            linear.uniform_filter1d, grey.minimum_filter1d, grey.maximum_filter1d,
        ),
    }.items()
    for function in functions
}  # fmt: skip
#: The character codes of the types that SciPy's kernels take.
_SCIPY_TYPES = "?bBhHiIlLqQfdFD"

_lock = threading.Lock()
#: The context of each block that is open, in any thread, under a token of the block's own.
_open: dict[object, Context] = {}
#: Each changed function, and a copy of it as it was.
_originals: dict[FunctionType, FunctionType] = {}
#: SciPy's functions call each other, and a call that stays with SciPy stays there whole.
_within_scipy: ContextVar[bool] = ContextVar("within_scipy", default=False)


@contextmanager
def patch_scipy(*, context: Context = None) -> Iterator[None]:
    """Within the block, the filters and morphology of `scipy.ndimage` run on clconv.

    That holds in all threads, and however a function was imported. A call stays with SciPy if
    clconv refuses it, or would be the slower.

    Args:
        context: Where to run; by default the default context.
    """
    import scipy.ndimage

    token = object()
    with _lock:
        if not _open:
            for ours in _LEAST_CELLS:
                _redirect(inspect.unwrap(getattr(scipy.ndimage, ours.__name__)), ours)
        _open[token] = context
    try:
        yield
    finally:
        with _lock:
            del _open[token]
            while _originals and not _open:
                _restore(*_originals.popitem())


def _redirect(function: FunctionType, ours: Callable[..., Any]) -> None:
    """Changes the function itself, since other modules may hold it under names of their own."""
    original = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    _originals[function] = original
    function.__dict__["__signature__"] = inspect.signature(original)
    # The code is given SciPy's globals, so what it calls must come as a default.
    serve = partial(_serve, ours, original)
    function.__kwdefaults__ = {**(original.__kwdefaults__ or {}), "_clconv": serve}
    function.__code__ = _redirected.__code__


def _redirected(*args: Any, _clconv: Callable[..., Any], **kwargs: Any) -> Any:
    return _clconv(args, kwargs)


def _restore(function: FunctionType, original: FunctionType) -> None:
    function.__code__, function.__kwdefaults__ = original.__code__, original.__kwdefaults__
    del function.__dict__["__signature__"]


def _serve(
    ours: Callable[..., Any], theirs: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    contexts = list(_open.values())[-1:]
    try:
        if contexts and not _within_scipy.get() and _gains(ours, theirs, args, kwargs, *contexts):
            return ours(*args, **kwargs, context=contexts[0])
    except (TypeError, ValueError, MemoryError, GpuArrayException):
        # No input has been written to. SciPy serves the call, or raises its own error.
        pass
    token = _within_scipy.set(True)
    try:
        return theirs(*args, **kwargs)
    finally:
        _within_scipy.reset(token)


def _gains(
    ours: Callable[..., Any], theirs: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any],
    context: Context,
) -> bool:  # fmt: skip
    image = args[0] if args else kwargs.get("input")
    if not isinstance(image, np.ndarray) or image.size < _LEAST_CELLS[ours]:
        return False
    # SciPy ranks a line's cells in a heap, and iterates only near the cells that last changed.
    iterations = inspect.signature(theirs).bind(*args, **kwargs).arguments.get("iterations", 1)
    most = BATCH if image.shape[memory_order(image)[-1]] > SHORT_ROW else 1
    if (ours in _RANKS and image.ndim == 1) or not 1 <= iterations <= most:
        return False
    # Such a device would round the cells first.
    is_rounded = held(image.dtype) == FLOAT64 and not resolve_context(context, []).device.has_double
    return image.dtype.char in _SCIPY_TYPES and not is_rounded
