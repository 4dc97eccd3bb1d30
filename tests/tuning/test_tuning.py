"""The tuner, its file, and the profile that shows what ran."""

import json
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from candidates import make_job
from helpers import DATA

import clconv
from clconv.bench.layers import load_layers
from clconv.codegen import render
from clconv.core.device import described
from clconv.core.plan import Candidate
from clconv.families.conv.job import PASSES
from clconv.families.registry import ranked, unlisted
from clconv.tuning import measure, store
from clconv.tuning.choice import best_plans

JOB = make_job("forward", 2, 18, 20, (20, 21), (3, 3), padding=1, algorithm="auto")
A_CPU = replace(described("avx2"), name="A CPU", identity="A CPU | OpenCL 3.0 | 1.0")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("CLCONV_TUNING", str(tmp_path / "folder" / "tuning.json"))
    return store.tuning_path()


@pytest.fixture
def own(monkeypatch):
    """A context of this test's own, for the actual device."""
    monkeypatch.delenv("CLCONV_LIKE", raising=False)
    return clconv.init()


def work(context):
    x, w = (np.ones(JOB.problem.shape(name), np.float32) for name in "xw")
    return clconv.conv(x, w, padding=1, context=context)


def labels(device, job=JOB):
    return [candidate.label for candidate in ranked(job, device)]


def let_win(device, place, job=JOB):
    store.store(job, device, ranked(job, device)[place].plan(), 1.0)


def winner(device, job=JOB):
    plan = store.stored_plan(job, device, ranked(job, device))
    return plan and plan.label


def test_profile_names_the_algorithm_and_times_each_kernel(own):
    with clconv.profile() as runs:
        work(own)
    work(own)
    (run,) = runs
    assert run.plan == ranked(JOB, own.device)[0].label
    assert run.plan.startswith(run.algorithm + "/")
    assert all(kernel.seconds > 0 and kernel.name in str(run) for kernel in run.kernels)


def test_the_winner_is_stored_and_used(path, own, capsys):
    (result,) = clconv.tune(lambda: [work(own), work(own)])
    assert len(result.seconds) > 1
    assert "tuning: 100%" in capsys.readouterr().err
    assert winner(own.device) == result.plan
    assert {entry.name for entry in path.parent.iterdir()} <= {"tuning.json", "tuning.json.lock"}
    loser = next(label for label in result.seconds if label != result.untuned_plan)
    let_win(own.device, labels(own.device).index(loser))
    with clconv.profile() as runs:
        work(clconv.init())
    assert runs[0].plan == loser


def test_a_wrong_plan_never_wins(path, own, monkeypatch):
    right = ranked(JOB, own.device)[0]
    flipped = ranked(replace(JOB, problem=replace(JOB.problem, flip=True)), own.device)[0]
    planted = [Candidate("direct/planted", right.seconds, flipped.plan), right]
    monkeypatch.setattr(measure, "ranked", lambda *_: planted)
    with pytest.warns(RuntimeWarning, match="planted has relative error"):
        (result,) = clconv.tune(lambda: work(own), progress=False)
    assert list(result.seconds) == [right.label]


def test_timings_under_like_are_not_stored(path):
    like = clconv.init(like="avx2")
    assert clconv.tune(lambda: work(like), progress=False)
    assert not path.exists()


@pytest.mark.parametrize("text", ["", '{"format": 1, "sec', "[]", '{"format": 1, "sections": [3]}'])
def test_a_damaged_file_is_a_warning_and_is_kept(path, own, text):
    path.parent.mkdir()
    path.write_text(text)
    with pytest.warns(RuntimeWarning, match="damaged"):
        assert next(best_plans(JOB, own.device)).label == ranked(JOB, own.device)[0].label
    with pytest.warns(RuntimeWarning, match="kept as"):
        let_win(own.device, -1)
    assert winner(own.device) == labels(own.device)[-1]
    assert [aside.read_text() for aside in path.parent.glob("*.damaged")] == [text]


@pytest.mark.parametrize("key", ["driver", "kernels"])
def test_a_stale_file_is_a_warning_and_is_kept(path, own, key):
    let_win(own.device, -1)
    document = json.loads(path.read_text())
    document["sections"][0][key] = "older"
    path.write_text(json.dumps(document))
    with pytest.warns(RuntimeWarning, match="stale"):
        assert winner(own.device) is None
    let_win(own.device, -2)
    assert json.loads(path.read_text())["sections"][0] == document["sections"][0]
    assert winner(own.device) == labels(own.device)[-2]


def test_a_later_format_is_left_alone(path, own):
    path.parent.mkdir()
    path.write_text('{"format": 2}')
    with pytest.warns(RuntimeWarning, match="format 2"):
        assert winner(own.device) is None
    with pytest.raises(ValueError, match="format 2"):
        let_win(own.device, -1)
    assert path.read_text() == '{"format": 2}'


