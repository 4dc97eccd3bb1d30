"""Turns a kernel into sm_90 code with clang, libclc and ptxas, and reads what it costs."""

import os
import re
import shutil
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import machine_code
from compilers import CLANG, LIBCLC, clang, run

from clconv.core.options import ceil_div, round_up

BUILTINS = LIBCLC / "nvptx64--nvidiacl.bc"
TARGET = ("--target=nvptx64-nvidia-nvcl", "-march=sm_90")
KINDS = {"fma": "fma", "ld.shared": "lds", "st.shared": "sts", "ld.global": "ldg", "div": "div"}
#: The tensor cores' instructions count as those that they replace.
_COUNTED = {**KINDS, "mma": "fma", "ldmatrix": "lds", "cp.async.ca": "ldg", "cp.async.cg": "ldg"}


class Report(NamedTuple):
    registers: int
    spill_bytes: int
    stack_bytes: int
    local_bytes: int
    #: The main loop's PTX instructions, counted by kind.
    mix: dict[str, int]
    #: The share of its multiply-adds that hide each of its global loads, in the machine code.
    cover: float = 0.0
    #: The main loop's machine instructions, counted by opcode.
    opcodes: Mapping[str, int] = {}

    @property
    def tensor_share(self) -> float:
        return self.opcodes.get("HMMA", 0) / max(sum(self.opcodes.values()), 1)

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
            kinds = (kind for start, kind in _COUNTED.items() if name.startswith(start))
            block.mix[next(kinds, "other")] += 1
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


def _nvdisasm() -> str | None:
    """NVIDIA's wheel keeps it off PATH."""
    wheel = Path(sysconfig.get_path("platlib"), "nvidia", "cu13", "bin")
    return shutil.which("nvdisasm", path=f"{wheel}{os.pathsep}{os.environ['PATH']}")


def is_installed() -> bool:
    return bool(shutil.which(CLANG) and shutil.which("ptxas") and _nvdisasm() and BUILTINS.exists())


def versions() -> str:
    return run(CLANG, "--version") + run("ptxas", "--version")


def as_the_driver_writes(ptx: str, items: str | None) -> str:
    """Adds what NVIDIA's front end tells its assembler and clang does not: that the loads outside
    inline assembly are read-only, and the `items` of a group if the kernel declares them."""
    own_load = r"(// begin inline asm.*?// end inline asm)|ld\.global\.(?!nc)"
    ptx = re.sub(own_load, lambda found: found[1] or "ld.global.nc.", ptx, flags=re.DOTALL)
    return re.sub(r"\.entry[^)]*\)", rf"\g<0>\n.reqntid {items}, 1, 1", ptx) if items else ptx


def assemble(source: str) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        code, ptx, cubin = (Path(folder, f"kernel.{end}") for end in ("cl", "ptx", "cubin"))
        code.write_text(source)
        expanded = run(CLANG, "-x", "cl", "-cl-no-stdinc", *TARGET, "-E", "-w", code)
        declared = re.search(r"reqd_work_group_size\((\d+)", expanded)
        text = as_the_driver_writes(clang(code, BUILTINS, *TARGET), declared and declared[1])
        ptx.write_text(text)
        log = run("ptxas", "-v", "-arch=sm_90", ptx, "-o", cubin)
        listing = run(str(_nvdisasm()), "-c", cubin) if "bar.sync" in text else ""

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
        main_loop(text),
        machine_code.cover(listing),
        machine_code.mix(listing),
    )
