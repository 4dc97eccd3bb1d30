"""``autotune=True``: what is timed, how often, and what the call keeps whatever becomes of that."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from candidates import make_job
from filelock import FileLock
from helpers import small_integers
from processes import run_python

import clconv
from clconv import reference
from clconv.arrays.context import planning_for
from clconv.core.case import relative_error
from clconv.core.device import described
from clconv.core.elements import BFLOAT16, FLOAT32, element
from clconv.core.job import Operand
from clconv.core.plan import Candidate
from clconv.driver.executable import Executable
from clconv.families.gemm.job import GemmJob
from clconv.families.pool.job import PoolJob
from clconv.families.registry import ranked
from clconv.graph.cases import MadeModel
from clconv.graph.runner import Runner
from clconv.tuning import auto, measure, store
from clconv.tuning.judge import Judge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
JOB = make_job("forward", 2, 18, 20, (20, 21), (3, 3), padding=1, algorithm="auto")
X, W = (np.random.default_rng(0).standard_normal(JOB.problem.shape(key), "f") for key in "xw")
Y = reference.conv(X, W, padding=1)
TENSOR_CARD = replace(described("h100"), identity="A card | OpenCL 3.0 | 1.0")


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("CLCONV_TUNING", str(tmp_path / "folder" / "tuning.json"))
    monkeypatch.delenv("CLCONV_LIKE", raising=False)
    return store.tuning_path()


@pytest.fixture
def races(monkeypatch):
    """The timings so far. Each is of two plans, and the cost model's choice loses it."""
    found = []

    def noted(*arguments):
        result, winner = measure.timed_plans(*arguments)
        found.append(result)
        return result, winner

    ticks = iter(range(10**9, 0, -1))
    monkeypatch.setattr(measure, "_undisturbed", lambda _: next(ticks))
    monkeypatch.setattr(measure, "_MARGIN", 1)
    monkeypatch.setattr(measure, "_MOST_CANDIDATES", 2)
    monkeypatch.setattr(auto, "timed_plans", noted)
    return found


@pytest.fixture
def tuning(native):
    """Makes contexts that autotune, and share their builds."""

    def make(**options):
        context = clconv.GpuContext.from_queue(native.queue, autotune=True, **options)
        context.programs = native.programs
        return context

    return make


def convolve(context):
    """The plan that served it."""
    with clconv.profile() as runs:
        y = clconv.conv(X, W, padding=1, context=context)
    assert relative_error(y, Y) < 2e-5
    (run,) = runs
    return run.plan


def stored(path):
    sections = json.loads(path.read_text())["sections"]
    return {key: one["plan"] for section in sections for key, one in section["winners"].items()}


def test_the_first_call_times_and_all_calls_get_the_winner(tuning, races, path):
    context = tuning()
    plans = {convolve(context), convolve(context), convolve(tuning())}
    clconv.conv(X, W, np.ones(20, "f"), padding=1, activation="relu", context=context)
    (race,) = races
    assert plans == {race.plan} != {race.untuned_plan}
    assert stored(path) == {race.problem: race.plan}


def test_nothing_is_timed_unless_asked(native, races, path):
    convolve(native)
    assert not races
    assert not path.exists()


def test_under_like_the_winner_serves_its_context_alone(tuning, races, path, native):
    context = tuning(like=replace(native.device))
    assert convolve(context) == convolve(context) == races[0].plan
    context.executables.clear()
    assert convolve(context) == races[0].plan
    assert len(races) == 1
    assert not path.exists()


def test_a_stale_winner_is_timed_again_without_a_warning(tuning, races, path):
    convolve(tuning())
    path.write_text(path.read_text().replace('"driver": "', '"driver": "older '))
    # So tight that the call is planned, to see whether it must be cut, before it is tuned.
    convolve(tuning(max_memory=60 * Y.size * 4))
    convolve(tuning())
    assert len(races) == 2


def test_a_damaged_file_is_one_warning_and_is_mended(tuning, races, path):
    path.parent.mkdir()
    path.write_text("{")
    with pytest.warns(RuntimeWarning, match="kept as") as caught:
        convolve(tuning())
    assert len(caught) == 1
    assert stored(path) == {races[0].problem: races[0].plan}


@pytest.mark.parametrize("fault", ["no folder", "later format", "locked"])
def test_a_file_that_cannot_be_written_is_one_warning(tuning, races, path, monkeypatch, fault):
    if fault == "no folder":
        path.parent.write_text("a file in the folder's place")
    else:
        path.parent.mkdir()
    if fault == "later format":
        path.write_text('{"format": 2}')
    if fault == "locked":
        monkeypatch.setattr(store, "_LOCK_SECONDS", 0)
        (lock := FileLock(f"{path}.lock")).acquire()
        assert lock.is_locked
    context = tuning()
    with pytest.warns(RuntimeWarning, match="not stored") as caught:
        plan = convolve(context)
        clconv.conv(X[:1], W, padding=1, context=context)
    assert (len(caught), len(races), plan) == (1, 2, races[0].plan)


