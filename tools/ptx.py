"""What NVIDIA's assembler makes of the kernels that the benchmark layers need on an H100.

clang and libclc turn each kernel into PTX, and ptxas into sm_90 code. The front end is not the
driver's, so this is evidence and not a timing. The exit status is 1 if a kernel spills or has a
stack frame, if a wide float32 layer's main loop is under 70% multiply-adds, or if a layer's main
kernel leaves a multiprocessor without a group.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from assembler import KINDS, Report, cached_report, is_installed

from clconv.algorithms.tiled.product import ProductParams
from clconv.cli.layers import Layer, load_layers
from clconv.codegen.render import render
from clconv.codegen.signature import signature
from clconv.geometry.conv import PASSES, ConvJob
from clconv.geometry.device import KNOWN_DEVICES
from clconv.geometry.plan import Launch, Plan
from clconv.tuning.choice import ranked

H100 = KNOWN_DEVICES["h100"]
BATCH_FACTOR = 16
LAYOUTS = ("channels_first", "channels_last")
DTYPES = ("float32", "float16")
LEAST_SHARE = 0.70
#: A layer is wide if a group has this many channels and filters.
WIDE = 32
MAIN_TEMPLATES = ("tiled/product", "tiled/thin", "tiled/thin_grad_weight")


class Use(NamedTuple):
    name: str
    job: ConvJob
    plan: Plan


def uses(layers: Sequence[Layer]) -> Iterator[Use]:
    """The plan of "auto" and, where that is another, of "direct"."""
    for layer, kind, layout, dtype in product(layers, PASSES, LAYOUTS, DTYPES):
        job = layer.job(kind, layout, dtype, BATCH_FACTOR)
        found = ranked(job, H100)
        direct = next(one for one in found if one.label.startswith("direct/"))
        for candidate in dict.fromkeys((found[0], direct)):
            yield Use(f"{layer.name} {kind} {layout} {dtype}", job, candidate.plan())


def kernel_faults(launch: Launch, report: Report) -> Iterator[str]:
    if report.spill_bytes:
        yield f"spills {report.spill_bytes} bytes"
    if report.stack_bytes:
        yield f"has a stack frame of {report.stack_bytes} bytes"
    if report.local_bytes > launch.local_bytes:
        yield f"takes {report.local_bytes} bytes of local memory but declares {launch.local_bytes}"
    if launch.template == "tiled/product" and report.mix.get("div"):
        yield "divides in its main loop"


def use_faults(use: Use, reports: Sequence[Report]) -> Iterator[str]:
    """`reports` has one entry for each step of the plan."""
    main = [pair for pair in zip(use.plan.steps, reports) if pair[0].template in MAIN_TEMPLATES]
    groups = max((launch.groups[0] for launch, _ in main), default=0)
    if groups < H100.compute_units:
        yield f"its main kernel has {groups} groups for {H100.compute_units} multiprocessors"
    problem = use.job.problem
    if problem.dtype == "float32" and min(problem.group_channels, problem.group_filters) >= WIDE:
        share = min((report.share for _, report in main), default=0)
        if share < LEAST_SHARE:
            yield f"multiply-adds are {share:.0%} of its main loop"


def _variant(launch: Launch) -> str:
    params = launch.params
    if not isinstance(params, ProductParams):
        return launch.template
    # The direction of neighbouring items; * one load a vector, or + one a lane; lanes; digits.
    loaders = (
        f"{'rows' if one.along_rows else 'terms'}{'*+'[one.gathers]}{one.lanes}/{one.digits}"
        for one in (params.a, params.b)
    )
    return f"{params.tile.name} {params.a.dtype} {' '.join(loaders)}"


def _row(launch: Launch, report: Report, user: str) -> str:
    mix = " ".join(f"{report.mix.get(kind, 0):5}" for kind in (*KINDS.values(), "other"))
    return (
        f"{_variant(launch):52} {report.registers:4} {report.spill_bytes:5} {report.stack_bytes:5} "
        f"{report.local_bytes:6} {report.occupancy(launch.items):5.0%} {mix} {report.share:5.0%}"
        f"  {user}"
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="*", help="only the layers whose names contain these")
    parser.add_argument("--cache", type=Path, default=Path(".tox", "ptx-cache"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args(argv)
    if not is_installed():
        parser.error("this needs Debian's clang-19 and libclc-19, and CUDA's ptxas on PATH")

    source_of = cache(render)
    needed = list(uses(load_layers(names=args.layers)))
    sources = [
        [source_of(step.template, step.params, signature(step)) for step in use.plan.steps]
        for use in needed
    ]
    first_use: dict[str, tuple[Launch, str]] = {}
    for use, texts in zip(needed, sources):
        for step, source in zip(use.plan.steps, texts):
            first_use.setdefault(source, (step, use.name))
    order = sorted(first_use, key=lambda source: _variant(first_use[source][0]))

    kinds = " ".join(f"{kind:>5}" for kind in (*KINDS.values(), "other"))
    print(f"{'kernel':52} regs spill stack  local warps {kinds}  fma%  first needed by")
    reports, faults = {}, []
    with ThreadPoolExecutor(args.jobs) as pool:
        for source, report in zip(order, pool.map(lambda s: cached_report(s, args.cache), order)):
            (launch, user), reports[source] = first_use[source], report
            print(_row(launch, report, user), flush=True)
            faults += [f"{_variant(launch)} ({user}) {f}" for f in kernel_faults(launch, report)]
    for use, texts in zip(needed, sources):
        found = use_faults(use, [reports[source] for source in texts])
        faults += [f"{use.name}, {use.plan.label}: {fault}" for fault in found]
    print(
        f"{len(reports)} kernels for {len(needed)} plans; {len(faults)} faults", *faults, sep="\n"
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
