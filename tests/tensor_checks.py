"""Forcing the plans of the tensor cores, on integers whose sums are exact."""

import shutil
from dataclasses import replace

import numpy as np
from helpers import small_integers
from tiled_checks import named

import clconv
from clconv.codegen import render, report
from clconv.driver import session
from clconv.families.conv.reference import conv_pass
from clconv.families.gemm import tensor as gemm
from clconv.families.gemm.job import GemmJob
from clconv.ops.execute import execute

SMALLEST = "64x64"


def planning(ctx, workspace=None):
    """The context's device with TF32 allowed, and so many bytes for each repacked operand."""
    return replace(ctx.device, tf32=True, max_buffer=workspace or ctx.device.max_buffer)


def label(tile, dtype):
    return f"tensor {tile}" + " tf32" * (np.dtype(dtype) == "float32")


def conv_plan(job, device, tile=SMALLEST):
    return named(job, f"direct/{label(tile, job.problem.dtype)}", device).plan()


def conv_results(ctx, job, plan):
    """The plan's, and the right one."""
    rng = np.random.default_rng(0)
    arrays = {name: small_integers(rng, *operand) for name, operand in job.inputs.items()}
    (result,) = job.outputs.values()
    out = small_integers(rng, *result)
    want = conv_pass(job, arrays)
    if job.kind == "grad_weight":
        want = 0.5 * want + (out.astype("f8") if job.reads_output else 0)
    if not job.reads_output:
        out[...] = np.nan
    execute(job, arrays, out, ctx, values={"scale": 0.5}, planner=lambda *_: [plan])
    return out.astype("f8"), want.astype(result.dtype).astype("f8")


def check_conv(ctx, job, tile=SMALLEST, workspace=None):
    plan = conv_plan(job, planning(ctx, workspace), tile)
    np.testing.assert_array_equal(*conv_results(ctx, job, plan), err_msg=f"{plan.label}: {job}")
    return plan


def check_gemm(ctx, shapes, swaps, dtype, tile=SMALLEST, workspace=None):
    rng, job = np.random.default_rng(0), GemmJob(*shapes, *swaps, np.dtype(dtype), True)
    a, b, out = (small_integers(rng, one, dtype) for one in (*shapes, job.outputs["c"].shape))
    want = (2 * a.astype("f8") @ b.astype("f8") - 3 * out.astype("f8")).astype(dtype)
    found = gemm.candidates(*job.products(), planning(ctx, workspace))
    (plan,) = (one.plan() for one in found if one.label == f"gemm/{label(tile, dtype)}")
    stored = (one.swapaxes(-1, -2) if swap else one for one, swap in zip((a, b), swaps))
    arrays, values = dict(zip("ab", stored)), {"alpha": 2, "beta": -3}
    execute(job, arrays, out, ctx, values=values, planner=lambda *_: [plan])
    np.testing.assert_array_equal(out.astype("f8"), want.astype("f8"), err_msg=str(job))
    return plan


def launches(plan, template):
    """Those that each call runs."""
    return [step for step in plan.body if step.template == f"tiled/{template}"]


def plant(monkeypatch, folder, name, right, wrong):
    """From here on, kernels are built from a copy in which that file has a fault. They take the
    twins on a card too, since a fault may be in those, or be a race there."""
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DGA_WARP_TWINS")
    kernels = shutil.copytree(render.KERNELS, folder / "kernels")
    text = (kernels / name).read_text()
    assert right in text
    (kernels / name).write_text(text.replace(right, wrong, 1))
    for module in (render, report):
        monkeypatch.setattr(module, "KERNELS", kernels)


def trusting(monkeypatch):
    """A new context that runs no self-test."""
    monkeypatch.setattr(session, "tensor_core_fault", lambda *_: None)
    return clconv.init(like="h100")


def without_barriers(monkeypatch):
    """The same, with the stand-ins for the instructions."""
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DGA_WARP_NO_BARRIERS")
    return trusting(monkeypatch)
