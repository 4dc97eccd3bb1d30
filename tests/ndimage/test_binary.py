"""Binary morphology equals SciPy's."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.ndimage
from filter_checks import ball, equal, origins
from helpers import transfers
from hypothesis import given, settings
from hypothesis import strategies as st

import clconv
from clconv import ndimage

REPEATED = ["binary_erosion", "binary_dilation", "binary_opening", "binary_closing"]


def speckles(shape, share, seed=0):
    return np.random.default_rng(seed).random(shape) < share


@st.composite
def problems(draw):
    ndim, seed = draw(st.integers(1, 3)), draw(st.integers(0, 99))
    shape, taps = ([draw(st.integers(*ends)) for _ in range(ndim)] for ends in ((5, 19), (1, 4)))
    structure = speckles(taps, draw(st.sampled_from([0.6, 1])), seed)
    mask = speckles(shape, 0.7, seed + 1) if draw(st.booleans()) else None
    return speckles(shape, draw(st.sampled_from([0.05, 0.5, 0.95])), seed), structure, mask


@settings(max_examples=100)
@given(problems(), st.sampled_from(REPEATED), st.sampled_from([1, 2, 16, 17, 35, 0]), st.data())
def test_erosions_and_dilations(ctx, problem, name, iterations, data):
    image, structure, mask = problem
    origin = origins(data, structure.shape)
    # Without its centre, a structure may never settle.
    structure[tuple(n // 2 + shift for n, shift in zip(structure.shape, origin))] |= not iterations
    options = {"mask": mask, "origin": origin, "border_value": data.draw(st.integers(0, 1))}
    equal(name, image, structure, iterations, brute_force=True, **options, context=ctx)


@given(problems())
def test_the_others(ctx, problem):
    image, structure, mask = problem
    equal("binary_hit_or_miss", image, structure, context=ctx)
    equal("binary_hit_or_miss", image, None, ~ball(1, image.ndim), origin2=1, context=ctx)
    equal("binary_propagation", image, None, mask, context=ctx)
    equal("binary_fill_holes", image, context=ctx)
    equal("binary_fill_holes", image, np.ones(3), axes=[-1], context=ctx)


def test_a_winding_path_takes_a_round_for_each_turn_and_not_for_each_cell(ctx):
    mask = np.ones((9, 3000), bool)
    mask[1::4, :-1] = mask[3::4, 1:] = False
    seed = np.zeros_like(mask)
    seed[0, 0] = True
    with clconv.profile() as runs:
        got = ndimage.binary_propagation(seed, mask=mask, context=ctx)
    np.testing.assert_array_equal(got, mask)
    assert len(runs) < 40


def test_a_cpu_follows_an_oblique_path_in_one_round():
    mask = np.eye(200, dtype=bool)[::-1]
    seed = mask & (np.arange(200) == 77)
    with clconv.profile() as runs:
        got = ndimage.binary_propagation(
            seed, np.ones((3, 3)), mask, context=clconv.init(like="avx2")
        )
    np.testing.assert_array_equal(got, mask)
    assert len(runs) < 8


def test_any_cell_but_zero_is_true():
    image = np.array([[0, -0.0, 0.25, np.nan, 1e-320, -3, 0]])
    equal("binary_erosion", image, [[1]])
    equal("binary_erosion", image.astype("f4"), [[1, 1]], mask=np.arange(7)[None] * 256 % 512)
    # As Pillow stores them.
    bright = np.array([0, 255, 255, 2, 0], "u1").view(bool)
    assert ndimage.binary_erosion(bright).view("u1").tolist() == [0, 0, 1, 0, 0]


def test_a_structure_without_its_centre():
    image = np.array([0, 1, 0, 0, 0, 0, 0], bool)
    equal("binary_dilation", image, [0, 0, 1], 0)
    equal("binary_erosion", image, [0, 0, 0])
    equal("binary_dilation", image, [1, 0, 1], 101)
    assert ndimage.binary_dilation(image, [1, 0, 1], 10**15 + 1).tolist() == [1, 0] * 3 + [1]
    with pytest.raises(ValueError, match="never settles"):
        ndimage.binary_dilation(image, [1, 0, 1], 0)


@pytest.mark.parametrize("iterations", [2, 0])
def test_outputs(native, iterations):
    image = speckles((9, 12), 0.2)
    options = {"iterations": iterations, "mask": speckles((12, 9), 0.6, 1).T}
    want = scipy.ndimage.binary_dilation(image, **options)
    for out in (np.empty((9, 12), "f4"), native.empty((9, 12), bool), image):
        assert ndimage.binary_dilation(image, output=out, **options) is out
        np.testing.assert_array_equal(np.asarray(out), want)


def test_only_a_flag_leaves_the_device_in_each_round(ctx, monkeypatch):
    image = ctx.array(speckles((20, 30), 0.5))
    moved = transfers(monkeypatch, ctx)
    assert isinstance(ndimage.binary_fill_holes(image), clconv.GpuArray)
    assert (moved["write"], set(moved["read"])) == ([], {1})


def test_in_blocks(native, monkeypatch):
    monkeypatch.setattr(native, "device", replace(native.device, max_buffer=2500))
    image, mask = speckles((25, 20, 12), 0.6), speckles((25, 20, 12), 0.5, 1)
    equal("binary_closing", image, iterations=2, mask=mask)
    equal("binary_fill_holes", image)
    equal("binary_propagation", speckles(mask.shape, 0.001), mask=np.asfortranarray(mask))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"iterations": 1.5}, TypeError, "iterations must be an integer"),
        ({"structure": [1, 1]}, RuntimeError, "structure must have 2 axes"),
        ({"structure": [[]], "iterations": 0}, RuntimeError, "must not be empty"),
        ({"mask": np.ones((4, 5))}, RuntimeError, "mask must have the input's shape"),
        ({"origin": 2}, ValueError, "origin must be -1 to 1"),
    ],
)
def test_errors(options, error, message):
    with pytest.raises(error, match=message):
        ndimage.binary_erosion(np.ones((4, 4)), **options)
