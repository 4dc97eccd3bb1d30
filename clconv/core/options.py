"""Options as people type them, turned into plain hashable values."""

import operator
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]
PerAxis: TypeAlias = SupportsIndex | Sequence[int] | NDArray[np.integer[Any]]
Padding: TypeAlias = str | PerAxis | Sequence[int | Sequence[int]]
#: The result of `plain`: an int, a lower-case name, or nested tuples of ints.
Plain: TypeAlias = "int | str | tuple[Plain, ...]"


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def integer(name: str, value: Any, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, got {number}")
    return number


def plain(name: str, value: Any) -> Plain:
    """`value` without lists, arrays or NumPy scalars, so that it can key a cache."""
    if type(value) is int:
        return value
    if type(value) is tuple and set(map(type, value)) == {int}:
        return value
    if isinstance(value, str):
        return value.lower()
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Iterable):
        return tuple(plain(name, entry) for entry in value)
    return integer(name, value)


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> Shape:
    """One integer for each of `rank` axes, from a single one or a sequence."""
    value = plain(name, value)
    entries = value if isinstance(value, tuple) else (value,) * rank
    if len(entries) != rank:
        raise ValueError(
            f"{name} must be an int or have {rank} entries, one per spatial axis; "
            f"got {len(entries)}: {value}"
        )
    numbers = tuple(integer(name, entry) for entry in entries)
    if min(numbers) < least:
        raise ValueError(f"{name} must be at least {least} on every axis, got {value}")
    return numbers


def shape_of(name: str, value: Any) -> Shape:
    """A whole array shape given as an argument."""
    entries = plain(name, value)
    if not isinstance(entries, tuple):
        raise TypeError(f"{name} must be a sequence of lengths, got {value!r}")
    return tuple(integer(f"each length in {name}", entry, 0) for entry in entries)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of `choices`, in any letter case."""
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def largest(limit: int, fits: Callable[[int], bool]) -> int:
    """The largest count up to `limit` that `fits`, which must be monotonic; at least 1."""
    low, high = 1, limit
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if fits(middle) else (low, middle - 1)
    return low


def switch(name: str, given: bool) -> bool:
    """Whether an option is on: by its argument, or by ``CLCONV_<NAME>=1``."""
    if not isinstance(given, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {given!r}")
    variable = f"CLCONV_{name.upper()}"
    if (text := os.environ.get(variable, "").strip()) not in ("", "0", "1"):
        raise ValueError(f"{variable} must be 0 or 1, got {text!r}")
    return bool(given) or text == "1"
