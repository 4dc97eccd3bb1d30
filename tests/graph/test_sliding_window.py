"""Network.sliding_window: its blend, where its arrays lie, and what it refuses."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pyopencl.array as cl_array
import pytest
from helpers import assert_close, transfers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper
from sliding_models import mirror_model, mirror_nodes, model_of, slid, thinning_nodes

import clconv
from clconv.graph.sliding_checks import cell_ratios
from clconv.graph.sliding_grid import Axis

OPEN = ["n", 1, "h", "w"]


@pytest.fixture(scope="module")
def net():
    return clconv.Network(mirror_model(OPEN))


@pytest.fixture(scope="module")
def small():
    """A context whose limits each test sets."""
    return clconv.init()


@pytest.fixture
def x(rng):
    return rng.standard_normal((2, 1, 21, 30)).astype("float32")


@pytest.mark.parametrize(
    ("shape", "window", "options"),
    [
        ((1, 1, 50), (16,), {}),
        ((2, 1, 21, 30), (8, 12), {"overlap": (0.5, 0)}),
        ((1, 2, 5, 20), (8, 8), {"blend": "constant"}),
        ((1, 1, 7, 3, 9), (4, 4, 4), {"overlap": 0.9}),
    ],
)
def test_windows_are_blended(rng, shape, window, options):
    cells = rng.standard_normal(shape).astype("float32")
    got = clconv.Network(mirror_model([1, shape[1], *window])).sliding_window(cells, **options)
    assert type(got) is np.ndarray and got.dtype == "float32"
    assert_close(got, slid(cells, window, **options))


@given(st.integers(1, 40), st.integers(1, 12), st.floats(0, 0.99), st.integers(1, 15))
def test_a_part_knows_the_windows_that_meet_it(size, window, overlap, side):
    axis = Axis.overlapping(size, window, overlap)
    starts = sorted({*range(0, axis.padded - window, axis.step), axis.padded - window})
    for part in axis.parts(side):
        meeting = [at for at in starts if at < part.stop and at + window > part.start]
        assert [axis.place(number).start for number in axis.numbers(part)] == meeting


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_types_in_both_schedules(ctx, x, tmp_path, dtype):
    net = clconv.Network(mirror_model(OPEN), dtype=dtype, context=ctx)
    got = net.sliding_window(x, 8)
    assert got.dtype == dtype
    assert_close(got, slid(x, (8, 8)))
    out = np.memmap(tmp_path / "y", dtype, "w+", shape=got.shape)
    assert_array_equal(net.sliding_window(x, 8, out=out), got)


def test_a_volume_that_fits_crosses_once_each_way(native, net, x, monkeypatch):
    want = net.sliding_window(x, 8)
    moved = transfers(monkeypatch, native)
    net.sliding_window(x, 8)
    assert moved == {"write": [x.nbytes], "read": [want.nbytes]}


def test_device_arrays_stay(native, net, x, monkeypatch):
    want = net.sliding_window(x[..., ::-1], 8)
    turned, plain = (
        native.array(x)[..., ::-1],
        cl_array.to_device(native.queue, x[..., ::-1].copy()),
    )
    out = native.empty(want.shape[::-1]).T
    moved = transfers(monkeypatch, native)
    results = [net.sliding_window(turned, 8), net.sliding_window(plain, 8, out=out)]
    assert moved == {"write": [], "read": []} and results[1] is out
    for got in results:
        assert isinstance(got, clconv.GpuArray)
        assert_array_equal(got.get(), want)


def test_a_memmap_streams(native, net, x, tmp_path, monkeypatch):
    cells = (100 * x).astype(">i2")
    want = net.sliding_window(cells, 8)
    np.save(tmp_path / "x.npy", np.asfortranarray(cells))
    out = np.memmap(tmp_path / "y", "float32", "w+", shape=want.shape)
    moved = transfers(monkeypatch, native)
    assert net.sliding_window(np.load(tmp_path / "x.npy", "r"), 8, out=out) is out
    assert_array_equal(out, want)
    assert max(moved["write"]) == 8 * 8 * 4 and max(moved["read"]) < want.nbytes / 4


@pytest.mark.parametrize("shape", [(70, 70), (5, 900), (900, 5)])
def test_memory_is_bounded_and_the_bits_are_the_same(small, rng, monkeypatch, shape):
    nodes = [*mirror_nodes(2), *thinning_nodes(2, "y", "half")]
    net = clconv.Network(model_of(nodes, [1, 1, 12, 12], ("y", "half")), context=small)
    cells = rng.standard_normal((1, 1, *shape)).astype("float32")
    wanted = net.sliding_window(cells)
    allocate, peaks = small.memory.allocate, []

    def watched(nbytes):
        block = allocate(nbytes)
        peaks.append(small.memory._pool.active_bytes)
        return block

    monkeypatch.setattr(small.memory, "allocate", watched)
    monkeypatch.setattr(small, "max_memory", 16000)
    for got, want in zip(net.sliding_window(cells), wanted, strict=True):
        assert_array_equal(got, want, strict=True)
    assert max(peaks) <= 16000


def test_the_largest_buffer_is_minded(small, x, monkeypatch):
    net, device = clconv.Network(mirror_model(OPEN), context=small), small.device
    want = net.sliding_window(x, 8)
    monkeypatch.setattr(small, "device", replace(device, max_buffer=800))
    monkeypatch.setattr(small.memory, "_device", small.device)
    assert_array_equal(net.sliding_window(x, 8), want)


def test_a_window_that_cannot_fit_says_so(small, x, monkeypatch):
    for limit in (500, 1500):
        monkeypatch.setattr(small, "max_memory", limit)
        with pytest.raises(MemoryError, match="take a smaller window"):
            clconv.Network(mirror_model(OPEN), context=small).sliding_window(x, 8)


def test_out_may_hold_the_input(net, x, tmp_path):
    want = net.sliding_window(x, 8)
    for out in (np.empty_like(want), np.memmap(tmp_path / "y", "float32", "w+", shape=want.shape)):
        out[:, 1:] = x
        assert_array_equal(net.sliding_window(out[:, 1:], 8, out=out), want)


def test_an_empty_batch_gives_an_empty_result(net, x):
    assert net.sliding_window(x[:0], 8).shape == (0, 2, 21, 30)


def test_a_fixed_batch_takes_that_many_images(x):
    net = clconv.Network(mirror_model([2, 1, 8, 8]))
    assert_close(net.sliding_window(np.concatenate([x, -x]))[2:], slid(-x, (8, 8)))
    with pytest.raises(ValueError, match="2 images at a time"):
        net.sliding_window(x[:1])


def test_the_bar_counts_windows(net, x, capsys):
    net.sliding_window(x, 8)
    assert not capsys.readouterr().err
    with clconv.progress_bar("liver"):
        net.sliding_window(x, 8)
    assert "liver: sliding: 100%" in (drawn := capsys.readouterr().err) and "40/40" in drawn


@pytest.mark.slow
def test_a_network_keeps_no_context_alive(net, x):
    context = clconv.init()
    net.sliding_window(context.array(x), 8).get()
    alive = weakref.ref(context)
    del context
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("taken", "given", "wanted"),
    [
        ((5, 9, 11), (2, 4, 5), [2, 2, 2]),
        ((5, 9, 11), (3, 5, 6), [2, 2, 2]),
        ((10, 20, 40), (2, 5, 10), [4, 4, 4]),
        ((7, 12, 5), (7, 4, 20), [1, 3, 0.25]),
        ((100,), (12,), [8]),
        ((9,), (1,), [9]),
    ],
)
def test_whole_ratios(taken, given, wanted):
    assert cell_ratios("y", taken, given, "") == wanted


def test_refusals_come_before_any_launch(net, x):
    def other(*nodes, shape=OPEN, kind=TensorProto.FLOAT):
        return clconv.Network(model_of(nodes, shape, kind=kind)).sliding_window

    slide, node = net.sliding_window, helper.make_node
    cropping = other(node("MaxPool", ["x"], ["y"], kernel_shape=[1, 5]))
    attempts = [
        (ValueError, "give a window", lambda: slide(x)),
        (ValueError, "have 2 entries", lambda: slide(x, (8, 8, 8))),
        (ValueError, "at least 1", lambda: slide(x, 0)),
        (TypeError, "integer", lambda: slide(x, 8.5)),
        (ValueError, "below 1", lambda: slide(x, 9, overlap=1)),
        (ValueError, "below 1", lambda: slide(x, 9, overlap=np.nan)),
        (ValueError, "each of the 2", lambda: slide(x, 9, overlap=[0.5])),
        (ValueError, "blend must be", lambda: slide(x, 9, blend="linear")),
        (ValueError, "a batch, channels", lambda: slide(x[0], 9)),
        (ValueError, "empty spatial", lambda: slide(x[..., :0], 9)),
        (ValueError, "a window of x", lambda: slide(x.reshape(1, 2, 21, 30), 9)),
        (ValueError, "out must have shape", lambda: slide(x, 9, out=x)),
        (TypeError, "out must have dtype", lambda: slide(x, 9, out=np.empty((2, 2, 21, 30)))),
        (ValueError, "2 arrays for 1", lambda: slide(x, 9, out=(x, x))),
        (ValueError, "may be cropped", lambda: cropping(x, 16)),
        (ValueError, "no image", lambda: other(node("Flatten", ["x"], ["y"]))(x, 9)),
        (ValueError, "only floating", lambda: other(node("ArgMax", ["x"], ["y"], axis=1))(x, 9)),
    ]
    with clconv.profile() as launches:
        for error, message, attempt in attempts:
            with pytest.raises(error, match=message):
                attempt()
    assert not launches
