from dataclasses import replace

import numpy as np
import pytest

import clconv
from clconv.core.device import described
from clconv.schedules.vector import costs, search


@pytest.fixture(scope="session")
def cpu():
    return clconv.init(like=replace(described("avx2"), compute_units=3))


@pytest.fixture(params=["cheapest", "random"])
def blocking(request, monkeypatch):
    """Small problems fit one block, so the loops over blocks are reached by choosing at random."""
    if request.param == "random":
        rng = np.random.default_rng(0)

        def any_rungs(cost, ladders):
            return tuple(int(rng.choice(ladder.rungs)) for ladder in ladders)

        monkeypatch.setattr(search, "descend", any_rungs)
        monkeypatch.setattr(costs, "_CYCLES_PER_WORKER", 1)
