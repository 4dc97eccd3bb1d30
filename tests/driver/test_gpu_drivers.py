"""What a GPU's driver does and a CPU's does not, with the local driver standing in."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import gpu_plans
import numpy as np
import pyopencl as cl
import pytest
from candidates import make_job
from helpers import assert_close
from tiled_checks import H100, KINDS

import clconv
from clconv import reference
from clconv.cli.main import main
from clconv.codegen.signature import index_bytes
from clconv.core.epilogue import Epilogue
from clconv.core.expression import Expression
from clconv.core.formula import Formula, Term
from clconv.core.layout import LAYOUTS
from clconv.core.options import round_up
from clconv.core.plan import Pointer, Real
from clconv.driver import programs
from clconv.families.elementwise.formula import MOST_CONSTANTS
from clconv.families.registry import ranked
from clconv.tuning.choice import best_plans

ROUNDED = "-cl-fp32-correctly-rounded-divide-sqrt"


def test_division_and_roots_are_correctly_rounded_where_that_is_offered(ctx, rng):
    a, b = rng.uniform(1e-3, 1e3, (2, 5000)).astype("float32")
    quotient, root = ctx.array(a) / ctx.array(b), np.sqrt(ctx.array(a))
    device = ctx.queue.device
    program = ctx.programs.user_kernel(programs.plain_source(programs._TRIVIAL, "trivial")).program
    offered = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    assert (ROUNDED in program.get_build_info(device, cl.program_build_info.OPTIONS)) == bool(
        offered
    )
    np.testing.assert_array_max_ulp(quotient.get(), a / b, 0 if offered else 3)
    np.testing.assert_array_max_ulp(root.get(), np.sqrt(a), 0 if offered else 3)


def test_a_device_that_does_not_offer_it_is_not_asked():
    """The option is an error there."""
    plain = SimpleNamespace(single_fp_config=cl.device_fp_config.ROUND_TO_NEAREST)
    assert programs.build_options(plain) == []


def parameter_bytes(launch):
    """With 64-bit indices. A pointer comes with its offset, and each parameter is aligned."""
    total = 0
    for one in launch.arguments.values():
        if isinstance(one, Real):
            total = round_up(total, one.dtype.itemsize) + one.dtype.itemsize
        elif not isinstance(one, Formula):
            size = 16 if isinstance(one, Pointer) else len(index_bytes(one, wide=True))
            total = round_up(total, 8) + size
    return total


def fullest_epilogue():
    terms = tuple(Term("add", ("source0", f"constant{i}")) for i in range(MOST_CONSTANTS))
    expression = Expression(Formula(terms), (1.0,) * MOST_CONSTANTS)
    return Epilogue(bias=True, residual=True, expression=expression)


def test_parameters_fit_the_1024_bytes_that_every_gpu_takes():
    plans = [use.plan for use in gpu_plans.other_uses(H100)]
    for kind, layout, algorithm in product(KINDS, LAYOUTS, ("auto", "im2col")):
        options = {
            "padding": 1,
            "padding_mode": "reflect",
            "layout": layout,
            "algorithm": algorithm,
        }
        job = make_job(kind, 2, 16, 16, (9, 10, 11), (3, 3, 3), dtype="float64", **options)
        plans += [one.plan() for one in ranked(job, H100)]
    for kind, layout, stride, channels in product(KINDS[:2], LAYOUTS, (1, 2), (2, 64)):
        options = {"padding": 1, "stride": stride, "layout": layout}
        job = make_job(kind, 2, channels, channels, (9, 10, 11), (3, 3, 3), **options)
        fused = replace(job, epilogue=fullest_epilogue())
        plans += [one.plan() for one in ranked(fused, replace(H100, tf32=True))]
    sizes = {}
    for step in (step for plan in plans for step in plan.steps):
        sizes[step.template] = max(parameter_bytes(step), sizes.get(step.template, 0))
    assert len(sizes) >= 18
    assert max(sizes.values()) <= 1024, sizes


@pytest.fixture
def limit_groups(monkeypatch):
    """Has built kernels report the group limit that a function gives for their name."""
    ask = cl.Kernel.get_work_group_info

    def install(limit_of):
        def answer(kernel, query, device):
            found = ask(kernel, query, device)
            is_limit = query == cl.kernel_work_group_info.WORK_GROUP_SIZE
            return min(found, limit_of(kernel.function_name)) if is_limit else found

        monkeypatch.setattr(cl.Kernel, "get_work_group_info", answer)

    return install


def test_a_kernel_that_allows_only_small_groups_is_planned_again(limit_groups, rng):
    limit_groups(lambda name: 32)
    ctx = clconv.init(like="h100")
    x, w = rng.standard_normal((2, 2, 32, 40, 40), "f"), rng.standard_normal((48, 32, 3, 3), "f")
    with clconv.profile() as runs:
        y = clconv.conv(x[0], w, algorithm="direct", context=ctx)
    assert runs[0].plan == "direct/tiled 32x32 by 4x8"
    assert_close(y, reference.conv(x[0], w))
    assert_close(clconv.max_pool(x, 2, context=ctx), reference.max_pool(x, 2))
    assert_close(ctx.array(x).T + 1, x.T + 1)


def test_one_kernels_limit_does_not_hold_back_later_calls(limit_groups):
    limit_groups(lambda name: 8 if name.startswith("pool") else 256)
    ctx, x = clconv.init(like="h100"), np.ones((1, 1, 40), "float32")
    assert (clconv.avg_pool(x, 2, context=ctx) == 1).all()
    job = make_job("forward", 1, 1, 1, [40], [3])
    steps = ctx.executable(job, best_plans).plan.steps
    assert [step.items for step in steps] == [
        one.items for one in next(best_plans(job, H100)).steps
    ]


def test_the_tuner_keeps_to_the_limit(limit_groups):
    limit_groups(lambda name: 32)
    ctx, x = clconv.init(like="h100"), np.ones((1, 1, 40), "float32")
    (found,) = clconv.tune(lambda: clconv.conv(x, x[..., :3], context=ctx), progress=False)
    assert found.seconds[found.plan] > 0


@pytest.mark.slow
@pytest.mark.parametrize(("like", "limit"), [("h100", 32), ("apple-m2", 1), ("avx2", 1)])
def test_the_whole_check_passes_under_a_limit(limit_groups, capsys, like, limit):
    limit_groups(lambda name: limit)
    assert main(["check", "--like", like]) == 0, capsys.readouterr().out
