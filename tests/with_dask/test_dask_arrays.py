"""Lazy results equal those of one call."""

import os
import signal
import time

import numpy as np
import pyopencl.array as cl_array
import pytest

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

import clconv  # noqa: E402
import clconv.dask as lazy  # noqa: E402
from clconv import ndimage  # noqa: E402
from clconv.core.layout import LAYOUTS  # noqa: E402
from clconv.core.window import PADDING_MODES  # noqa: E402

CHUNKINGS = [-1, (8, 6), ((1, 2, 13, 1), (5, 1, 1, 6)), 1]


def integers(shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype("float32")


def assert_lazy_equal(got, want, tolerance=0):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    # Rechunking trusts the declared chunks, so it shows up any that are wrong.
    np.testing.assert_allclose(got.rechunk(3).compute(scheduler="sync"), want, 0, tolerance)


@pytest.mark.parametrize("chunks", CHUNKINGS[1:3])
def test_binary_morphology(chunks):
    image, mask = integers((17, 13)) > -2, integers((13, 17)).T > -2
    whole = da.from_array(image, chunks)
    for name in ("binary_erosion", "binary_dilation", "binary_opening", "binary_closing"):
        options = {"structure": [[1, 1], [0, 1]], "iterations": 2, "border_value": 1}
        got = getattr(lazy, name)(whole, mask=da.from_array(mask, 5), **options)
        assert_lazy_equal(got, getattr(ndimage, name)(image, mask=mask, **options))
    assert_lazy_equal(lazy.binary_hit_or_miss(whole), ndimage.binary_hit_or_miss(image))
    with pytest.raises(ValueError, match="iterations must be at least 1"):
        lazy.binary_dilation(whole, iterations=0)


def test_complex_weights_and_modes_that_differ_between_terms():
    image, weights = integers((17, 13)), integers((3, 2)) + 1j * integers((2, 3)).T
    whole, options = da.from_array(image, 6), {"mode": np.array(["wrap", "mirror"])}
    got, want = lazy.correlate(whole, weights), ndimage.correlate(image, weights)
    weights[...] = 0
    assert_lazy_equal(got, want, 1e-5)
    got = lazy.gaussian_laplace(whole, 0.5, **options)
    assert_lazy_equal(got, ndimage.gaussian_laplace(image, 0.5, **options), 1e-5)


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap"])
def test_filters(chunks, mode):
    image = integers((17, 13))
    calls = (
        ("correlate", (integers((4, 3)),), {"origin": (1, -1)}),
        ("convolve", (integers((2, 5)),), {}),
        ("correlate1d", (integers(40),), {"axis": 0}),
        ("convolve1d", (integers(6),), {"origin": -3}),
        ("gaussian_filter", ((1, 0.5),), {"order": (1, 0)}),
        ("uniform_filter", (6,), {"axes": 0}),
        ("gaussian_filter1d", (0.7, 0), {}),
        ("uniform_filter1d", (3,), {}),
        *((name, (), {}) for name in ("sobel", "prewitt", "laplace")),
        ("gaussian_laplace", (0.5,), {"truncate": 3}),
        ("gaussian_gradient_magnitude", (0.5,), {}),
        *((name, (3,), {}) for name in lazy.__all__ if name.startswith(("m", "grey", "wh", "bl"))),
        ("rank_filter", (2, (2, 3)), {}),
        ("percentile_filter", (30,), {"footprint": np.eye(3)}),
    )
    # Chunks of one cell are slow.
    for name, arguments, options in calls[:6] if chunks == 1 else calls:
        options = {**options, "mode": mode, "cval": 2}
        got = getattr(lazy, name)(da.from_array(image, chunks), *arguments, **options)
        assert_lazy_equal(got, getattr(ndimage, name)(image, *arguments, **options), 1e-5)


@pytest.mark.parametrize("chunks", CHUNKINGS[:3])
@pytest.mark.parametrize("padding_mode", PADDING_MODES)
@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("channels_first", {"padding": "same", "dilation": (2, 1), "activation": "relu"}),
        ("channels_last", {"stride": (2, 4), "padding": [(20, 1), (0, 0)], "flip": True}),
        ("batch_last", {"stride": 3, "padding": 1}),
    ],
)
def test_conv(chunks, padding_mode, layout, options):
    order, spatial = LAYOUTS[layout], (-1, -1) if chunks == -1 else chunks
    x, w = integers(order.join(2, 4, (17, 13))), integers(order.join(6, 2, (3, 2)))
    options = {**options, "groups": 2, "layout": layout, "padding_mode": padding_mode}
    got = lazy.conv(da.from_array(x, order.join(1, 3, spatial)), w, integers(6), **options)
    assert_lazy_equal(got, clconv.conv(x, w, integers(6), **options), 1e-4)


def test_conv_without_a_batch():
    x, w = integers((1, 50)).astype("int8"), [[[1, 2, 3]]]
    assert_lazy_equal(lazy.conv(da.from_array(x, 7), w, stride=2), clconv.conv(x, w, stride=2))


