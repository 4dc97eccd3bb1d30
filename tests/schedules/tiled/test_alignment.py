"""Every vector that a tiled kernel loads or stores is aligned: a GPU's context dies of one that
is not. The addresses are worked out here from a launch's arguments, as the kernel does."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from candidates import make_job
from helpers import quick, small_integers
from tiled_checks import H100, KINDS, MEDIUM, check

import clconv
from clconv import reference
from clconv.core.elements import FLOAT_TYPES
from clconv.core.layout import LAYOUTS
from clconv.core.pieces import padded_cells
from clconv.core.window import PADDING_MODES
from clconv.families.gemm import solver as gemm
from clconv.families.gemm.job import Matrices, Product
from clconv.families.registry import ranked
from clconv.schedules.tiled.product import ProductParams


def walked(walk):
    """The offset and the code of each index."""
    index, offset, code = np.arange(walk.total), 0, 0
    for digit in walk.digits:
        index, steps = divmod(index, digit.length)
        offset, code = offset + steps * digit.pitch, code + steps * digit.code
    return offset, code


def addresses(pointer, matrix, bounds=None):
    """Of the first matrix of a batch, in elements. A cell that is not read is masked."""
    (row_offsets, row_codes), (offsets, codes) = walked(matrix.rows), walked(matrix.columns)
    offsets = pointer.offset + matrix.start.offset + row_offsets[:, None] + offsets
    codes, unread = matrix.start.code + row_codes[:, None] + codes, np.zeros(offsets.shape, bool)
    axes = zip(bounds.sign, bounds.shift, bounds.size, bounds.pitch) if bounds else ()
    for sign, shift, size, pitch in (axis for axis in axes if axis[0]):
        at = (codes >> shift & (2 * sign - 1)) - sign
        if bounds.mode:
            cells = padded_cells(-sign, sign, size, PADDING_MODES[bounds.mode])
            offsets = offsets + (cells[at + sign] - at) * pitch
        else:
            unread |= (at < 0) | (at >= size)
    return np.ma.array(offsets, mask=unread)


def assert_vectors(offsets, lanes, along_rows, further_pitches):
    """Each run of `lanes` cells is whole, dense and aligned, or is not read at all."""
    runs = offsets.T if along_rows else offsets
    assert runs.shape[1] % lanes == 0
    runs = runs.reshape(-1, lanes)
    assert (runs.mask == runs.mask[:, :1]).all()
    assert (runs - runs[:, :1] == np.arange(lanes)).filled(True).all()
    assert (runs[:, 0] % lanes == 0).filled(True).all()
    assert all(pitch % lanes == 0 for pitch in further_pitches)


def vector_accesses(launch):
    """Checks the launch, and names the kinds of vector that it has."""
    given, params = launch.arguments, launch.params
    if launch.template == "conv/direct/tiled/thin" and params.slide.width in (2, 4):
        assert (
            given["w"].offset % params.slide.width == given["to"].channels % params.slide.width == 0
        )
        yield "thin weights"
    if launch.template == "tiled/repack":
        assert given["copy"].offset * given["copy"].dtype.itemsize % 16 == 0
    if not isinstance(params, ProductParams):
        return
    for name, feeder, bounds in (("a", params.a, given["bounds"]), ("b", params.b, None)):
        if launch.template == "tiled/tensor_product":
            lanes = 16 // feeder.dtype.itemsize
            yield f"chunks of {name}" + " in place" * (given[name].buffer in "xyab")
        else:
            lanes = 1 if feeder.gathers else feeder.lanes
        if lanes > 1:
            matrix = given[f"{name}_map"]
            offsets = addresses(given[name], matrix, bounds)
            assert_vectors(offsets, lanes, feeder.along_rows, matrix.batch_pitch)
            assert given["grid"].run % lanes == 0
            padded = bounds and bounds.guards
            yield f"{name} under {PADDING_MODES[bounds.mode]}" if padded else name
    if given["grid"].vectors:
        grid, to = given["grid"], given["to"]
        pitches = (*to.batch_pitch, grid.part_pitch * (grid.parts > 1))
        assert_vectors(
            addresses(given["c"], to), params.atom.lanes, params.atom.along_rows, pitches
        )
        yield "c"


def checked(candidates, problem):
    seen = Counter()
    for candidate in candidates:
        try:
            for launch in candidate.plan().steps:
                seen.update(vector_accesses(launch))
        except AssertionError as error:
            raise AssertionError(f"{candidate.label} on {problem}") from error
    return seen


def any_h100(rng):
    """With or without TF32, and at times with so little room that operands are cut into boxes."""
    return replace(H100, tf32=rng.random() < 0.7, max_buffer=int(rng.choice([2**30, 2**30, 2**13])))


def nearly_aligned_job(rng, kind, mode):
    """Most numbers suit vectors, so that the few which do not are all that stands in their way."""
    rank, groups = int(rng.integers(1, 4)), int(rng.choice([1, 1, 2, 3]))

    def each_axis(slower, last):
        return [*map(int, rng.choice(slower, rank - 1)), int(rng.choice(last))]

    taps, stride = each_axis([1, 1, 1, 3], [1, 2, 4, 4]), each_axis([1, 2, 4, 4], [1, 2, 4, 4])
    padding = zip(*(each_axis([0, 1, 2, 4, 4], [0] * 6 + [1, 4]) for _ in "lh"))
    channels, filters = (groups * int(n) for n in rng.choice([1, 2, 3, 4, 4, 6, 8], 2))
    return make_job(
        kind, int(rng.choice([1, 3, 4])), channels, filters,
        each_axis([3, 4, 4], [4, 5, 6, 7, 10, 16, 17]), taps,
        stride=stride, padding=list(padding), padding_mode=mode, groups=groups,
        flip=rng.random() < 0.2, layout=rng.choice(["channels_first", *LAYOUTS]),
        dtype=rng.choice(["float16", "float32", "float64"]),
        algorithm=rng.choice(["auto", "auto", "auto", "im2col"]),
    )  # fmt: skip


@pytest.mark.parametrize("mode", quick(PADDING_MODES, "zeros"))
def test_the_vectors_of_every_convolution_plan(rng, mode):
    seen = Counter()
    for kind in KINDS * 80:
        job = nearly_aligned_job(rng, kind, mode)
        seen += checked(ranked(job, any_h100(rng)), job)
    # Few random jobs lie in whole chunks.
    options = {"padding": 1, "padding_mode": mode, "layout": "channels_last", "dtype": "float16"}
    job = make_job("grad_input", 2, 8, 16, (5, 6), (3, 2), **options)
    seen += checked(ranked(job, H100), job)
    assert min(seen[what] for what in ("a", f"a under {mode}", "b", "c", "thin weights")) > 10
    assert min(seen[f"chunks of {what}"] for what in ("a", "a in place", "b", "b in place")) > 0


def test_the_vectors_of_products_with_any_pitches_and_offsets(rng):
    def number(*usual):
        return int(rng.choice(usual) + (rng.random() < 0.12) * rng.integers(1, 4))

    def matrices(name, dtype):
        pitches = rng.permutation([1, number(40, 64)]).tolist()
        batch_pitch = (number(0, 9000), number(3000))
        return Matrices(name, dtype, *pitches, batch_pitch, offset=number(0, 4, 16))

    seen = Counter()
    for dtype, _ in product(FLOAT_TYPES, range(60)):
        sizes = (number(4, 16, 36) for _ in range(3))
        one = Product(*sizes, (2, 3), *(matrices(name, dtype) for name in "abc"))
        seen += checked(gemm.candidates(one, any_h100(rng)), one)
    assert min(seen[name] for name in "abc") > 10
    assert min(seen[f"chunks of {what}"] for what in ("a", "a in place", "b", "b in place")) > 10


@pytest.mark.oclgrind
@pytest.mark.parametrize("mode", PADDING_MODES[1:])
def test_a_repeated_row_that_starts_between_vectors(gpu_like, mode):
    options = {"stride": (2, 4), "padding": ((2, 2), (0, 0)), "padding_mode": mode}
    check(gpu_like, make_job("forward", 1, 2, 4, (4, 10), (1, 4), **options), MEDIUM)


def test_the_same_through_conv(gpu_like, rng):
    x, w = small_integers(rng, (64, 2, 64, 130)), small_integers(rng, (64, 2, 1, 4))
    options = {"stride": (2, 4), "padding": ((2, 2), (0, 0)), "padding_mode": "symmetric"}
    got = clconv.conv(x, w, **options, context=gpu_like)
    np.testing.assert_array_equal(got, reference.conv(x, w, **options))
