"""Timing a peer and clconv in turn, so that a noisy machine slows both alike."""

import statistics
import time

import numpy as np

#: Long enough for the last runner's threads to stop spinning.
PAUSE = 0.05


def medians(runners, repeats):
    """Each runner's median seconds. Call them once beforehand: the first call builds kernels."""
    seconds = [[] for _ in runners]
    for _ in range(repeats):
        for runner, times in zip(runners, seconds):
            time.sleep(PAUSE)
            start = time.perf_counter()
            runner()
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in seconds]


def verified(what, got, want, tolerance):
    """The largest error as a share of the largest value; exits if that passes `tolerance`."""
    error = float(np.abs(got - want).max() / np.abs(want).max())
    if not error <= tolerance:
        raise SystemExit(f"{what} is wrong: error {error:.1e}, past {tolerance:.0e}")
    return error