def test_conv_of_empty_chunks():
    x, w = integers((1, 2)), [[[1, 2]]]
    options = {"padding": 3, "padding_mode": "reflect"}
    got = lazy.conv(da.from_array(x, (1, (0, 1, 0, 1, 0))), w, **options)
    assert_lazy_equal(got, clconv.conv(x, w, **options))


def test_conv_reads_weights_as_one_call_does(native):
    x, w, bias = integers((1, 9)), integers((2, 1, 3)), integers(2)
    on_device = (cl_array.to_device(native.queue, array) for array in (w, bias))
    assert_lazy_equal(lazy.conv(da.from_array(x, 4), *on_device), clconv.conv(x, w, bias))
    with pytest.raises(TypeError, match="w has masked cells"):
        lazy.conv(x, np.ma.masked_equal(w, w.max()))


def test_nothing_runs_until_asked():
    def refuse(chunk):
        raise AssertionError("computed")

    x = da.ones((1, 4000), chunks=1000).map_blocks(refuse, meta=np.empty((0, 0)))
    for result in (lazy.conv(x, np.ones((1, 1, 3))), lazy.uniform_filter(x)):
        with pytest.raises(AssertionError, match="computed"):
            result.compute(scheduler="sync")


def test_other_weights_make_other_tasks():
    x = da.ones((1, 20), chunks=5)
    filtered = [lazy.correlate1d(x, [k, k]) + lazy.conv(x, [[[k]]]) for k in (1, 2)]
    assert ((filtered[1] - filtered[0]).compute(scheduler="sync") == 3).all()


def test_errors_come_at_once():
    x = da.ones((2, 9), chunks=3)
    with pytest.raises(ValueError, match=r"conv: .*2 channels"):
        lazy.conv(x, np.ones((1, 1, 3)))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        lazy.uniform_filter(x[x > 0])
    with pytest.raises(TypeError, match="output must be a dtype"):
        lazy.uniform_filter(x, output=x)


def local_cluster():
    return distributed.LocalCluster(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )  # fmt: skip


def restart(client, worker):
    """Kills a worker, and waits for the one that its nanny starts."""
    before, deadline = set(client.nthreads()), time.monotonic() + 120
    os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGKILL)
    while not set(client.nthreads()) - before:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_cluster_survives_a_restart(tmp_path):
    volume, gate = integers((1, 16, 12, 12)), tmp_path / "open"
    w = integers((2, 1, 3, 3, 3))

    def hold_the_last_chunk(chunk, block_id=None):
        while block_id == (0, 3, 1, 0) and not gate.exists():
            time.sleep(0.02)
        return chunk

    held = da.from_array(volume, (1, 4, 6, 12)).map_blocks(hold_the_last_chunk, meta=volume[:0])
    smooth = lazy.gaussian_filter(held, 0.5, axes=(1, 2, 3))
    with local_cluster() as cluster, distributed.Client(cluster) as client:
        result = client.persist(lazy.conv(smooth, w, padding=1))
        chunks = distributed.futures_of(result)
        try:
            done = next(distributed.as_completed(chunks, timeout=120))
            assert not all(chunk.done() for chunk in chunks)
            restart(client, client.who_has([done])[done.key][0])
        finally:
            gate.touch()
        got = result.compute()
    want = clconv.conv(ndimage.gaussian_filter(volume, 0.5, axes=(1, 2, 3)), w, padding=1)
    np.testing.assert_allclose(got, want, 0, 1e-4)


def test_workers_spread_over_devices(native, monkeypatch):
    if "Portable" not in native.queue.device.platform.name:
        pytest.skip("needs PoCL, which can show one CPU as two devices")
    monkeypatch.setenv("POCL_DEVICES", "pthread pthread")
    for name in ("CLCONV_DEVICE", "PYOPENCL_CTX"):
        monkeypatch.delenv(name, raising=False)

    def device_index():
        context = lazy.worker_context()
        assert context is lazy.worker_context()
        return context.queue.device.platform.get_devices().index(context.queue.device)

    def indices():
        workers = client.nthreads()
        tasks = {w: client.submit(device_index, workers=[w], pure=False) for w in workers}
        return client.gather(tasks)

    with local_cluster() as cluster, distributed.Client(cluster) as client:
        first = indices()
        assert sorted(first.values()) == [0, 1]
        restart(client, max(first, key=first.get))
        assert sorted(indices().values()) == [0, 1]


def test_bfloat16():
    x, w = integers((2, 12, 13)).astype("bfloat16"), integers((3, 2, 3, 3)).astype("bfloat16")
    got = lazy.conv(da.from_array(x, chunks=(2, 5, 7)), w, padding=1).compute(scheduler="sync")
    assert got.dtype == x.dtype
    np.testing.assert_array_equal(got.astype(float), clconv.reference.conv(x, w, padding=1))
