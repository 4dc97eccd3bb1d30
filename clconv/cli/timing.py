"""How every benchmark takes its times."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean, median
from typing import Any

_LEAST_RUNS, _MOST_RUNS = 5, 41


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
    calls: Mapping[str, Callable[[], object]], seconds: float, pause: float = 0.0
) -> dict[str, float]:
    """Each call's median seconds. They take turns, so that all meet the same noise."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    deadline = time.perf_counter() + seconds
    for run in range(_MOST_RUNS):
        if run >= _LEAST_RUNS and time.perf_counter() > deadline:
            break
        for name, call in calls.items():
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: median(values) for name, values in times.items()}


def mean_ratio(rows: Iterable[Mapping[str, Any]]) -> float | None:
    ratios = [row["ratio"] for row in rows if row.get("ratio")]
    return geometric_mean(ratios) if ratios else None
