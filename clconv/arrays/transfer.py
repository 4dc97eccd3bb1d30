"""Moving values between the host and any view of a device array."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from pyopencl.array import Array

from clconv.arrays.creation import A, check_real, empty
from clconv.arrays.elementwise import assign
from clconv.arrays.events import events_before
from clconv.core.elements import BFLOAT16
from clconv.core.interchange import as_numpy
from clconv.driver.session import Session
from clconv.errors import driver_errors


def download(session: Session, source: Array) -> NDArray[Any]:
    if not source.flags.forc:
        source = copy_of(Array, session, source)
    host = np.empty(source.shape, source.dtype, _order(source))
    _copy(session, session.memory.read, source, host)
    return host


def unmasked(values: ArrayLike) -> NDArray[Any]:
    """``numpy.asarray``, which alone would drop a mask without a word."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise TypeError("the array has masked cells; choose their value with .filled()")
    return as_numpy(values)


def upload(session: Session, target: Array, values: ArrayLike) -> None:
    """``target[...] = values``, with conversion and broadcasting."""
    given = unmasked(values)
    check_real(given.dtype)
    # NumPy checks the range of Python's numbers, but cannot read a tensor of bfloat16.
    host = np.asarray(given if given.dtype == BFLOAT16 else values, target.dtype)
    if host.shape == target.shape and target.flags.forc:
        host = np.asarray(host, order=_order(target))
        _copy(session, session.memory.write, target, host)
    else:
        assign(session, target, copy_of(Array, session, host) if host.ndim else host.flat[0])


def copy_of(
    array_type: type[A],
    session: Session,
    a: ArrayLike | Array,
    dtype: DTypeLike | None = None,
    order: str = "C",
) -> A:
    """A dense copy of a host or device array."""
    source = a if isinstance(a, Array) else unmasked(a)
    array = empty(
        array_type, session, source.shape, source.dtype if dtype is None else dtype, order
    )
    if isinstance(source, Array):
        assign(session, array, source)
    else:
        upload(session, array, source)
    return array


def _order(array: Array) -> Literal["C", "F"]:
    return "C" if array.flags.c_contiguous else "F"


def _copy(session: Session, move: Callable[..., None], array: Array, host: NDArray[Any]) -> None:
    if array.size:
        with driver_errors(session.device.name):
            with session.lock:
                wait_for = events_before(session.queue, [array])
            # It blocks, so other threads may have the lock meanwhile.
            move(session.queue, host, array.base_data, array.offset, wait_for)