@pytest.mark.parametrize("error", [MemoryError("no room"), clconv.GpuArrayException("a fault")])
def test_a_failed_timing_is_one_warning_and_is_not_tried_again(tuning, monkeypatch, path, error):
    tries = []

    def fail(job, *_):
        tries.append(job)
        raise error

    monkeypatch.setattr(auto, "timed_plans", fail)
    context = tuning()
    with pytest.warns(RuntimeWarning, match=f"runs untuned.*{error}") as caught:
        assert convolve(context) == convolve(context) == ranked(JOB, context.device)[0].label
        clconv.conv(X[:1], W, padding=1, context=context)
    assert (len(caught), len(tries), path.exists()) == (1, 2, False)


def test_brief_empty_and_unrivalled_problems_are_not_timed(tuning, races, monkeypatch):
    context = tuning()
    assert clconv.conv(np.ones((1, 1, 4), "f"), np.ones((1, 1, 2), "f"), context=context).sum() == 6
    assert clconv.conv(X[:0], W, context=context).size == 0
    monkeypatch.setattr(auto, "ranked", lambda *arguments: ranked(*arguments)[:1])
    convolve(context)
    assert not races


def test_builds_stop_when_they_cannot_repay(tuning, races, monkeypatch):
    monkeypatch.setattr(measure, "_MOST_CANDIDATES", 8)
    monkeypatch.setattr(auto, "_PATIENCE", measure.Patience(-1, -1, 15))
    convolve(tuning())
    assert len(races[0].seconds) == 2 < len(ranked(JOB, tuning().device))


def test_each_kernel_is_timed_before_a_second_tile_of_any():
    labels = ["tensor a", "tensor b", "tensor c", "winograd a", "winograd b", "tiled a", "plain"]
    found = [Candidate(one, seconds, None) for one, seconds in zip(labels, [1, 1, 1, 2, 3, 5, 9])]
    assert [one.label for one in measure._varied(found)] == [
        "tensor a", "winograd a", "tiled a", "tensor b", "winograd b", "tensor c", "plain",
    ]  # fmt: skip


def test_a_brief_problem_still_gets_seconds_for_its_builds():
    assert [auto._PATIENCE.seconds(one) for one in (3e-5, 1e-3, 1.0)] == [5, 10, 15]


@pytest.mark.parametrize("on_device", [False, True])
def test_a_result_is_added_to_once(tuning, races, on_device):
    context, dy, old = tuning(), Y.astype("f"), np.full(W.shape, 50, "f")
    x, out = (context.array(one) if on_device else one.copy() for one in (X, old))
    clconv.conv_grad_weight(x, dy, W.shape, padding=1, out=out, accumulate=True, context=context)
    want = old + reference.conv_grad_weight(X, dy, W.shape, padding=1)
    assert relative_error(out.get() if on_device else out, want) < 2e-5
    assert len(races) == 1


def test_other_problems_keep_their_built_plans(tuning, races, monkeypatch):
    context = tuning()
    convolve(context)
    clconv.conv(X[:1], W, padding=1, context=context)
    monkeypatch.setattr(context, "build", None)
    assert convolve(context) == races[0].plan
    assert len(races) == 2


def test_threads_time_a_problem_once(tuning, races):
    with ThreadPoolExecutor(4) as pool:
        plans = set(pool.map(convolve, [tuning()] * 4))
    assert [{race.plan} for race in races] == [plans]


def test_a_convolution_object_is_timed_without_its_preparation(tuning, races):
    layer = clconv.Convolution(W, padding=1, context=tuning())
    with clconv.profile() as runs:
        assert relative_error(layer(X), Y) < 2e-5
    assert "prepared" in races[0].problem
    assert runs[-1].plan == races[0].plan


def test_pools_are_tuned_too(tuning, races, rng):
    x = small_integers(rng, (4, 16, 96, 96))
    np.testing.assert_array_equal(clconv.max_pool(x, 2, context=tuning()), reference.max_pool(x, 2))
    assert [race.problem.split()[0] for race in races] == ["pool"]


@pytest.mark.parametrize("shares", [True, False], ids=["shared", "card"])
def test_pieces_are_tuned_once_and_within_max_memory(tuning, races, monkeypatch, rng, shares):
    x, peaks = rng.standard_normal((96, *X.shape[1:]), "f"), []
    want, limit = reference.conv(x, W, padding=1), 2**22
    # The last of these has little workspace, and some of the others have too much.
    monkeypatch.setattr(measure, "_MOST_CANDIDATES", 5)
    for _ in range(2):
        context = tuning(max_memory=limit)
        context.memory.shares_host = shares

        def watched(nbytes, memory=context.memory, allocate=context.memory.allocate):
            block = allocate(nbytes)
            peaks.append(memory.active_bytes)
            return block

        monkeypatch.setattr(context.memory, "allocate", watched)
        with clconv.profile() as runs:
            assert relative_error(clconv.conv(x, W, padding=1, context=context), want) < 2e-5
        assert len(runs) > 1
        assert {run.plan for run in runs} == {race.plan for race in races}
    assert len(races) == len({run._job for run in runs})
    # The pool rounds each block up.
    assert max(peaks) < 1.07 * limit


