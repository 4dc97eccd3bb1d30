"""One row of the table is all that an activation needs."""

from dataclasses import replace

import numpy as np
import pytest
from candidates import check_candidate, make_job
from helpers import quick

import clconv
from clconv.core import epilogue
from clconv.core.epilogue import Activation, Epilogue
from clconv.families.registry import ranked


def test_its_meaning_in_numpy():
    finish = Epilogue(bias=True, activation="relu", alpha="scale", beta=0.5)
    got = finish.reference([1, -9, np.nan], bias=1, old=4, values={"scale": 2})
    np.testing.assert_array_equal(got, [5, 0, np.nan])


def test_the_old_value_is_not_read_unless_it_counts():
    assert Epilogue().reference([1.0], old=np.nan) == [1]


@pytest.mark.parametrize("like", [None, "h100"])
@pytest.mark.parametrize("algorithm", quick(["direct", "winograd", "im2col"], "direct"))
def test_a_new_activation_reaches_every_algorithm(monkeypatch, like, algorithm):
    halved = Activation("{x} * ({kind})(0.5f)", lambda x: x / 2)
    monkeypatch.setitem(epilogue.ACTIVATIONS, "halved", halved)
    ctx = clconv.init(like=like)
    job = make_job("forward", 1, 16, 16, (10, 11), (3, 3), algorithm=algorithm)
    job = replace(job, epilogue=Epilogue.of(True, "halved"))
    check_candidate(ctx, job, ranked(job, ctx.device)[0])
