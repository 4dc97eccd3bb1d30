"""How every benchmark takes its times."""

import os
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

_MOST_RUNS = 41


def load_torch() -> Any:
    """PyTorch, or None if it is not installed."""
    # Otherwise its threads spin after each call, on the cores that the next contender needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        import torch
    except ImportError:
        return None
    return torch


def alternate(
    calls: Mapping[str, Callable[[], object]], seconds: float, pause: float = 0.0, runs: int = 5,
    spins: Mapping[str, float] | None = None,
) -> dict[str, float]:  # fmt: skip
    """Each call's median seconds. They take turns, so that all meet the same noise.

    There are `runs` turns, and more while `seconds` last. Each call is preceded by `pause`.
    `spins` has the seconds for which a call's threads stay busy after it; those are waited out.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    deadline = time.perf_counter() + seconds
    for run in range(max(runs, _MOST_RUNS)):
        if run >= runs and time.perf_counter() > deadline:
            break
        for name, call in calls.items():
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            call()
            end = time.perf_counter()
            times[name].append(end - start)
            # Awake, since a core that has slept would start the next call slowly.
            while time.perf_counter() < end + (spins or {}).get(name, 0.0):
                pass
    return {name: median(values) for name, values in times.items()}
