"""The tools that judge the GPU kernels can tell right from wrong."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import assembler
import numpy as np
import ptx
import pytest
from candidates import make_job
from tiled_checks import H100, KINDS, named

from clconv.reference.conv import conv_pass

ROOT = Path(__file__).parents[1]
sampled = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "sampled.py")))
CLEAN = assembler.Report(128, 0, 0, 1024, {"fma": 80, "other": 20})


@pytest.mark.parametrize("kind", KINDS)
def test_the_float64_sample_agrees_with_the_reference(rng, kind):
    options = {"stride": (2, 1), "padding": (3, 1), "dilation": (1, 2), "groups": 2}
    job = make_job(kind, 2, 40, 36, (9, 8), (3, 2), **options)
    arrays = {name: rng.standard_normal(one.shape, "f") for name, one in job.inputs.items()}
    want, found = conv_pass(job, arrays), sampled.sample(job, arrays, rng)
    assert len(set(zip(*found.index))) >= 1000
    assert found.error(want) < 1e-14
    assert found.error(np.roll(want, 1)) > 0.5


def wide_use(batch):
    job = make_job("forward", batch, 64, 64, (16, 16), (3, 3), padding=1)
    return ptx.Use("a layer", job, named(job, "direct/tiled 128x64 by 8x8", H100).plan())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"spill_bytes": 8}, "spills"),
        ({"stack_bytes": 8}, "stack frame"),
        ({"local_bytes": 2**16}, "local memory"),
        ({"mix": {"fma": 99, "div": 1}}, "divides"),
    ],
)
def test_a_poor_kernel_is_a_fault(change, words):
    launch = wide_use(256).plan.steps[1]
    assert not list(ptx.kernel_faults(launch, CLEAN))
    (fault,) = ptx.kernel_faults(launch, CLEAN._replace(**change))
    assert words in fault


def test_a_poor_plan_is_a_fault():
    assert not list(ptx.use_faults(wide_use(256), [CLEAN] * 3))
    (fault,) = ptx.use_faults(wide_use(256), [CLEAN._replace(mix={"fma": 69, "lds": 31})] * 3)
    assert "69%" in fault
    (fault,) = ptx.use_faults(wide_use(1), [CLEAN] * 3)
    assert "2 groups" in fault


def test_the_main_loop_is_the_innermost_with_the_multiply_adds():
    text = """
    $L_outer:
        div.s32 %r1, %r2, %r3;
    $L_inner:
        bra.uni $L_load;
    $L_multiply:
        fma.rn.f32 %f2, %f1, %f1, %f2;
        @%p1 bra $L_inner;
        @!%p2 bra $L_outer;
        ret;
    $L_load:
        ld.shared.f32 %f1, [%r1];
        bra.uni $L_multiply;
    """
    assert assembler.main_loop(text) == {"lds": 1, "fma": 1, "other": 3}


@pytest.mark.skipif(not assembler.is_installed(), reason="needs ptxas, clang-19 and libclc-19")
def test_the_assembler_reports_a_planted_stack_frame():
    report = assembler.assemble("""
        kernel void planted(global float *x, int n) {
          float kept[64];
          for (int i = 0; i < n; i++) kept[i] = x[i] * x[n + i];
          x[0] = kept[(int)x[1]];
        }""")
    assert report.stack_bytes >= 256
