"""Processes for whatever touches a driver.

A kernel's fault kills its context, and a driver can crash or hang. Only a new process is sure to
be clean.
"""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess
from typing import Any

from clconv.errors import BuildError, UnsupportedException

# A forked child cannot use its parent's driver.
_SPAWN = multiprocessing.get_context("spawn")
#: These are raised before anything is launched.
_HARMLESS = (BuildError, UnsupportedException)


class Failure(Exception):
    """A call raised, or its process died or did not answer."""


def describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def on_every_core() -> Pool:
    return _SPAWN.Pool(min(os.cpu_count() or 1, 16))


@contextmanager
def building_ahead(
    build: Callable[[Any], object], items: Sequence[Any], seconds: float
) -> Iterator[None]:
    """Fills the driver's disk cache on every core: one core would spend the whole run building."""
    deadline = time.monotonic() + seconds
    with on_every_core() as pool:
        # A build that fails here fails again in its row, which reports it.
        builds = pool.map_async(build, items, chunksize=1)
        yield
        builds.wait(max(deadline - time.monotonic(), 0))


def _serve(pipe: Connection) -> None:
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            function, arguments = pipe.recv()
            try:
                pipe.send(("done", function(*arguments)))
            except Exception as error:
                outcome = "refused" if isinstance(error, _HARMLESS) else "broken"
                pipe.send((outcome, describe_error(error)))


class Worker:
    """Calls functions in another process, which is replaced after a failure."""

    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, seconds: float, function: Callable[..., Any], *arguments: object) -> Any:
        process, pipe = self._running or self._start()
        try:
            pipe.send((function, arguments))
            late = ("broken", f"no answer in {seconds:.0f} s")
            outcome, value = pipe.recv() if pipe.poll(seconds) else late
        except (EOFError, OSError):
            process.join(5)
            outcome, value = "broken", f"the process died with status {process.exitcode}"
        if outcome == "done":
            return value
        if outcome == "broken":
            self.close()
        raise Failure(value)

    def close(self) -> None:
        if self._running:
            (process, pipe), self._running = self._running, None
            # An idle process ends by itself, and tidies up, once its pipe is closed.
            pipe.close()
            process.join(1)
            process.kill()
            process.join(5)

    def _start(self) -> tuple[BaseProcess, Connection]:
        near, far = _SPAWN.Pipe()
        process = _SPAWN.Process(target=_serve, args=(far,), daemon=True)
        process.start()
        far.close()
        self._running = process, near
        return self._running
