import numpy as np
import pytest
from helpers import assert_close
from hypothesis import given
from hypothesis import strategies as st
from strided_jobs import LAYOUTS, Placed, run, with_wide_indices

from clconv.families.norm.layer_job import LayerNormJob
from clconv.families.norm.layer_reference import layer_norm
from clconv.families.registry import modelled_plans

IMAGES = [("last", "slice"), ("slice", "planar"), ("planar", "planar")]


def check(ctx, x, layouts=("planar", "planar"), axis=1, planner=modelled_plans):
    """Gives the result and the shift."""
    scale, shift = np.random.default_rng(1).uniform(-2, 2, (2, x.shape[axis])).astype(x.dtype)
    source, target = Placed.of(x, layouts[0]), Placed(x.shape, x.dtype, layouts[1])
    job = LayerNormJob(x.shape, axis, source.pitches, target.pitches, x.dtype, 1e-5)
    lines = {"scale": Placed.of(scale, "planar", 1), "shift": Placed.of(shift, "planar", 2)}
    got = run(ctx, job, target, planner, source=source, **lines)
    assert_close(got, layer_norm(x, scale, shift, axis, 1e-5))
    return got, shift


def test_the_reference():
    x, scale, shift = np.array([[1.0], [7.0]]), np.array([5, 10]), np.array([0, 1])
    np.testing.assert_allclose(layer_norm(x, scale, shift, 0, 16), [[-3], [7]])


@pytest.mark.oclgrind
@pytest.mark.parametrize("shape", [(3, 37), (1, 5, 19)])
def test_tiny_lines(ctx, rng, shape):
    check(ctx, rng.standard_normal(shape, "float32"))


@pytest.mark.parametrize("length", [24, 96, 769, 4096, 8193, 1_000_003])
@pytest.mark.parametrize("mean", [0, 1000])
def test_rows(ctx, rng, length, mean):
    check(ctx, mean + rng.standard_normal((2 + 9000 // length, length), "float32"))


@pytest.mark.parametrize("channels", [1, 3, 16, 49])
@pytest.mark.parametrize("layouts", IMAGES)
def test_channels(ctx, rng, channels, layouts):
    check(ctx, rng.standard_normal((2, channels, 3, 5, 7), "float32") - 1000, layouts)


@pytest.mark.parametrize("shape", [(18, 41), (18, 9001), (1, 7, 18)])
def test_a_constant_line_gives_the_shift(ctx, rng, shape):
    values = 10.0 ** rng.uniform(-30, 38, (shape[0], 1, *shape[2:]))
    got, shift = check(ctx, np.broadcast_to(values, shape).astype("float32"))
    assert (np.moveaxis(got, 1, -1) == shift).all()


def test_a_first_cell_far_from_the_others_spoils_none(ctx, rng):
    x = rng.standard_normal((2, 100_000), "float32")
    x[:, 0] = 1e4
    got, shift = check(ctx, x)
    scale = np.random.default_rng(1).uniform(-2, 2, x.shape[1])
    assert np.abs(got - layer_norm(x, scale, shift, 1, 1e-5))[:, 1:].max() < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("channels", [3, 21, 600])
@pytest.mark.parametrize("layouts", IMAGES)
def test_other_types(ctx, rng, dtype, channels, layouts):
    check(ctx, (1000 + rng.standard_normal((2, channels, 3, 19))).astype(dtype), layouts)


@pytest.mark.slow
@given(st.lists(st.sampled_from([1, 2, 5, 16, 19]), min_size=1, max_size=4), st.data())
def test_any_axis_in_any_layout(ctx, shape, data):
    layouts = [data.draw(st.sampled_from(LAYOUTS)) for _ in range(2)]
    x = np.random.default_rng(0).standard_normal(shape, "float32")
    check(ctx, x, layouts, data.draw(st.integers(0, len(shape) - 1)))


@pytest.mark.slow
def test_64_bit_indices(ctx, rng):
    check(ctx, rng.standard_normal((1, 3, 37), "float32"), axis=2, planner=with_wide_indices)
