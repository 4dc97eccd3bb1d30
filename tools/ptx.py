"""What NVIDIA's assembler makes of the kernels that an H100 needs.

clang and libclc turn each kernel into PTX, and ptxas into sm_90 code. The front end is not the
driver's, so this is evidence and not a timing. The exit status is 1 if a kernel spills or has a
stack frame, if the product waits for a load before its multiply-adds, if a wide float32 layer's
main loop is under 70% multiply-adds or a wide 16-bit layer's under 20% HMMA, if the tensor cores'
main loop has a bank conflict, or if a layer's main kernel leaves a multiprocessor without a group.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from functools import partial

import banks
import gpu_plans
from assembler import KINDS, Report, assemble, is_installed, versions
from compilers import cached
from gpu_plans import Use, chosen, is_tensor, is_wide, source_of, variant

from clconv.bench.layers import load_layers
from clconv.core.device import KNOWN_DEVICES
from clconv.core.plan import Launch

H100 = KNOWN_DEVICES["h100"]
LEAST_SHARE = 0.70
#: The share of a step's multiply-adds that must run between a load and its use.
LEAST_COVER = 0.85
#: Of the machine instructions. A tensor core takes one in the time of about six others.
LEAST_TENSOR_SHARE = 0.20
PRODUCTS = ("tiled/product", "tiled/tensor_product")
MAIN_TEMPLATES = (*PRODUCTS, "conv/direct/tiled/thin", "conv/direct/tiled/thin_grad_weight")


def kernel_faults(launch: Launch, report: Report) -> Iterator[str]:
    if report.spill_bytes:
        yield f"spills {report.spill_bytes} bytes"
    if report.stack_bytes:
        yield f"has a stack frame of {report.stack_bytes} bytes"
    if report.local_bytes > launch.local_bytes:
        yield f"takes {report.local_bytes} bytes of local memory but declares {launch.local_bytes}"
    if launch.template not in PRODUCTS:
        return
    # Finding the cell that a padding mode repeats may divide, but only outside the image.
    if report.mix.get("div") and (is_tensor(launch) or not launch.params.a.repeats):
        yield "divides in its main loop"
    if is_tensor(launch):
        if missing := {"HMMA", "LDGSTS"} - report.opcodes.keys():
            yield f"has no {' or '.join(sorted(missing))} in its main loop"
        if (ways := banks.worst_conflict(source_of(launch), launch.params)) > 1:
            yield f"has a {ways}-way bank conflict in its main loop"
    elif report.cover < LEAST_COVER:
        yield f"waits for a load after {report.cover:.0%} of a step's multiply-adds"


def use_faults(use: Use, reports: Sequence[Report]) -> Iterator[str]:
    """`reports` has one entry for each step of the plan."""
    main = [pair for pair in zip(use.plan.steps, reports) if pair[0].template in MAIN_TEMPLATES]
    groups = max((launch.groups[0] for launch, _ in main), default=0)
    if groups < H100.compute_units:
        yield f"its main kernel has {groups} groups for {H100.compute_units} multiprocessors"
    if not is_wide(use.job):
        return
    if use.job.problem.dtype != "float32":
        share = min((report.tensor_share for _, report in main), default=0)
        if share < LEAST_TENSOR_SHARE:
            yield f"HMMA are {share:.0%} of its main loop"
    elif not any(is_tensor(launch) for launch, _ in main):
        share = min((report.share for _, report in main), default=0)
        if share < LEAST_SHARE:
            yield f"multiply-adds are {share:.0%} of its main loop"


def _row(launch: Launch, report: Report, user: str) -> str:
    mix = " ".join(f"{report.mix.get(kind, 0):5}" for kind in (*KINDS.values(), "other"))
    return (
        f"{variant(launch):52} {report.registers:4} {report.spill_bytes:5} {report.stack_bytes:5} "
        f"{report.local_bytes:6} {report.occupancy(launch.items):5.0%} {mix} {report.share:5.0%}"
        f" {report.cover:5.0%} {report.tensor_share:5.0%}  {user}"
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    gpu_plans.add_arguments(parser)
    args = parser.parse_args(argv)
    if not is_installed():
        parser.error("this needs Debian's clang-19 and libclc-19, and CUDA's ptxas and nvdisasm")

    layers = chosen(gpu_plans.layer_uses(load_layers(), H100), args.names)
    uses = layers + chosen(gpu_plans.other_uses(H100), args.names)
    fields_of = partial(cached, assemble, versions(), args.cache)
    kinds = " ".join(f"{kind:>5}" for kind in (*KINDS.values(), "other"))
    print(f"{'kernel':52} regs spill stack  local warps {kinds}  fma% cover  HMMA  first needed by")
    reports, faults = {}, []
    for launch, user, fields in gpu_plans.compiled(uses, fields_of, args.jobs):
        reports[source_of(launch)] = report = Report(*fields)
        print(_row(launch, report, user), flush=True)
        faults += [f"{variant(launch)} ({user}) {f}" for f in kernel_faults(launch, report)]
    for use in layers:
        found = use_faults(use, [reports[source_of(step)] for step in use.plan.steps])
        faults += [f"{use.name}, {use.plan.label}: {fault}" for fault in found]
    print(f"{len(reports)} kernels for {len(uses)} plans; {len(faults)} faults", *faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
