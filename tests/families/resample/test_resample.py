import numpy as np
import pytest
from helpers import TOLERANCE
from hypothesis import given
from hypothesis import strategies as st
from strided_jobs import LAYOUTS, Placed, run, with_wide_indices

from clconv.core.device import described
from clconv.core.elements import FLOAT32
from clconv.core.layout import dense_pitches
from clconv.families.registry import modelled_plans
from clconv.families.resample.job import OUTSIDE, AxisTable, ResampleJob, resampled_shape
from clconv.families.resample.reference import resample


def linear(length, new_length):
    places = np.clip((np.arange(new_length) + 0.5) * length / new_length - 0.5, 0, length - 1)
    return AxisTable(tuple(map(int, places)), tuple(map(float, places % 1)))


def nearest(length, new_length):
    return AxisTable(tuple(u * length // new_length for u in range(new_length)))


def padded(table):
    share = (0.5, *table.share, 0, 0) if table.share else ()
    return AxisTable((OUTSIDE, *table.first, OUTSIDE, OUTSIDE), share)


def doubled(table, shape):
    return (None, None, *(table(length, 2 * length) for length in shape[2:]))


def check(ctx, x, tables, layouts=("last", "last"), fill=0, start=3, planner=modelled_plans):
    source = Placed.of(x, layouts[0])
    target = Placed(resampled_shape(x.shape, tables), x.dtype, layouts[1], start)
    job = ResampleJob(x.shape, tables, source.pitches, target.pitches, x.dtype, fill)
    got, want = run(ctx, job, target, planner, source=source), resample(x, tables, fill)
    if any(table and table.share for table in tables):
        tolerance = TOLERANCE[x.dtype.name]
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    else:
        assert got.tobytes() == want.tobytes()


def test_the_reference_mixes_picks_and_fills():
    x = np.array([[0.0, 4.0, np.nan], [8.0, 16.0, np.inf]])
    tables = (AxisTable((0, OUTSIDE, 0), (0.5, 0, 1)), AxisTable((1, 0, 1), (0, 0.25, 0.5)))
    want = [[10, 5.5, np.nan], [9, 9, 9], [16, 10, np.inf]]
    np.testing.assert_array_equal(resample(x, tables, 9), want)


@pytest.mark.oclgrind
@pytest.mark.parametrize("table", [nearest, linear])
@pytest.mark.parametrize("layouts", [("slice", "slice"), ("last", "planar")])
def test_tiny_padded_images(ctx, rng, table, layouts):
    x = rng.standard_normal((1, 17, 2, 2, 7), "float32")
    check(ctx, x, (None, None, padded(table(2, 1)), table(2, 3), padded(table(7, 14))), layouts, 5)


@pytest.mark.parametrize("table", [nearest, linear])
@pytest.mark.parametrize("channels", [16, 31, 256, 600])
@pytest.mark.parametrize("layouts", [("last", "slice"), ("slice", "planar"), ("planar", "planar")])
def test_upsampling(ctx, rng, table, channels, layouts):
    x = rng.standard_normal((2, channels, 2, 3, 21), "float32")
    check(ctx, x, doubled(table, x.shape), layouts)


@pytest.mark.parametrize("table", [nearest, linear])
@pytest.mark.parametrize(("length", "new_length"), [(700, 1023), (700, 1024), (9000, 1600)])
def test_rows_of_several_pieces(ctx, rng, table, length, new_length):
    x = rng.standard_normal((1, 1, 2, 2, length), "float32")
    check(ctx, x, (None, None, table(2, 3), table(2, 3), padded(table(length, new_length))), fill=2)


@pytest.mark.parametrize("layout", ["last", "planar"])
def test_a_cell_with_no_share_does_not_leak(ctx, rng, layout):
    x = rng.standard_normal((1, 16, 4, 4, 4), "float32")
    x[:, :, 3], x[:, :, :, 3], x[..., 3] = np.nan, np.inf, -np.inf
    x[:, :, 0], x[..., 0] = np.inf, np.nan
    table = AxisTable((2, 1, 0, 1) * 4, (0, 0.5, 1, 0) * 4)
    assert np.isfinite(resample(x, (None, None, table, table, table))).all()
    check(ctx, x, (None, None, table, table, table), (layout, layout))
    check(ctx, x, (None, None, table, table, linear(4, 16)), (layout, layout))


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "float16", "bfloat16", "float64"]
)
@pytest.mark.parametrize("layout", ["last", "planar"])
def test_picking_moves_every_type(ctx, rng, dtype, layout):
    x = rng.integers(-100, 100, (2, 19, 5)).astype(dtype)
    fill = {"int64": -(2**62) - 1, "float16": np.nan}.get(dtype, 1)
    check(ctx, x, (None, None, padded(nearest(5, 8))), (layout, layout), fill)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("channels", [1, 3, 4, 9, 20])
