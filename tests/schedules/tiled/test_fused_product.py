"""The product with an epilogue that is compiled in."""

from dataclasses import replace

import numpy as np
import pytest
import tiled_checks
from candidates import make_job, run
from helpers import assert_close

from clconv import reference
from clconv.core.epilogue import Epilogue
from clconv.core.expression import Expression
from clconv.core.formula import Formula, Term


@pytest.mark.oclgrind
def test_the_bias_is_not_read_past_filters_that_do_not_fill_a_vector(gpu_like, rng):
    job = make_job("forward", 1, 2, 3, (4, 4), (3, 3), padding=1)
    tanh = Expression(Formula((Term("tanh", ("source0",)),)))
    job = replace(job, epilogue=Epilogue(bias=True, expression=tanh))
    arrays = {name: rng.standard_normal(one.shape, "f") for name, one in job.inputs.items()}
    candidate = tiled_checks.named(job, tiled_checks.GENERIC)
    assert candidate.plan().steps[-1].params.plain_columns
    want = np.tanh(reference.conv(arrays["x"], arrays["w"], arrays["bias"], padding=1))
    assert_close(run(gpu_like, job, candidate, **arrays), want)
