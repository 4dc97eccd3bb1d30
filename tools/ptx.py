"""What NVIDIA's assembler makes of the kernels that the benchmark layers need on an H100.

clang and libclc turn each kernel into PTX, and ptxas into sm_90 code. The front end is not the
driver's, so this is evidence and not a timing. The exit status is 1 if a kernel spills or has a
stack frame, if a wide float32 layer's main loop is under 70% multiply-adds, or if a layer's main
kernel leaves a multiprocessor without a group.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from clconv.algorithms.tiled.product import ProductParams
from clconv.cli.layers import Layer, load_layers
from clconv.codegen.render import render
from clconv.codegen.signature import signature
from clconv.geometry.conv import PASSES, ConvJob
from clconv.geometry.device import KNOWN_DEVICES
from clconv.geometry.options import ceil_div, round_up
from clconv.geometry.plan import Launch, Plan
from clconv.tuning.choice import ranked

H100 = KNOWN_DEVICES["h100"]
BATCH_FACTOR = 16
LAYOUTS = ("channels_first", "channels_last")
DTYPES = ("float32", "float16")
LEAST_SHARE = 0.70
#: A layer is wide if a group has this many channels and filters.
WIDE = 32
LIBCLC = Path("/usr/lib/clc/nvptx64--nvidiacl.bc")
CLANG = (
    "clang-19", "-x", "cl", "-cl-std=CL1.2", "-Xclang", "-finclude-default-header",
    "--target=nvptx64-nvidia-nvcl", "-march=sm_90", "-Xclang", "-mlink-builtin-bitcode",
    "-Xclang", str(LIBCLC), "-O3", "-S", "-w",
)  # fmt: skip
MAIN_TEMPLATES = ("tiled/product", "tiled/thin", "tiled/thin_grad_weight")
KINDS = {"fma": "fma", "ld.shared": "lds", "st.shared": "sts", "ld.global": "ldg", "div": "div"}


class Report(NamedTuple):
    registers: int
    spill_bytes: int
    stack_bytes: int
    local_bytes: int
    #: The main loop's PTX instructions, counted by kind.
    mix: dict[str, int]

    @property
    def share(self) -> float:
        return self.mix.get("fma", 0) / max(sum(self.mix.values()), 1)

    def occupancy(self, items: int) -> float:
        """The share of a multiprocessor's 64 warps that can be resident."""
        warps = ceil_div(items, 32)
        by_registers = 4 * (512 // round_up(self.registers, 8)) // warps
        by_memory = 228 * 1024 // (self.local_bytes + 1024)
        return min(by_registers, by_memory, 64 // warps, 32) * warps / 64


class Block(NamedTuple):
    mix: Counter[str]
    #: The blocks that may come next.
    exits: set[str]


def _blocks(ptx: str) -> dict[str, Block]:
    blocks = {"entry": Block(Counter(), set())}
    block: Block | None = blocks["entry"]
    for number, line in enumerate(map(str.strip, ptx.splitlines())):
        following = None
        if label := re.match(r"(\$?\w+):", line):
            following = label[1]
        elif found := re.match(r"(@!?%\w+\s+)?([a-z][\w.]*)\s*([^;]*);", line):
            block = block or Block(Counter(), set())
            name = found[2].replace("rem.", "div.")
            block.mix[next((KINDS[key] for key in KINDS if name.startswith(key)), "other")] += 1
            if name.startswith(("bra", "ret")):
                block.exits.add(found[3])
                block, following = (block, f"line {number}") if found[1] else (None, None)
        if following:
            if block:
                block.exits.add(following)
            block = blocks[following] = Block(Counter(), set())
    return blocks


def main_loop(ptx: str) -> dict[str, int]:
    """The mix of the innermost loop round the looping block with the most multiply-adds."""
    blocks = _blocks(ptx)

    def cycle(start: str, among: set[str]) -> set[str]:
        ahead, fresh = set[str](), {start}
        while fresh := {to for one in fresh for to in blocks[one].exits} & among - ahead:
            ahead |= fresh
        loop, fresh = set[str](), {start} & ahead
        while fresh:
            loop |= fresh
            fresh = {one for one in ahead - loop if blocks[one].exits & fresh}
        return loop

    for hot in sorted(blocks, key=lambda name: -blocks[name].mix["fma"]):
        loop, inner = set[str](), cycle(hot, set(blocks))
        while inner:
            entered = {to for name in blocks.keys() - inner for to in blocks[name].exits}
            loop, inner = inner, cycle(hot, inner - entered) if entered & inner else set()
        if loop:
            return dict(sum((blocks[name].mix for name in loop), Counter[str]()))
    return {}


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def assemble(source: str) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        code, ptx, cubin = (Path(folder, f"kernel.{end}") for end in ("cl", "ptx", "cubin"))
        code.write_text(source)
        _run(*CLANG, code, "-o", ptx)
        log = _run("ptxas", "-v", "-arch=sm_90", ptx, "-o", cubin)
        mix = main_loop(ptx.read_text())

    def total(pattern: str, least: int = 1) -> int:
        found = re.findall(pattern, log)
        if len(found) < least:
            raise RuntimeError(f"ptxas did not report {pattern!r}:\n{log}")
        return sum(map(int, found))

    return Report(
        total(r"Used (\d+) registers"),
        total(r"(\d+) bytes spill"),
        total(r"(\d+) bytes stack frame"),
        total(r"(\d+) bytes smem", least=0),
        mix,
    )


@cache
def _toolchain() -> str:
    return _run(CLANG[0], "--version") + _run("ptxas", "--version") + Path(__file__).read_text()


def cached_report(source: str, folder: Path) -> Report:
    path = folder / hashlib.sha256((_toolchain() + source).encode()).hexdigest()
    try:
        return Report(*json.loads(path.read_text()))
    except (OSError, ValueError, TypeError):
        report = assemble(source)
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report))
    return report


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
    if not (shutil.which(CLANG[0]) and shutil.which("ptxas") and LIBCLC.exists()):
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
