"""Making a plan out of launches and of other plans."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from clconv.core.device import Device
from clconv.core.job import Operand
from clconv.core.plan import Launch, Plan, Pointer, pointers


class PlanBuilder:
    """Collects steps in the order in which they run.

    A plan that is called keeps its scratch and tables to itself. Any other name that it uses is
    the caller's, unless the call binds it. Scratch buffers whose lives do not meet share memory.
    """

    def __init__(self, label: str, device: Device) -> None:
        self._label, self._device = label, device
        self._steps: list[Launch] = []
        self._scratch: dict[str, Operand] = {}
        self._tables: dict[str, NDArray[Any]] = {}
        self._table_names: dict[tuple[str, bytes], str] = {}
        self._preparation: PlanBuilder | None = None
        self._calls = 0

    def scratch(self, name: str, operand: Operand) -> Pointer:
        """Declares a buffer, which starts dirty and lives from its first use to its last."""
        if name in self._scratch:
            raise ValueError(f"{self._label} already has scratch named {name!r}")
        self._scratch[name] = operand
        return Pointer(name, operand.dtype)

    def launch(self, *launches: Launch) -> None:
        self._steps += launches

    def call(self, plan: Plan, bindings: Mapping[str, Pointer | str] | None = None) -> None:
        """Runs `plan`. A binding gives one of its operands another buffer, or a slice of one."""
        self._calls += 1
        names = {name: self._slice(name, bound) for name, bound in (bindings or {}).items()}
        for name, operand in plan.scratch.items():
            names[name] = self.scratch(f"{self._calls}/{name}", operand).buffer, 0
        if plan.preparation:
            written = {one.buffer for one in pointers(self._steps) if one.writes}
            used = (_renamed(step, names) for step in plan.preparation.steps)
            # What an earlier step makes is no constant, so it is prepared in its turn.
            is_constant = written.isdisjoint(one.buffer for one in pointers(used) if not one.writes)
            (self._preparing() if is_constant else self)._call(plan.preparation, names)
        self._add(plan, names)

    def prepare(self, plan: Plan) -> None:
        """Runs `plan` before all steps: once only, if the operands that it reads are constant.

        It passes its results on in this builder's scratch.
        """
        self._preparing()._call(plan, {})

    def build(self) -> Plan:
        preparation = self._preparation.build() if self._preparation else None
        kept = {one.buffer for one in pointers(preparation.body)} if preparation else set()
        homes, scratch = _shared(self._steps, self._scratch, kept)
        moved = {name: (home, 0) for name, home in homes.items() if home != name}
        steps = tuple(_renamed(step, moved) for step in self._steps)
        return Plan(self._label, steps, scratch, self._tables, preparation)

    def _preparing(self) -> "PlanBuilder":
        self._preparation = self._preparation or PlanBuilder(self._label, self._device)
        return self._preparation

    def _call(self, plan: Plan, names: Mapping[str, tuple[str, int]]) -> None:
        """A call of a preparation, whose own names must not hide the main plan's."""
        self._calls += 1
        own = {
            name: (self.scratch(f"before {self._calls}/{name}", operand).buffer, 0)
            for name, operand in plan.scratch.items()
        }
        if plan.preparation:
            self._call(plan.preparation, {**names, **own})
        self._add(plan, {**names, **own})

    def _add(self, plan: Plan, names: Mapping[str, tuple[str, int]]) -> None:
        tables = {name: (self._table(name, table), 0) for name, table in plan.tables.items()}
        self._steps += (_renamed(step, {**names, **tables}) for step in plan.body)

    def _table(self, name: str, table: NDArray[Any]) -> str:
        """Equal tables of one name are uploaded once."""
        unused = f"table {len(self._tables)}/{name.rpartition('/')[2]}"
        # A long table may come with each of many launches.
        known = (own for own, one in self._tables.items() if one is table)
        own = next(known, None) or self._table_names.setdefault((name, table.tobytes()), unused)
        self._tables.setdefault(own, table)
        return own

    def _slice(self, name: str, bound: Pointer | str) -> tuple[str, int]:
        """The buffer, and the bytes before the slice."""
        if isinstance(bound, str):
            return bound, 0
        start, alignment = bound.offset * bound.dtype.itemsize, self._device.alignment
        if start % alignment:
            raise ValueError(f"{name} must start on a multiple of {alignment} bytes, got {start}")
        return bound.buffer, start


def _renamed(launch: Launch, names: Mapping[str, tuple[str, int]]) -> Launch:
    changed = {}
    for key, value in launch.arguments.items():
        if isinstance(value, Pointer) and value.buffer in names:
            buffer, start = names[value.buffer]
            offset = value.offset + start // value.dtype.itemsize
            changed[key] = Pointer(buffer, value.dtype, offset, value.writes)
    return replace(launch, arguments={**launch.arguments, **changed}) if changed else launch


def _shared(
    steps: Iterable[Launch], declared: Mapping[str, Operand], kept: set[str]
) -> tuple[dict[str, str], dict[str, Operand]]:
    """The buffer that serves each scratch name, and those buffers. The `kept` are not shared."""
    lives: dict[str, tuple[int, int]] = {}
    for number, step in enumerate(steps):
        for name in (one.buffer for one in pointers([step])):
            if name in declared and name not in kept:
                lives[name] = lives.get(name, (number,))[0], number
    buffers = {name: operand for name, operand in declared.items() if name in kept}
    homes: dict[str, str] = {}
    last_used: dict[str, int] = {}
    for name, (first, last) in lives.items():
        operand = declared[name]
        free = [home for home, used in last_used.items() if used < first]
        home = min(free, key=lambda one: abs(buffers[one].nbytes - operand.nbytes), default=name)
        buffers[home] = max(buffers.get(home, operand), operand, key=lambda one: one.nbytes)
        homes[name], last_used[home] = home, last
    return homes, buffers