@pytest.mark.parametrize("layouts", [("last", "slice"), ("slice", "planar"), ("planar", "last")])
def test_mixing_every_type(ctx, rng, dtype, channels, layouts):
    x = rng.standard_normal((1, channels, 3, 2, 11)).astype(dtype)
    check(ctx, x, doubled(linear, x.shape), layouts)


@pytest.mark.slow
@pytest.mark.parametrize("table", [nearest, linear])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(("channels", "layout"), [(4, "last"), (32, "slice")])
def test_a_target_that_is_too_large_for_the_cache(native, rng, table, start, channels, layout):
    x = rng.standard_normal((1, channels, 128 // channels, 64, 65), "float32")
    check(native, x, doubled(table, x.shape), ("last", layout), start=start)


@st.composite
def problems(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 18]), min_size=1, max_size=4))
    tables = []
    for length in shape:
        first = draw(st.lists(st.integers(OUTSIDE, length - 1), min_size=1, max_size=20))
        shares = [draw(st.sampled_from([0, 0.3, 1])) * (one < length - 1) for one in first]
        kinds = [None, AxisTable(tuple(first)), AxisTable(tuple(first), tuple(shares))]
        tables.append(draw(st.sampled_from(kinds)))
    return shape, tuple(tables), (draw(st.sampled_from(LAYOUTS)), draw(st.sampled_from(LAYOUTS)))


@pytest.mark.slow
@given(problems())
def test_any_tables_in_any_layout(ctx, problem):
    shape, tables, layouts = problem
    x = np.random.default_rng(0).standard_normal(shape, "float32")
    check(ctx, x, tables, layouts, -3)


@pytest.mark.slow
@pytest.mark.parametrize("table", [nearest, linear])
def test_many_axes_and_64_bit_indices(ctx, rng, table):
    x = rng.standard_normal((2,) * 8, "float32")
    tables = (table(2, 3), None) * 4
    check(ctx, x, tables, ("reversed", "planar"))
    check(ctx, x[None], (None, *tables), planner=with_wide_indices)


def test_an_empty_source_gives_the_fill(ctx):
    tables = (AxisTable((OUTSIDE,) * 2), linear(2, 4), None)
    check(ctx, np.zeros((0, 2, 16), "float32"), tables, ("planar", "planar"), 4)


def test_lengths_are_not_compiled_in():
    def params(shape):
        tables = doubled(linear, shape)
        pitches = map(dense_pitches, (shape, resampled_shape(shape, tables)))
        (plan,) = modelled_plans(ResampleJob(shape, tables, *pitches, FLOAT32), described("avx2"))
        return plan.body[0].params

    assert params((1, 3, 5, 6, 17)) == params((2, 40, 9, 9, 90))


@pytest.mark.parametrize(
    ("table", "dtype", "error", "message"),
    [
        (AxisTable((3,)), "float32", ValueError, "reads cell 3 of 3"),
        (AxisTable((2,), (0.5,)), "float32", ValueError, "reads cell 3 of 3"),
        (AxisTable((-2,)), "float32", ValueError, "reads cell -2 of 3"),
        (AxisTable((0,), (0.5,)), "int32", TypeError, "only floating cells"),
    ],
)
def test_a_bad_table_is_refused(table, dtype, error, message):
    with pytest.raises(error, match=message):
        ResampleJob((3,), (table,), (1,), (1,), np.dtype(dtype))
