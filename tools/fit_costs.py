"""Fits the cost model of the default device's schedule to timings, and prints the fit's error.

It changes no file of the package: copy the constants that it prints into the schedule's rates.py.
"""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import clconv
from clconv.bench.layers import BUILT_IN, load_layers
from clconv.core.device import Device
from clconv.core.elements import Floats
from clconv.core.job import Job
from clconv.families.conv.job import PASSES
from clconv.families.registry import ranked
from clconv.schedules.vector.costs import RATED, VectorCandidate
from clconv.tuning.measure import timed_plans
from clconv.tuning.store import problem_key

#: The relative change of a constant by which its slope is found.
_NUDGE = 0.02
#: Moving a constant by a factor costs as much as one timing that is off by this power of it.
_STIFFNESS = 0.3
_ROUNDS = 6


class Problem:
    """A job's timed plans, and the model's estimates of them."""

    def __init__(self, job: Job, device: Device, seconds: Mapping[str, float]) -> None:
        self._job, self._device = job, device
        self._timed = [one for one in ranked(job, device) if one.label in seconds]
        self.seconds = np.array([seconds[one.label] for one in self._timed])

    def estimates(self) -> Floats:
        """Under the constants that are in force."""
        if any(isinstance(one, VectorCandidate) for one in self._timed):
            return np.array(
                [
                    one.reprice() if isinstance(one, VectorCandidate) else one.seconds
                    for one in self._timed
                ]
            )
        return self.ranking()

    def ranking(self) -> Floats:
        """The estimates that choose a plan. On a CPU they come before its search."""
        now = {one.label: one.seconds for one in ranked(self._job, self._device)}
        return np.array([now.get(one.label, one.seconds) for one in self._timed])


class Quality(NamedTuple):
    #: The root mean square of log(estimate / time), as a factor.
    error: float
    #: The time of the model's choice over that of the fastest plan; a geometric mean.
    regret: float

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> "Quality":
        chosen = [one.seconds[one.ranking().argmin()] / one.seconds.min() for one in problems]
        error = np.sqrt(np.mean(np.square(_residuals(problems))))
        return cls(float(np.exp(error)), float(np.exp(np.mean(np.log(chosen)))))

    def __str__(self) -> str:
        return f"estimates off by {self.error:.2f}x; choices take {self.regret:.3f}x the best time"


def _residuals(problems: Sequence[Problem]) -> Floats:
    return np.concatenate([np.log(one.estimates() / one.seconds) for one in problems])


def constants(rates: ModuleType) -> dict[str, float]:
    return {name: value for name, value in vars(rates).items() if name.isupper()}


@contextmanager
def in_force(rates: ModuleType, values: Mapping[str, float]) -> Iterator[None]:
    before = constants(rates)

    def change(to: Mapping[str, float]) -> None:
        vars(rates).update(to)
        for cached in RATED:
            cached.cache_clear()

    change(values)
    try:
        yield
    finally:
        change(before)


def fit(rates: ModuleType, problems: Sequence[Problem]) -> dict[str, float]:
    """Gauss-Newton on the constants' logarithms. Those that no timing bears on stay put."""
    start = constants(rates)

    def scaled(logs: Floats) -> dict[str, float]:
        return {name: float(start[name] * factor) for name, factor in zip(start, np.exp(logs))}

    def residuals(logs: Floats) -> Floats:
        with in_force(rates, scaled(logs)):
            return np.concatenate([_residuals(problems), _STIFFNESS * logs])

    logs = np.zeros(len(start))
    for _ in range(_ROUNDS):
        here = residuals(logs)
        slopes = [(residuals(logs + _NUDGE * one) - here) / _NUDGE for one in np.eye(len(start))]
        step = np.linalg.lstsq(np.transpose(slopes), -here, rcond=None)[0]
        trials = [logs + share * step for share in (0, 0.25, 0.5, 1)]
        logs = min(trials, key=lambda trial: float(np.square(residuals(trial)).sum()))
    return scaled(logs)


def report(rates: ModuleType, layers: Sequence[Sequence[Problem]]) -> None:
    """With several layers, also how a fit to every other one does on the rest."""
    problems = [problem for layer in layers for problem in layer]
    print(f"{sum(one.seconds.size for one in problems)} plans of {len(problems)} problems")
    print(f"before:    {Quality.of(problems)}")
    fitted = fit(rates, problems)
    with in_force(rates, fitted):
        print(f"fitted:    {Quality.of(problems)}")
    if len(layers) > 1:
        seen, unseen = ([one for layer in layers[half::2] for one in layer] for half in (0, 1))
        print(f"held out, before: {Quality.of(unseen)}")
        with in_force(rates, fit(rates, seen)):
            print(f"held out, fitted: {Quality.of(unseen)}")
    print(f"\nFor {rates.__name__}:")
    for name, old in constants(rates).items():
        if f"{fitted[name]:.2g}" != f"{old:.2g}":
            print(f"{name} = {float(f'{fitted[name]:.3g}')}  # from {old:g}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, help="a JSON file; what it holds is not timed again")
    parser.add_argument("--layers", nargs="*", default=(), help="parts of the layers' names")
    parser.add_argument("--file", type=Path, default=BUILT_IN, help="a file of layers")
    parser.add_argument("--batch-factor", type=int, default=1)
    parser.add_argument("--algorithm", default="auto", help="such as fft, which auto leaves out")
    given = parser.parse_args(arguments)

    context = clconv.get_default_context()
    timings = json.loads(given.timings.read_text()) if given.timings.exists() else {}
    layers = []
    for layer in tqdm(load_layers(given.file, given.layers), "timing", unit="layer"):
        problems = []
        for kind, layout in product(PASSES, ("channels_first", "channels_last")):
            job = layer.job(kind, layout, "float32", given.batch_factor, algorithm=given.algorithm)
            key = f"{context.device.name}: {problem_key(job)}"
            if key not in timings:
                timings[key] = timed_plans(job, context, float("inf"))[0].seconds
                given.timings.write_text(json.dumps(timings, indent=1))
            problems.append(Problem(job, context.device, timings[key]))
        layers.append(problems)
    report(import_module(f"clconv.schedules.{context.device.schedule}.rates"), layers)


if __name__ == "__main__":
    main()
