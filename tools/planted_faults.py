"""Wrong kernels that under_oclgrind.py must catch before its silence counts for anything."""

import pytest
from candidates import make_job
from tensor_checks import conv_plan, conv_results, plant, without_barriers

import clconv

FAULTS = {
    "missing barrier": "LOCAL_MEM float seen[4]; seen[LID_0] = 1; out[LID_0] = seen[3 - LID_0];",
    "write past the end": "out[LID_0 + 1024] = 1;",
    "unset value": "LOCAL_MEM float unset[4]; out[LID_0] = unset[LID_0]; unset[LID_0] = 1;",
}


@pytest.mark.oclgrind
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_kernel_runs(fault):
    context = clconv.init("oclgrind")
    source = f"KERNEL void faulty(GLOBAL_MEM float *out) {{ {FAULTS[fault]} }}"
    out = context.zeros(4)
    clconv.GpuKernel(source, "faulty", [clconv.GpuArray], context)(out, gs=1, ls=4)
    assert out.get().shape == (4,)


@pytest.mark.oclgrind
def test_a_tensor_product_that_lost_its_barrier_runs(monkeypatch, tmp_path):
    wait = "GA_CP_ASYNC_WAIT(STAGES - 2);"
    name = "schedules/tiled/tensor_product.mako"
    plant(monkeypatch, tmp_path, name, f"{wait}\n    local_barrier();", wait)
    context = without_barriers(monkeypatch)
    job = make_job("forward", 1, 16, 8, [9], [3], layout="channels_last", dtype="float16")
    got, want = conv_results(context, job, conv_plan(job, context.device))
    assert got.shape == want.shape
