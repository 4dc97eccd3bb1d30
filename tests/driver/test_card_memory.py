"""A card's own memory, for which a CPU stands in with its sharing switched off."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
import scipy.ndimage
from helpers import small_integers
from processes import run_python
from pyopencl.tools import MemoryPool

import clconv
from clconv import ndimage, reference
from clconv.core.device import described
from clconv.driver import memory
from clconv.driver.executable import Executable, Step
from clconv.errors import driver_errors

MIB = 2**20


def no_room(routine="clCreateBuffer"):
    code = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
    return cl.MemoryError(cl._cl._ErrorRecord(routine=routine, code=code, msg="planted"))


class Card:
    """Contexts on a card of which other programs leave `room` bytes."""

    def __init__(self, native, monkeypatch):
        self.native, self.pools = native, weakref.WeakSet()
        self.room, self.allocations, self.refusals, self.peak = 2**40, 0, 0, 0
        card = self

        class Pool(MemoryPool):
            def allocate(self, nbytes):
                card.pools.add(self)
                idle, block = self.held_blocks, super().allocate(nbytes)
                card.allocations += self.held_blocks == idle
                # As PyOpenCL's pool does when the driver refuses.
                if card.taken > card.room:
                    self.free_held()
                if card.taken > card.room:
                    block.release()
                    self.free_held()
                    card.refusals += 1
                    raise no_room()
                card.peak = max(card.peak, sum(pool.active_bytes for pool in card.pools))
                return block

        monkeypatch.setattr(memory, "MemoryPool", Pool)

    @property
    def taken(self):
        return sum(pool.managed_bytes for pool in self.pools)

    def context(self, max_memory=None, shares=False, **changes):
        # The sizes in these tests suit the workspaces of one device, whatever the machine.
        like = replace(described("avx2"), compute_units=2, **changes)
        ctx = clconv.GpuContext.from_queue(self.native.queue, like=like, max_memory=max_memory)
        ctx.memory.shares_host, ctx.programs = shares, self.native.programs
        return ctx


@pytest.fixture
def card(native, monkeypatch):
    return Card(native, monkeypatch)


@pytest.fixture
def copies(monkeypatch):
    """The bytes of each copy that the driver makes, and whether the host's side is mapped."""
    found, copy = [], cl.enqueue_copy

    def recording(queue, target, source, **options):
        owner = host = target if isinstance(target, np.ndarray) else source
        while isinstance(owner, np.ndarray):
            owner = owner.base
        found.append((host.nbytes, isinstance(owner, cl.MemoryMap)))
        return copy(queue, target, source, **options)

    monkeypatch.setattr(cl, "enqueue_copy", recording)
    return found


@pytest.mark.parametrize("nbytes", [MIB, 4 * MIB, 12 * MIB + 2, 30 * MIB - 2])
def test_large_arrays_go_through_pinned_memory(card, rng, copies, nbytes):
    ctx, host = card.context(), rng.integers(0, 2**16, (nbytes // 2, 1), "uint16")
    view = ctx.zeros((len(host) + 6, 1), "uint16")[3:-3]
    view.set(host)
    np.testing.assert_array_equal(view.get(), host)
    assert sum(size for size, pinned in copies if pinned) == 2 * nbytes


def test_fortran_order_and_operations_go_through_it_too(card, rng, copies):
    ctx, x = card.context(), small_integers(rng, (3, 2, 300_001))
    np.testing.assert_array_equal(ctx.array(x.T, order="F").get(), x.T)
    np.testing.assert_array_equal(clconv.max_pool(x, 1, context=ctx), x)
    assert sum(size for size, pinned in copies if pinned) == 4 * x.nbytes


def test_threads_take_turns_on_it(card):
    ctx = card.context()

    def round_trip(value):
        return np.unique(ctx.array(np.full(5 * MIB, value, "uint8")).get()).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trip, range(16))) == [[value] for value in range(16)]


