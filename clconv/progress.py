"""A progress bar on standard error, small enough to spare the package a dependency."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
_WIDTH = 30


def track(items: Sequence[T], title: str, show: bool = True) -> Iterator[T]:
    """Yields `items`, redrawing the bar before each. In a log it writes a line per tenth."""
    start, tenths = time.monotonic(), -1
    for done in range(len(items) + 1):
        share = done / len(items) if items else 1.0
        on_terminal = show and sys.stderr.isatty()
        if on_terminal or (show and int(10 * share) > tenths):
            tenths = int(10 * share)
            bar = "#" * int(_WIDTH * share)
            line = f"{title} [{bar:.<{_WIDTH}}] {done}/{len(items)} {time.monotonic() - start:.0f}s"
            end = "\r" if on_terminal and done < len(items) else "\n"
            print(line, end=end, file=sys.stderr, flush=True)
        if done < len(items):
            yield items[done]
