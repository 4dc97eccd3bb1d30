"""A pool's candidates, and tuning and dumping it."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from helpers import assert_close, quick, small_integers
from pool_checks import awkward

import clconv
from clconv import reference
from clconv.core.device import described
from clconv.families.pool import solver
from clconv.families.pool.job import pool_job, pool_options
from clconv.families.pool.tuning import problem_key, sampled_error
from clconv.families.registry import ranked
from clconv.ops.execute import execute
from clconv.tuning import store
from clconv.tuning.operands import random_inputs

SHAPE, PLACING = (2, 6, 9, 22, 37), {"stride": 2, "padding": 1}
#: A kind of job, and its rules.
POOLS = {
    "max": ("max", {}),
    "indices": ("max", {"indices": True}),
    "grad first": ("max_grad", {}),
    "grad all": ("max_grad", {"ties": "all"}),
    "rop first": ("max_rop", {}),
    "rop all": ("max_rop", {"ties": "all"}),
    "avg": ("avg", {"count_include_pad": False}),
    "sum": ("avg", {"divisor": 1.0}),
    "avg_grad": ("avg_grad", {}),
}
PASSES = ("max_pool", "avg_pool", "max_pool_grad", "avg_pool_grad")


class Problem:
    def __init__(self, name, shape=SHAPE, window=3, dtype="float32", **placing):
        self.kind, self.rules = POOLS[name]
        self.shape, self.window, self.placing = shape, window, placing or PLACING
        options = pool_options(window, **self.placing)
        self.job = pool_job(self.kind, shape, options, np.dtype(dtype), **self.rules)

    def call(self, module, inputs, **options):
        """The results of clconv's function, or of its reference, by the job's names."""
        first, *rest = self.kind.split("_")
        function = getattr(module, "_".join([first, "pool", *rest]))
        arrays = [*inputs.values(), *[self.shape] * (self.kind == "avg_grad")]
        rules = {"return_indices": True} if self.job.indices else self.rules
        results = function(*arrays, self.window, **self.placing, **rules, **options)
        return dict(zip(self.job.outputs, results if self.job.indices else [results]))


def labels(job, like):
    return [candidate.label for candidate in ranked(job, described(like))]


def test_the_labels_that_tuning_files_hold():
    gradient = Problem("grad first").job
    assert labels(gradient, "avx2") == [
        f"pool/max_grad{variant}"
        for variant in (" sweep", "", " short runs", " long runs", " cells")
    ]
    assert labels(gradient, "h100") == [
        f"pool/max_grad{variant}"
        for variant in ("", " runs of 2", " runs of 4", " 64 items", " 256 items")
    ]
    last = Problem("avg", (2, 50, 50, 20), layout="channels_last").job
    assert labels(last, "avx2") == ["pool/avg", "pool/avg 8 lanes"]
    assert labels(Problem("max", (1, 2, 8, 8)).job, "avx2") == ["pool/max"]


@pytest.mark.parametrize("like", ["avx2", "h100"])
def test_plans_are_made_on_demand_and_all_differ(like, monkeypatch):
    made, plan = [], solver._plan
    monkeypatch.setattr(solver, "_plan", lambda *given: made.append(given) or plan(*given))
    found = ranked(Problem("max").job, described(like))
    assert not made
    assert [one.plan().label for one in found] == [one.label for one in found]
    assert len({repr(one.plan().steps) for one in found}) == len(found)


def test_group_sizes_keep_within_the_device():
    small = replace(described("h100"), max_items=64)
    assert not any("items" in label for label in labels(Problem("max").job, small))


@pytest.mark.parametrize("layout", quick(["channels_first", "channels_last"], "channels_first"))
@pytest.mark.parametrize("name", quick(POOLS, "grad first"))
def test_every_candidate_is_right(ctx, rng, name, layout):
    problem = Problem(name, layout=layout, ceil_mode=True, **PLACING)
    job, exact = problem.job, problem.kind.startswith("max")
    inputs = {
        key: (awkward if key == "x" and exact else small_integers)(rng, operand.shape)
        for key, operand in job.inputs.items()
    }
    wanted, found = list(problem.call(reference, inputs).values()), ranked(job, ctx.device)
    assert len(found) > 1
    for candidate in found:
        out = np.full(wanted[0].shape, 77, job.dtype)
        results = execute(job, inputs, out, ctx, planner=lambda *_, one=candidate: [one.plan()])
        for got, want in zip(results, wanted, strict=True):
            (np.testing.assert_array_equal if exact else assert_close)(got, want)


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A context for the actual device, with a tuning file of its own."""
    monkeypatch.setenv("CLCONV_TUNING", str(tmp_path / "tuning.json"))
    monkeypatch.delenv("CLCONV_LIKE", raising=False)
    return clconv.init()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "pool",
    quick(
        [
            *((name, "float32") for name in POOLS),
            *(("grad all", "float16"), ("avg", "float16"), ("max", "bool"), ("indices", "uint32")),
        ],
        ("grad first", "float32"),
    ),
    ids=" ".join,
)
def test_the_winner_is_stored_and_used(own, pool):
    name, dtype = pool
    problem = Problem(name, dtype=dtype)
    job = problem.job
    inputs = random_inputs(job)

    def plan_of_a_call(context):
        with clconv.profile() as runs:
            problem.call(clconv, inputs, context=context)
        return runs[0].plan

    (tuned,) = clconv.tune(lambda: problem.call(clconv, inputs, context=own), progress=False)
    assert list(tuned.seconds) == labels(job, own.device)
    found = ranked(job, own.device)
    assert store.stored_plan(job, own.device, found).label == tuned.plan == plan_of_a_call(own)
    store.store(job, own.device, found[-1].plan(), 1.0)
    assert plan_of_a_call(clconv.init()) == found[-1].label != tuned.untuned_plan