@pytest.mark.filterwarnings("error")
def test_a_file_of_the_first_release_still_serves(path):
    """Its winners are each the cost model's second choice."""
    path.parent.mkdir()
    shutil.copy(DATA / "tuning-format-1.json", path)
    (section,) = json.loads(path.read_text())["sections"]
    let_win(A_CPU, -1)
    layers = load_layers(names=["unet3d-mid", "x3d-depthwise"])
    jobs = [layer.job(kind) for layer in layers for kind in PASSES]
    found = {store.problem_key(job): next(best_plans(job, A_CPU)).label for job in jobs}
    assert found == {problem: one["plan"] for problem, one in section["winners"].items()}
    assert json.loads(path.read_text())["sections"][0] == section


def test_a_winner_serves_when_its_tile_is_off_the_shortlist(path):
    label = "winograd/vector 1x2x2"
    assert label not in labels(A_CPU)
    store.store(JOB, A_CPU, unlisted(JOB, A_CPU, label).plan(), 1.0)
    assert winner(A_CPU) == label


def test_a_gpus_winner_serves_when_auto_does_not_cost_its_tile(path):
    gpu = replace(described("h100"), identity="A GPU | OpenCL 3.0 | 1.0")
    job = make_job("forward", 8, 128, 128, (56, 56), (3, 3), dtype="float16", algorithm="auto")
    last = ranked(replace(job, algorithm="winograd"), gpu)[-1]
    assert last.label not in labels(gpu, job)
    store.store(job, gpu, last.plan(), 1.0)
    assert winner(gpu, job) == last.label


def test_the_last_winner_serves_whatever_its_kernels(path):
    for place in (0, -1, 0, 1, -1):
        let_win(A_CPU, place)
        assert winner(A_CPU) == labels(A_CPU)[place]


@pytest.mark.parametrize(
    ("file", "is_own"),
    [
        ("families/new/unrelated.mako", False),
        ("families/pool/lib/folds.mako", False),
        ("schedules/tiled/product.mako", False),
        ("schedules/vector/lib/worker.mako", True),
        ("cluda.h", True),
    ],
)
def test_a_winner_depends_on_its_own_templates_only(path, tmp_path, monkeypatch, file, is_own):
    let_win(A_CPU, 1)
    kernels = Path(shutil.copytree(render.KERNELS, tmp_path / "kernels"))
    (kernels / file).parent.mkdir(exist_ok=True)
    with (kernels / file).open("a") as text:
        text.write("\n")
    monkeypatch.setattr(render, "KERNELS", kernels)
    with pytest.warns(RuntimeWarning, match="stale") if is_own else nullcontext():
        assert winner(A_CPU) == (None if is_own else labels(A_CPU)[1])


def test_a_winner_serves_calls_that_add_to_their_result(path):
    plain, adding = (
        make_job("grad_weight", 2, 32, 32, (28, 28), (3, 3), algorithm="auto", accumulate=adds)
        for adds in (False, True)
    )
    let_win(A_CPU, 1, plain)
    assert winner(A_CPU, adding) == labels(A_CPU, plain)[1]


def test_a_winner_whose_template_is_gone_is_stale(path):
    let_win(A_CPU, 1)
    path.write_text(path.read_text().replace('"conv/', '"gone/'))
    with pytest.warns(RuntimeWarning, match="stale"):
        assert winner(A_CPU) is None


def test_a_product_with_no_terms_is_tuned(path, own):
    a, b = np.zeros((3, 0), "f"), np.zeros((0, 4), "f")
    (result,) = clconv.tune(lambda: clconv.gemm(a, b, context=own), progress=False)
    assert result.plan == "gemm/plain"


def test_the_digest_can_follow_every_import():
    texts = "".join(path.read_text() for path in render.KERNELS.rglob("*.mako"))
    assert texts.count(' file="') == texts.count(' file="/') > 0


def test_a_matrix_product_is_tuned(path, own, rng):
    a, b, c = (rng.standard_normal(shape, "f") for shape in ((70, 90), (90, 50), (70, 50)))
    (result,) = clconv.tune(lambda: clconv.gemm(a, b, beta=2, out=c, context=own), progress=False)
    assert result.problem == "gemm float32 a=70x90 b=90x50"
    with clconv.profile() as runs:
        clconv.gemm(a, b, context=own)
    assert runs[0].plan == result.plan
    assert result.problem in path.read_text()


def tiny_work(context):
    clconv.conv(np.ones((1, 4), np.float32), np.ones((1, 1, 2), np.float32), context=context)


def test_a_file_that_cannot_be_written_is_a_warning(path, own):
    path.parent.write_text("a file in the folder's place")
    with pytest.warns(RuntimeWarning, match="not stored"):
        (result,) = clconv.tune(lambda: tiny_work(own), progress=False)
    assert result.seconds[result.plan] > 0


def test_tuning_plans_as_the_call_did(path, own):
    """Also on a context that shares its queue, and that `work` has dropped."""
    results = clconv.tune(
        lambda: tiny_work(clconv.GpuContext.from_queue(own.queue, like="avx2")), progress=False
    )
    assert len(results) == 1
    assert not path.exists()