def test_a_call_on_device_arrays_past_max_memory_runs_untuned(tuning, races):
    context = tuning(max_memory=X.nbytes)
    with pytest.warns(RuntimeWarning, match="its timing needs .* bytes"):
        y = clconv.conv(context.array(X), W, padding=1)
    assert relative_error(y.get(), Y) < 2e-5
    assert not races


def two_layers(context):
    """The runner of a network, and the plans of its convolutions."""
    model = MadeModel(lambda add, x: [add.conv(add.conv(x, 18), 18)], Operand(X.shape, X.dtype))
    runner = Runner(model, None, context)
    (y,) = runner.run(context, {"x": X})
    assert relative_error(y, model.reference(X)[0]) < 2e-5
    program = runner.program(context, {"x": model.example})
    return [one.plan.label for one in program._executables if one.plan.preparation]


def test_a_network_tunes_like_layers_once(tuning, races):
    assert two_layers(tuning()) == [races[0].plan] * 2
    assert len(races) == 1


def test_a_network_whose_winners_do_not_fit_takes_the_models_plans(tuning, races, monkeypatch):
    def greedy(self, usual=Executable.prepared_bytes.fget):
        return usual(self) + 2**26 * (self.plan.label == races[0].plan)

    monkeypatch.setattr(Executable, "prepared_bytes", property(greedy))
    assert two_layers(tuning(max_memory=2**26)) == [races[0].untuned_plan] * 2


def test_tune_replaces_a_contexts_own_winner(races, monkeypatch):
    context = clconv.init(autotune=True)
    convolve(context)
    monkeypatch.setattr(measure, "_MARGIN", 0)
    clconv.tune(lambda: convolve(context), progress=False)
    assert convolve(context) == races[0].untuned_plan


def test_bfloat16_is_tuned(tuning, races):
    x, w = X.astype(BFLOAT16), W.astype(BFLOAT16)
    y = clconv.conv(x, w, padding=1, context=tuning())
    assert relative_error(y, Y) < element(BFLOAT16).tolerance
    assert "bfloat16" in races[0].problem
    assert len(races[0].seconds) == 2


@pytest.mark.slow
def test_processes_keep_each_others_winners(path):
    code = """
import logging, sys, clconv, numpy as np
logging.basicConfig(level="INFO", stream=sys.stdout)
for batch in (2, int(sys.argv[1])):
    clconv.conv(np.ones((batch, 18, 20, 21), "f"), np.ones((20, 18, 3, 3), "f"), padding=1)
"""

    def output(batch):
        done = run_python("-W", "error::RuntimeWarning", "-c", code, batch, CLCONV_AUTOTUNE=1)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with ThreadPoolExecutor(3) as pool:
        assert all("clconv:tuned" in one for one in pool.map(output, (3, 4, 5)))
    assert len(stored(path)) == 4
    assert "clconv:tuned" not in output(4)


@pytest.mark.parametrize(
    "job", [JOB, GemmJob((256, 256), (256, 256), False, False, FLOAT32, False)]
)
def test_tf32_has_winners_of_its_own(path, job):
    devices = [TENSOR_CARD, replace(TENSOR_CARD, tf32=True)]
    plans = [ranked(job, device)[place].plan() for place, device in enumerate(devices, 1)]
    for device, plan in zip(devices, plans):
        assert not store.stored_plan(job, device, ranked(job, device))
        store.store(job, device, plan, 1.0)
    key = store.problem_key(job)
    assert stored(path) == {key: plans[0].label, f"{key} tf32": plans[1].label}


def test_tf32_loosens_the_limit_and_changes_the_key_of_float32_products_only():
    problem, card = JOB.problem, replace(TENSOR_CARD, tf32=True)
    half = replace(JOB, problem=replace(problem, dtype=np.dtype("float16")))
    pool = PoolJob("avg", 2, 18, problem.window, problem.layout, FLOAT32)
    without_cores = replace(card, tensor_formats=())
    cases = [(JOB, card, 1e-3), (JOB, without_cores, 2e-5), (pool, card, 2e-5), (half, card, 2e-3)]
    for job, device, limit in cases:
        assert Judge(job, {}, SimpleNamespace(device=device)).limit == limit
        assert (store.winner_key(job, device) != store.problem_key(job)) == (limit == 1e-3)


def test_a_context_that_lost_its_tensor_formats_is_still_found():
    context = clconv.init(like="h100")
    before, context.device = context.device, replace(context.device, tensor_formats=())
    assert planning_for(before, context.queue) is context