def training_step(ctx):
    """Its arrays are most of the memory, and are all dropped at its end."""
    return sum(array.nbytes for array in [ctx.empty(n * MIB, "uint8") for n in range(1, 10)])


def test_a_training_step_does_not_allocate_again(card):
    ctx = card.context(memory=64 * MIB)
    for _ in range(3):
        training_step(ctx)
    assert card.allocations == 9


def test_the_hosts_memory_is_still_given_back(card):
    ctx = card.context(shares=True, memory=64 * MIB)
    training_step(ctx)
    ctx.empty(1)
    assert card.taken < 4 * MIB


@pytest.mark.parametrize("options", [{"memory": 64 * MIB}, {"max_memory": 16 * MIB}], ids=str)
def test_idle_blocks_keep_within_the_card_and_max_memory(card, options):
    ctx = card.context(**options)
    for megabytes in range(1, 30):
        ctx.empty(megabytes * MIB, "uint8")
        assert card.taken <= 64 * MIB


def test_idle_blocks_make_way_for_a_launch(card, monkeypatch):
    ctx, enqueue = card.context(), Step.enqueue
    x = ctx.array(np.ones((1, 1, 8), "float32"))
    training_step(ctx)

    def lazily_allocating(*arguments):
        if card.taken > MIB:
            raise no_room("clEnqueueNDRangeKernel")
        return enqueue(*arguments)

    monkeypatch.setattr(Step, "enqueue", lazily_allocating)
    assert clconv.max_pool(x, 2).get().tolist() == [[[1] * 4]]


def smooth(x, ctx):
    return ndimage.correlate1d(x, [1, 2, 1], context=ctx)


@pytest.mark.parametrize(
    "call", [smooth, lambda x, ctx: clconv.max_pool(x, 1, context=ctx)], ids=["filter", "pool"]
)
def test_pieces_move_while_kernels_run(card, rng, monkeypatch, call):
    """The second piece's kernels are held until the third has gone up and the first come down."""
    ctx, x = card.context(max_memory=4 * MIB), small_integers(rng, (64, 1, 20_000))
    want, gate = call(x, card.native), cl.UserEvent(ctx.cl_context)
    moves = {"write": [], "read": []}
    has_overlapped, runs, run = threading.Event(), [], Executable.run

    def counted(name, move):
        def counting(self, queue, array, *rest):
            move(self, queue, array, *rest)
            moves[name] += [array.nbytes] * (array.nbytes > 4096)
            if len(moves["write"]) >= 3 and moves["read"]:
                has_overlapped.set()

        return counting

    def held(self, operands, values, wait_for):
        runs.append(self)
        return run(self, operands, values, [gate] if len(runs) == 2 else wait_for)

    def open_gate():
        seen = has_overlapped.wait(60)
        gate.set_status(cl.command_execution_status.COMPLETE)
        return seen

    for name in moves:
        monkeypatch.setattr(memory.Memory, name, counted(name, getattr(memory.Memory, name)))
    monkeypatch.setattr(Executable, "run", held)
    with ThreadPoolExecutor(1) as pool:
        overlapped = pool.submit(open_gate)
        np.testing.assert_array_equal(call(x, ctx), want)
    assert overlapped.result()
    assert card.peak <= ctx.max_memory


def test_a_piece_that_needs_all_the_memory_runs_alone(card, rng):
    x, w = small_integers(rng, (1, 1, 2002)), small_integers(rng, (1, 1, 2000))
    ctx = card.context(max_memory=x.nbytes + w.nbytes + 4)
    got = clconv.conv(x, w, algorithm="direct", context=ctx)
    np.testing.assert_array_equal(got, reference.conv(x, w))