def test_each_problem_has_its_own_key():
    problems = [*map(Problem, POOLS), Problem("max", stride=1), Problem("max", dtype="int8")]
    assert len({problem_key(problem.job) for problem in problems}) == len(problems)


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize(
    ("window", "placing"),
    [
        (3, {"stride": 2, "padding": [(2, 0), 1], "ceil_mode": True}),
        ((2, 3), {"stride": (3, 1), "padding": 1, "dilation": 2, "layout": "channels_last"}),
        ((7, 12), {"layout": "channels_first"}),
    ],
)
def test_the_sampled_error_tells_right_from_wrong(rng, name, window, placing):
    if POOLS[name][0].startswith("avg"):
        placing = {key: value for key, value in placing.items() if key != "dilation"}
    problem = Problem(name, (3, 5, 7, 12), window, "float64", **placing)
    job = problem.job
    inputs = {key: small_integers(rng, *operand) for key, operand in job.inputs.items()}
    right = problem.call(reference, inputs)
    assert sampled_error(job, inputs, right) < 1e-14
    for key, result in right.items():
        assert sampled_error(job, inputs, {**right, key: np.zeros_like(result)}) > 0.5


@pytest.mark.parametrize("name", POOLS)
def test_the_sampled_error_reads_little_of_a_huge_array(name):
    job = Problem(name, (64, 64, 500, 500, 500)).job
    inputs, outputs = (
        {key: np.broadcast_to(np.array(value, dtype), shape) for key, (shape, dtype) in one.items()}
        for one, value in ((job.inputs, 1), (job.outputs, -1))
    )
    assert sampled_error(job, inputs, outputs) > 1


@pytest.mark.parametrize("like", quick([None, "h100"], None))
@pytest.mark.parametrize("name", quick(PASSES, "max_pool_grad"))
def test_each_dumped_file_builds(tmp_path, native, name, like):
    paths = clconv.dump(tmp_path, SHAPE, (3, 3, 3), passes=name, like=like, **PLACING)
    assert paths
    for path in paths:
        kernel = cl.Program(native.cl_context, path.read_text()).build().kernel_names
        assert path.name.startswith(name) and kernel in path.name


def test_a_dump_places_the_windows_as_it_is_told(tmp_path):
    placing = {"stride": (1, 2), "padding": 1, "dilation": 2, "layout": "channels_last"}
    shape, options = (2, 9, 11, 4), {"dtype": "float16", **placing}
    (path,) = clconv.dump(tmp_path, shape, (2, 3), passes="max_pool", like="h100", **options)
    heading = "".join(path.read_text().replace("//", "").split())
    assert "".join(repr(Problem("max", shape, (2, 3), **options).job).split()) in heading


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("max_pool", "groups", 2),
        ("max_pool", "bias", True),
        ("max_pool", "activation", "relu"),
        ("max_pool_grad", "flip", True),
        ("max_pool_grad", "algorithm", "direct"),
        ("avg_pool", "padding_mode", "reflect"),
        ("avg_pool", "dilation", 2),
        ("avg_pool_grad", "dilation", (1, 1, 2)),
    ],
)
def test_a_dump_refuses_what_a_pool_cannot_do(tmp_path, name, option, value):
    with pytest.raises(ValueError, match=f"{name} takes no {option}"):
        clconv.dump(tmp_path, SHAPE, (2, 2, 2), passes=name, like="avx2", **{option: value})
    assert not list(tmp_path.iterdir())
