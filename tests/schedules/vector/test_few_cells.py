"""Pointwise layers that read their filters where they lie."""

import pytest
from candidates import check_candidate, make_job

import clconv
from clconv.core.device import described
from clconv.families.conv.direct.vector import few_cells
from clconv.families.registry import ranked

GATHERS = ["forward", "grad_input"]


@pytest.fixture(autouse=True)
def any_filters(monkeypatch):
    monkeypatch.setattr(few_cells, "_LEAST_WEIGHTS", 1)


def check(ctx, kind, batch, channels, filters, size, **options):
    shapes = (batch, channels, filters, size, (1,) * len(size))
    job = make_job(kind, *shapes, bias=True, relu=True, **options)
    (candidate,) = (one for one in ranked(job, ctx.device) if one.label == few_cells.LABEL)
    check_candidate(ctx, job, candidate)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last", "batch_last"])
@pytest.mark.parametrize("kind", GATHERS)
def test_round_the_edges_of_a_tile(cpu, kind, layout):
    for cells, channels, filters in ((1, 32, 32), (2, 33, 47), (3, 63, 1030), (7, 1033, 65)):
        check(cpu, kind, 2, channels, filters, (cells,), layout=layout)
    check(cpu, kind, 1, 105, 120, (3, 5, 4), stride=(1, 2, 3), groups=3, layout=layout)


@pytest.mark.slow
@pytest.mark.parametrize("like", ["avx2", "avx512", "neon"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_every_width_and_type(like, dtype):
    ctx = clconv.init(like=like)
    for kind in GATHERS:
        check(ctx, kind, 2, 131, 77, (2, 2), dtype=dtype)


@pytest.mark.oclgrind
@pytest.mark.parametrize("kind", GATHERS)
def test_tiny(cpu, kind):
    check(cpu, kind, 1, 33, 5, (4,))


@pytest.mark.parametrize("kind", GATHERS)
def test_one_cell_of_a_wide_layer_packs_nothing(kind):
    job = make_job(kind, 1, 1000, 1100, (1, 1), (1, 1), algorithm="auto")
    plan = ranked(job, described("avx2"))[0].plan()
    assert len(plan.steps) == 1 and sum(plan.workspace) < job.inputs["w"].nbytes / 10
