"""The tools that judge the GPU kernels can tell right from wrong."""

from dataclasses import replace
from itertools import chain

import assembler
import banks
import gpu_plans
import machine_code
import other_gpus
import ptx
import pytest
from candidates import make_job
from helpers import quick
from tensor_checks import conv_plan
from tiled_checks import H100, named
from under_oclgrind import kernel_templates

import clconv
from clconv.bench.layers import load_layers

CLEAN = assembler.Report(128, 0, 0, 1024, {"fma": 80, "other": 20}, 1.0)
PRIVATE_ARRAY = """
kernel void planted(global float *x, int n) {
  float kept[640];
  for (int i = 0; i < n; i++) kept[i] = x[i] * x[n + i];
  x[0] = kept[(int)x[1]];
}"""
needs_assembler = pytest.mark.skipif(
    not assembler.is_installed(), reason="needs ptxas, nvdisasm, clang-19 and libclc-19"
)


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
        ({"cover": 0.4}, "waits for a load after 40%"),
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


def tensor_use(kind="forward", dtype="float16"):
    job = make_job(kind, 256, 64, 64, (16, 16), (3, 3), layout="channels_last", dtype=dtype)
    return ptx.Use("a layer", job, conv_plan(job, replace(H100, tf32=True), "128x64"))


def test_a_poor_loop_on_tensor_cores_is_a_fault():
    use, good = tensor_use(), CLEAN._replace(opcodes={"HMMA": 20, "LDGSTS": 80}, cover=0.0)
    launch = use.plan.steps[1]
    assert not [*ptx.kernel_faults(launch, good), *ptx.use_faults(use, [good] * 2)]
    for change, words in [
        ({"opcodes": {"HMMA": 1}}, "no LDGSTS"),
        ({"mix": {"div": 1}}, "divides"),
    ]:
        (fault,) = ptx.kernel_faults(launch, good._replace(**change))
        assert words in fault
    (fault,) = ptx.use_faults(use, [good._replace(opcodes={"HMMA": 19, "LDGSTS": 81})] * 2)
    assert "HMMA are 19%" in fault


@pytest.mark.parametrize(
    ("kind", "dtype", "swizzle", "ways"),
    [("forward", "float16", "0", 4), ("grad_weight", "float32", "line >> 1 & 3", 2)],
)
def test_bank_conflicts_are_counted(kind, dtype, swizzle, ways):
    (launch,) = (step for step in tensor_use(kind, dtype).plan.steps if gpu_plans.is_tensor(step))
    source = gpu_plans.source_of(launch)
    assert banks.worst_conflict(source, launch.params) == 1
    worse = source.replace("(line & 2) | (line >> 2 & 1)", swizzle)
    assert banks.worst_conflict(worse, launch.params) == ways


@needs_assembler
def test_a_dump_holds_the_ptx(tmp_path):
    shapes = (8, 64, 16, 16, 16), (64, 64, 3, 3, 3)
    (path,) = (
        one
        for one in clconv.dump(tmp_path, *shapes, dtype="bfloat16", like="h100")
        if "tensor_product" in one.name
    )
    assert "mma.sync.aligned" in path.read_text()
    report = assembler.assemble(path.read_text())
    assert report.tensor_share >= ptx.LEAST_TENSOR_SHARE and "LDSM" in report.opcodes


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


@needs_assembler
def test_the_assembler_reports_a_planted_stack_frame():
    assert assembler.assemble(PRIVATE_ARRAY).stack_bytes >= 4 * 640


def listing(*instructions):
    lines = [f"        /*{16 * n:04x}*/  {one} ;" for n, one in enumerate(instructions)]
    return "\n".join([".L_x_0:", *lines, "        /*fff0*/  @P0 BRA `(.L_x_0) ;"])


def test_a_load_is_covered_until_one_of_its_registers_is_used():
    load, barrier = "@P1 LDG.E R9, desc[UR4][R2.64]", "BAR.SYNC.DEFER_BLOCKING 0x0"
    store, step = "STS.128 [R1+0x10], R8", "FFMA R4, R5.reuse, R6, R4"
    assert machine_code.cover(listing(store, load, barrier, *[step] * 4)) == 1
    assert machine_code.cover(listing(store, barrier, *[step] * 3, load, step)) == 0.25
    assert machine_code.cover(listing(store, load, "MOV R7, R9", barrier, step)) == 0
    assert machine_code.cover(listing(store, barrier, step)) == 0


@needs_assembler
def test_the_products_loads_stay_ahead_and_loads_in_c_would_not():
    source = gpu_plans.source_of(wide_use(256).plan.steps[1])
    assert assembler.assemble(source).cover >= ptx.LEAST_COVER
    assert assembler.assemble(source.replace("#define ON_NVIDIA", "")).cover < 0.5


@needs_assembler
@pytest.mark.parametrize(
    "name", ["c3d-conv1 grad_input channels_last float32", "pool max_grad float32"]
)
def test_no_kernel_tells_nvidia_its_group_size_which_would_make_it_spill(name):
    layers = gpu_plans.layer_uses(load_layers(names=["c3d-conv1"]), H100)
    use = next(use for use in chain(layers, gpu_plans.other_uses(H100)) if use.name == name)
    source = gpu_plans.source_of(use.plan.steps[-1])
    assert not assembler.assemble(source).spill_bytes
    assert "KERNEL GROUP_HINT" in source
    if name.startswith("pool"):
        assert assembler.assemble(source.replace("L GROUP_HINT", "L GROUP_SIZE")).spill_bytes


def test_the_compile_checks_reach_every_template_that_a_gpu_uses():
    layers = gpu_plans.layer_uses(load_layers(names=["unet3d-mid"]), H100)
    uses = chain(layers, gpu_plans.other_uses(H100))
    reached = {step.template for use in uses for step in use.plan.steps}
    templates = {"/".join(path.with_suffix("").parts[2:]) for path in kernel_templates()}
    for_cpus = ("_rows", "/boxes", "sweep", "fold/border", "fold/rows")
    for_benchmarks = {"multiply_adds", "traffic"}
    assert reached | for_benchmarks == {
        name for name in templates if not ("vector" in name or name.endswith(for_cpus))
    }


@pytest.mark.parametrize("device", quick(other_gpus.COMPILERS, "arc-a770"))
def test_the_other_compilers_report_a_planted_spill(device):
    compiler = other_gpus.COMPILERS[device]
    if not compiler.is_installed:
        pytest.skip(f"needs {compiler.packages}")
    spilling = """
    kernel void planted(global float *x, int n) {
      float kept[SIZE];
      x += get_global_id(0);
      _Pragma("unroll") for (int i = 0; i < SIZE; i++) kept[i] = x[i * n];
      for (int turn = 0; turn < n; turn++)
        _Pragma("unroll") for (int i = 0; i < SIZE; i++) kept[i] *= kept[(i + 7) % SIZE];
      _Pragma("unroll") for (int i = 0; i < SIZE; i++) x[i * n] = kept[i];
    }"""
    assert compiler.report(spilling.replace("SIZE", "8")).scratch_bytes == 0
    assert compiler.report(spilling.replace("SIZE", "300")).scratch_bytes > 0
    assert compiler.report(PRIVATE_ARRAY).scratch_bytes >= 4 * 640