@pytest.mark.parametrize("dtype", ["float32", "uint8", ">i2"])
@pytest.mark.parametrize("mode", ["reflect", "constant", "wrap"])
def test_filters_in_overlapping_blocks(card, rng, dtype, mode):
    ctx, image = card.context(max_memory=2**17), rng.integers(0, 99, (40, 30, 20)).astype(dtype)
    weights, options = rng.integers(-2, 3, (3, 2, 3)), {"mode": mode, "cval": 3}
    got = ndimage.correlate(image.T, weights, **options, context=ctx)
    np.testing.assert_array_equal(got, scipy.ndimage.correlate(image.T, weights, **options))


def host_calls(rng):
    """Each takes a context, and has operands of several hundred KiB. With its right result."""
    x, w = small_integers(rng, (4, 2, 20_000)), small_integers(rng, (3, 2, 3))
    y = reference.conv(x, w)
    a, b, c = (small_integers(rng, shape) for shape in ((900, 100), (100, 90), (900, 90)))
    dy, sums = y.astype("float32"), {"accumulate": True, "algorithm": "direct"}
    return {
        "conv": (lambda ctx: clconv.conv(x, w, algorithm="direct", context=ctx), y),
        "layer": (lambda ctx: clconv.Convolution(w, algorithm="direct", context=ctx)(x), y),
        "added weights": (
            lambda ctx: clconv.conv_grad_weight(x, dy, w.shape, out=w.copy(), **sums, context=ctx),
            w + reference.conv_grad_weight(x, dy, w.shape),
        ),
        "added product": (
            lambda ctx: clconv.gemm(a, b, beta=2, out=c.copy(), context=ctx),
            a @ b + 2 * c,
        ),
        "pool": (
            lambda ctx: clconv.max_pool(x, 3, return_indices=True, context=ctx),
            reference.max_pool(x, 3, return_indices=True),
        ),
        "filter": (lambda ctx: smooth(x, ctx), scipy.ndimage.correlate1d(x, [1, 2, 1])),
    }


CALLS = ["conv", "layer", "added weights", "added product", "pool", "filter"]


@pytest.mark.parametrize("name", CALLS)
def test_a_host_call_on_a_crowded_card_is_retried_in_smaller_pieces(card, rng, name):
    call, want = host_calls(rng)[name]
    card.room = 300_000
    np.testing.assert_array_equal(call(card.context()), want)
    assert card.refusals


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("launches", [1, 3])
def test_room_that_goes_in_mid_call_adds_nothing_twice(card, rng, monkeypatch, name, launches):
    (call, want), run, runs = host_calls(rng)[name], Executable.run, []

    def crowding(*arguments, **options):
        event = run(*arguments, **options)
        runs.append(event)
        card.room = 80_000 if len(runs) >= launches else card.room
        return event

    monkeypatch.setattr(Executable, "run", crowding)
    np.testing.assert_array_equal(call(card.context(max_memory=400_000)), want)
    assert card.refusals


@pytest.mark.parametrize("name", CALLS)
def test_a_full_card_is_a_memory_error_and_the_context_lives(card, rng, name):
    (call, want), ctx = host_calls(rng)[name], card.context()
    card.room = 0
    with pytest.raises(MemoryError, match=r"could not allocate [\d,]+ bytes"):
        call(ctx)
    card.room = 2**30
    np.testing.assert_array_equal(call(ctx), want)


def test_only_errors_of_memory_become_memory_errors():
    code = cl.status_code.OUT_OF_HOST_MEMORY
    of_host = cl.RuntimeError(cl._cl._ErrorRecord(routine="clFinish", code=code, msg="planted"))
    with pytest.raises(MemoryError, match="planted"), driver_errors("card"):
        raise of_host
    with pytest.raises(clconv.GpuArrayException, match="no code"), driver_errors("card"):
        raise cl.LogicError("it has no code")


