"""The matrices are exact, and the error that they bring stays within what the manual says."""

from fractions import Fraction

import numpy as np
import pytest
from helpers import assert_close
from hypothesis import given, settings
from strategies import problems

import clconv
from clconv import reference
from clconv.bench.layers import load_layers
from clconv.core.elements import element
from clconv.families.conv.job import PASSES
from clconv.families.conv.sampled import sampled_error
from clconv.families.conv.winograd.emit import program
from clconv.families.conv.winograd.matrices import MAX_POINTS, axis_tiles
from clconv.families.conv.winograd.vector.transforms import GATHER_ROLES, WEIGHT_ROLES
from clconv.families.registry import ranked
from clconv.ops.execute import execute
from clconv.tuning.operands import random_inputs

AXIS_TILES = [tile for taps in range(1, MAX_POINTS + 1) for tile in axis_tiles(taps)]


@pytest.mark.parametrize("tile", AXIS_TILES, ids=str)
def test_matrices_are_exact(rng, tile):
    x, w = (
        np.array([Fraction(int(v)) for v in rng.integers(-99, 99, n)])
        for n in (tile.points, tile.taps)
    )
    got = np.array(tile.result) @ ((np.array(tile.filter) @ w) * (np.array(tile.image) @ x))
    assert list(got) == [x[i : i + tile.taps] @ w for i in range(tile.outputs)]


@pytest.mark.parametrize("tile", AXIS_TILES, ids=str)
def test_shared_terms_leave_each_matrix_as_it_is(rng, tile):
    for role in {*GATHER_ROLES, *WEIGHT_ROLES}:
        matrix = np.array(getattr(tile, role.rstrip("'")), float)
        matrix = matrix.T if role.endswith("'") else matrix
        inputs, steps = (
            rng.standard_normal(matrix.shape[1]),
            program(tile, role, element("float64")),
        )
        names = {f"v{i}": value for i, value in enumerate(inputs)}
        for name, expression in steps.shared:
            names[name] = eval(expression, {}, names)
        assert_close([eval(one, {}, names) for one in steps.outputs], matrix @ inputs)


@settings(max_examples=15)
@given(problems(stride=1, taps=(3,)))
def test_any_size_padding_and_layout(native, p):
    options = {**p.options, "algorithm": "winograd", "context": native}
    for name, operands in (
        ("conv", (p.x, p.w)),
        ("conv_grad_input", (p.dy, p.w, p.x.shape)),
        ("conv_grad_weight", (p.x, p.dy, p.w.shape)),
    ):
        want = getattr(reference, name)(*operands, **p.options)
        assert_close(getattr(clconv, name)(*operands, **options), want)


def test_a_wide_window_is_refused_with_the_reason():
    with pytest.raises(ValueError, match=r"at most 8 taps.*\(9,\)"):
        clconv.conv(np.ones((1, 20)), np.ones((1, 1, 9)), algorithm="winograd")


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", PASSES)
@pytest.mark.parametrize("layer", load_layers(), ids=lambda layer: layer.name)
def test_whatever_auto_may_pick_is_accurate(native, layer, kind, dtype):
    job = layer.job(kind, dtype=dtype)
    arrays = random_inputs(job)
    for candidate in ranked(job, native.device)[:4]:
        if "plain" not in candidate.label:
            plans = [candidate.plan()]
            (got,) = execute(
                job, arrays, None, native, values={"scale": 1}, planner=lambda *_, p=plans: p
            )
            assert sampled_error(job, arrays, got, 50) <= element(got.dtype).tolerance, (
                candidate.label
            )
