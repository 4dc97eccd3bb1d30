"""The order of a loop's instructions in NVIDIA's machine code, as nvdisasm prints it."""

import re
from collections import Counter
from typing import NamedTuple

_INSTRUCTION = re.compile(r"/\*\w+\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)\s*([^;]*);")
_MULTIPLY_ADDS = ("FFMA", "DFMA", "HMMA")


class Instruction(NamedTuple):
    name: str
    operands: str

    @property
    def opcode(self) -> str:
        return self.name.partition(".")[0]

    @property
    def data(self) -> set[int]:
        """The registers that a load fills or a store reads, which follow the one that is named."""
        named = re.findall(r"\bR(\d+)", re.sub(r"\[.*\]", "", self.operands))
        count = 4 if ".128" in self.name else 2 if ".64" in self.name else 1
        return {int(first) + n for first in named for n in range(count)}

    @property
    def registers(self) -> set[int]:
        return self.data | set(map(int, re.findall(r"\bR(\d+)", self.operands)))


def barrier_loop(listing: str) -> list[Instruction]:
    """Of the loops that have a barrier, the one with the most multiply-adds; empty if none has."""
    code: list[Instruction] = []
    labels: dict[str, int] = {}
    loops: list[list[Instruction]] = [[]]
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(code)
        elif found := _INSTRUCTION.search(line):
            code.append(Instruction(*found.groups()))
            target = re.search(r"\.L\w+", found[2])
            if found[1].startswith("BRA") and target and target[0] in labels:
                loop = code[labels[target[0]] :]
                loops += [loop] if any(one.name.startswith("BAR") for one in loop) else []
    return max(loops, key=_multiply_adds)


def _multiply_adds(code: list[Instruction]) -> int:
    return sum(one.name.startswith(_MULTIPLY_ADDS) for one in code)


def mix(listing: str) -> dict[str, int]:
    """The loop's instructions, counted by opcode."""
    return dict(Counter(one.opcode for one in barrier_loop(listing)))


def cover(listing: str) -> float:
    """The share of the loop's multiply-adds that run while a global load is on its way, for the
    load that is worst off. It is 0 if there is no loop with loads, a barrier and multiply-adds."""
    loop, counts = barrier_loop(listing), []
    for at, load in enumerate(loop):
        if load.opcode == "LDG":
            # The next use of its registers waits for it, in this turn or the next.
            after = loop[at + 1 :] + loop[: at + 1]
            waits = next(n for n, one in enumerate(after) if one.registers & load.data)
            counts.append(_multiply_adds(after[:waits]))
    return min(counts, default=0) / max(_multiply_adds(loop), 1)