def test_a_result_on_the_device_is_not_cut(card):
    ctx = card.context()
    x = ctx.zeros((8, 1, MIB // 32))
    card.room = MIB + MIB // 2
    with pytest.raises(MemoryError, match="could not allocate"):
        clconv.max_pool(x, 1)


def fail_copy(monkeypatch, number, error, downward=True):
    """Makes one of the driver's copies in one direction raise, counting from one."""
    seen, copy = [], cl.enqueue_copy

    def failing(queue, target, source, **options):
        if isinstance(target, np.ndarray) == downward:
            seen.append(None)
            if len(seen) == number:
                raise error
        return copy(queue, target, source, **options)

    monkeypatch.setattr(cl, "enqueue_copy", failing)
    return seen


@pytest.mark.parametrize("nbytes", [1000, MIB])
def test_an_upload_that_finds_no_room_frees_the_idle_blocks(card, monkeypatch, nbytes):
    ctx = card.context()
    ctx.empty(8 * MIB, "uint8")
    fail_copy(monkeypatch, 1, no_room("clEnqueueWriteBuffer"), downward=False)
    assert ctx.array(np.ones(nbytes, "uint8")).get().all()
    assert card.taken < 8 * MIB


def test_one_context_gets_the_idle_blocks_of_another(card):
    first, second = card.context(), card.context()
    card.room = 12 * MIB
    first.empty(8 * MIB, "uint8")
    assert second.empty(8 * MIB, "uint8").size


def test_a_half_written_sum_is_not_run_again(card, monkeypatch):
    a, b, c = (np.ones(shape, "float32") for shape in ((6000, 2), (2, 1000), (6000, 1000)))
    fail_copy(monkeypatch, 5, no_room("clEnqueueReadBuffer"))
    with pytest.raises(MemoryError):
        clconv.gemm(a, b, beta=1, out=c, context=card.context())


@pytest.mark.parametrize("failing", [1, 5, 9])
def test_a_piece_whose_download_fails_is_added_once(card, monkeypatch, failing):
    a, b, c = (np.ones(shape, "float32") for shape in ((6000, 2), (2, 4000), (6000, 4000)))
    copies = fail_copy(monkeypatch, failing, no_room("clEnqueueReadBuffer"))
    assert (clconv.gemm(a, b, beta=1, out=c, context=card.context(max_memory=80 * MIB)) == 3).all()
    assert len(copies) > failing


def test_the_failure_of_any_download_is_raised(card, monkeypatch):
    ctx, x = card.context(max_memory=400_000), np.ones((16, 1, 20_000), "float32")
    copies = fail_copy(monkeypatch, 0, None)
    clconv.max_pool(x, 2, context=ctx)
    for number in (1, len(copies) - 1, len(copies)):
        fail_copy(monkeypatch, number, OSError("planted"))
        with pytest.raises(OSError, match="planted"):
            clconv.max_pool(x, 2, context=ctx)


@pytest.mark.parametrize("max_memory", [None, 400_000])
@pytest.mark.parametrize("name", CALLS[:-1])
def test_a_kernel_that_did_not_run_is_reported(card, rng, monkeypatch, name, max_memory):
    class Failed(cl.UserEvent):
        command_execution_status = -5

    def skip(step, queue, *arguments):
        event = Failed(queue.context)
        event.set_status(cl.command_execution_status.COMPLETE)
        return event

    monkeypatch.setattr(Step, "enqueue", skip)
    with pytest.raises(clconv.GpuArrayException, match="a kernel failed"):
        host_calls(rng)[name][0](card.context(max_memory))


def test_a_thread_that_outlives_the_main_one_can_make_a_cut_call():
    code = """if True:
        import threading, numpy as np, clconv
        ctx = clconv.init(max_memory=400_000)
        ctx.memory.shares_host = False
        x = np.ones((16, 1, 20_000), "float32")
        clconv.max_pool(x, 2, context=ctx)

        def work():
            threading.main_thread().join()
            print(clconv.max_pool(x, 2, context=ctx).sum())

        threading.Thread(target=work).start()
    """
    assert run_python("-c", code).stdout.strip() == "160000.0"
