"""Each kernel of a stencil on its own, at sizes below, at and above the edges of its tiles."""

import numpy as np
import pytest
import scipy.ndimage
from filter_checks import agree, ball, equal, image_of

import clconv
from clconv import ndimage
from clconv.core.device import described
from clconv.driver.cache import Cache
from clconv.families.filter import networks, passes, solver
from clconv.families.filter.job import FilterJob
from clconv.families.filter.networks import exchanges
from clconv.families.registry import modelled_plans
from clconv.ndimage.recipes import grey, linear
from clconv.ndimage.recipes.recipe import Output, Recipe, made


@pytest.fixture(params=["staging", "plain"])
def forced(request, ctx, monkeypatch):
    """A context on which one launch runs all the passes; or each has one, and stages nothing."""

    def plan(stencil, source, target, device, plain):
        if request.param == "plain":
            return passes.stencil_plan(stencil, source, target, device, True)
        return passes._staging(device)(passes.Part(stencil, source, target), device).plan()

    monkeypatch.setattr(solver, "stencil_plan", plan)
    monkeypatch.setattr(ctx, "executables", Cache(256))
    return ctx


@pytest.mark.parametrize("row", [1, 7, 8, 9, 23, 24, 25, 95, 96, 97, 130])
def test_rows_of_any_length(forced, row):
    for outer in ((3, 5), (4, 4), (9, 3)):
        image = image_of((*outer, row))
        agree("gaussian_filter", image, (0.5, 0.7, 2), mode="mirror", context=forced)
        equal("maximum_filter", image, (2, 14, 9), origin=(0, 3, -2), context=forced)


@pytest.mark.parametrize("taps", [2, 3, 4, 5, 12, 13, 14, 21, 22, 383, 384, 451])
def test_lines_of_any_length(forced, taps):
    for axis, shape in enumerate([(37, 2, 33), (2, 37, 33), (2, 3, 500)]):
        if taps < 100 or axis == 2:
            options = {
                "size": taps,
                "axis": axis,
                "mode": "constant",
                "cval": -1,
                "context": forced,
            }
            agree("uniform_filter1d", image_of(shape), **options)
            equal("minimum_filter1d", image_of(shape), **options)


@pytest.mark.parametrize("colours", [2, 3, 4, 9, 64, 65])
def test_pixels_of_any_width(forced, colours):
    image = image_of((6, 41, colours))
    # No tile of a GPU holds 13 pixels of 64 colours.
    sigma = 1 if colours == 64 else 1.5
    agree("gaussian_filter", image, (0.3, sigma, 0), mode="wrap", context=forced)
    equal("median_filter", image, (2, 3, 1), context=forced)


@pytest.mark.parametrize("short", [2, 3, 9, 15, 16])
def test_a_short_last_axis(forced, short):
    for image in (image_of((5, 70, short)), image_of((5, 70, short)).transpose(2, 0, 1)):
        for size in (3, (1, 3, 1), (1, 1, 14), (1, 14, 3)):
            agree("uniform_filter", image, size, mode="constant", cval=2, context=forced)
        equal("minimum_filter", image, footprint=ball(1), mode="wrap", context=forced)


@pytest.mark.slow
def test_indices_of_64_bits(forced, monkeypatch):
    monkeypatch.setattr("clconv.core.plan.NARROW_LIMIT", 0)
    passes.stencil_plan.cache_clear()
    image = image_of((5, 9, 35))
    agree("uniform_filter", image, (2, 3, 14), context=forced)
    equal("median_filter", image, 2, context=forced)
    equal("binary_fill_holes", image > 0, context=forced)
    passes.stencil_plan.cache_clear()


@pytest.mark.parametrize(
    ("make", "options", "shape"),
    [
        (linear.laplace, ("reflect", 0, None), (4,) * 10),
        (linear.gaussian, (0.3, 0, "reflect", 0, 4, None, None), (9,) * 7),
        (grey.extreme, ("min", False, None, ball(25), None, "reflect", 0, 0, None), (200,) * 3),
        (linear.uniform, ((4_000_001, 1), "reflect", 0, 0, None), (50, 50)),
    ],
)
def test_the_workers_scratch_is_bounded(make, options, shape):
    (steps,) = made(Recipe(len(shape), {"input": np.dtype("f")}, Output()), make, options).parts
    job = FilterJob(steps, shape, tuple(map(range, shape)), tuple(range(len(shape))))
    assert sum(next(modelled_plans(job, described("avx512"))).workspace) < 128 * 2**20


def test_footprints_with_runs_of_many_lengths(forced, rng):
    image = image_of((9, 15, 40))
    for footprint in (ball(3), ball(6, 2)[None], ball(6, 2)[:, None], rng.random((3, 4, 30)) < 0.9):
        equal("minimum_filter", image, footprint=footprint, mode="nearest", context=forced)
        weights = footprint * rng.standard_normal(footprint.shape)
        agree("correlate", image, weights, mode="nearest", context=forced)


@pytest.mark.oclgrind
def test_a_network(forced, monkeypatch):
    monkeypatch.setattr(networks, "_LEAST_RESULTS", 1)
    equal("rank_filter", image_of((3, 4, 9)), 4, footprint=ball(1), context=forced)


@pytest.mark.parametrize("taps", [3, 4, 7, 9, 12])
def test_a_network_finds_its_rank_among_all_zeros_and_ones(taps):
    """So it does among any values."""
    every = (np.arange(2**taps) >> np.arange(taps)[:, None] & 1).astype(bool)
    for rank in range(taps):
        wires = list(every)
        for low, high, keeps_low, keeps_high in exchanges(taps, rank):
            a, b = wires[low], wires[high]
            wires[low], wires[high] = a & b if keeps_low else None, a | b if keeps_high else None
        np.testing.assert_array_equal(wires[rank], np.sort(every, 0)[rank])


def test_many_tiles(ctx):
    image = image_of((70, 131, 257))
    equal("median_filter", image[:30, :, :99], 3, context=ctx)
    agree("gaussian_filter", np.asfortranarray(image), 1.5, context=ctx)
    equal("maximum_filter", image, (31, 17, 25), context=ctx)


@pytest.mark.parametrize("like", ["avx2", "h100"])
def test_a_separable_filter_is_one_launch(like):
    with clconv.profile() as runs:
        ndimage.sobel(image_of((140, 150, 160)), context=clconv.init(like=like))
    assert [len(run.kernels) for run in runs] == [1]


@pytest.mark.oclgrind
def test_tiny_images(forced, rng):
    image = rng.integers(0, 4000, (5, 11, 2)).astype("int16")
    options = {"mode": ["constant", "mirror", "wrap"], "output": "float32", "context": forced}
    agree("uniform_filter", image, (14, 3, 1), **options)
    agree("correlate1d", image, np.array([-3, 12, 17, 12, -3]) / 35, 1, "float32", context=forced)
    equal("maximum_filter", image_of((9, 9)).T, footprint=ball(3, 2), context=forced)
    agree("gaussian_laplace", image_of((3, 4)), 0.3, context=forced)
    equal("median_filter", image[:2, :5], (1, 3, 1), context=forced)


@pytest.mark.oclgrind
def test_a_tiny_hole(ctx):
    ring = np.pad(np.pad(np.zeros((1, 7), bool), 1, constant_values=True), 1)
    want = scipy.ndimage.binary_fill_holes(ring)
    np.testing.assert_array_equal(ndimage.binary_fill_holes(ring, context=ctx), want)
