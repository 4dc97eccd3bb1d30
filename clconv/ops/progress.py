"""Progress bars."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

from clconv.core.pieces import Block, Partition

_PATIENCE_SECONDS = 1.0
T = TypeVar("T")
_title: ContextVar[str | None] = ContextVar("progress_title", default=None)


@contextmanager
def progress_bar(title: str = "clconv") -> Iterator[None]:
    """Within the block, long work draws a bar on standard error.

    That is a call that is cut into pieces, a network's build and windows, and deconvolution.

    Args:
        title: The text before the bar.
    """
    token = _title.set(str(title))
    try:
        yield
    finally:
        _title.reset(token)


@contextmanager
def no_progress_bar() -> Iterator[None]:
    """For the pieces of a piece, which the call's own bar already counts."""
    token = _title.set(None)
    try:
        yield
    finally:
        _title.reset(token)


def tracked(blocks: Partition, start: int = 0) -> Iterator[Block]:
    title, numbers = _title.get(), range(start, blocks.total)
    return map(blocks.block, numbers if title is None else tqdm(numbers, title, unit="piece"))


def counted(items: Collection[T], unit: str, wait: Callable[[], None]) -> Iterator[T]:
    """With a bar under `progress_bar`, which `wait` keeps in step with the device."""
    title = _title.get()
    for item in items if title is None else tqdm(items, title, unit=unit):
        yield item
        if title is not None:
            wait()


def shown(items: Collection[T], title: str, unit: str) -> Iterable[T]:
    """With a bar under `progress_bar`, and on a terminal if they take a while."""
    if asked := _title.get():
        return tqdm(items, f"{asked}: {title}", unit=unit)
    return tqdm(items, title, unit=unit, disable=None, delay=_PATIENCE_SECONDS, leave=False)
