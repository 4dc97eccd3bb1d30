"""The forward pass and the input gradient of thin layers. See `slide` for the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod

from clconv.core.correlation import Correlation, Phase
from clconv.core.device import Device
from clconv.core.elements import sum_type
from clconv.core.options import ceil_div
from clconv.core.plan import Argument, Candidate, Launch, Plan, Pointer
from clconv.families.conv.direct.tiled import passes
from clconv.families.conv.direct.tiled.packing import Packed, with_packing
from clconv.families.conv.direct.tiled.slide import (
    SlideParams,
    cache_lines,
    reach,
    slide_along,
    traffic,
)
from clconv.families.conv.job import ConvJob
from clconv.families.conv.steps import completed, filters_of, phase_map
from clconv.schedules.launches import launch
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.walks import Digit, View

#: An item's registers besides its sums: for each slot, and for its indices.
_SLOT_REGISTERS, _INDEX_REGISTERS = 3, 32


@dataclass(frozen=True)
class ThinParams:
    slide: SlideParams
    #: How many items share the source channels of a sum.
    team: int


def _team(gather: Correlation) -> int:
    """Where a sum's channels are neighbours in memory, a team reads them side by side."""
    if gather.source.channel_pitch != 1 or gather.depth < 8:
        return 1
    return 16 if gather.depth >= 64 else 8


class _ThinPhase:
    """One launch. A team owns one slide of cells, for `slide.width` target channels."""

    def __init__(self, gather: Correlation, phase: Phase, axis: int, device: Device) -> None:
        self._gather, self._phase, self._device = gather, phase, device
        slide, self._spacing = slide_along(gather, phase, axis, device)
        self._slide, self._team = slide, min(_team(gather), slide.items)
        self._sums = slide.cells * slide.width
        slides = [one.cells for one in phase]
        slides[axis] = ceil_div(slides[axis], slide.cells * self._spacing) * self._spacing
        # A tensor with a cell for each team, so that teams go in the target's order of memory.
        blocks = gather.target.channels // slide.width
        self._owners = gather.target._replace(channels=blocks, size=tuple(slides))
        self._groups = ceil_div(self._owners.elements * self._team, slide.items)

    @property
    def local_bytes(self) -> int:
        shares = self._sums * (self._slide.items + 1) if self._team > 1 else 0
        return shares * sum_type(self._gather.dtype).itemsize

    def packed(self, offset: int) -> Packed:
        """The phase's weights, with every group's target channels side by side."""
        gather, phase = self._gather, self._phase
        view = View(
            Pointer("w", gather.dtype),
            (Digit(gather.width, gather.width_pitch), Digit(gather.groups, gather.group_pitch)),
            (Digit(gather.depth, gather.depth_pitch), *reversed(passes.tap_digits(gather, phase))),
            start=passes.first_tap(gather, phase),
        )
        return Packed(view, 1, offset, multiple=1)

    @property
    def _turn_instructions(self) -> float:
        """For one line of one source channel; issue or the cache sets the pace."""
        gather, slide = self._gather, self._slide
        products = self._sums * slide.taps * costs.multiply_add(gather.dtype, self._device)
        loads = slide.slots + slide.taps
        issued = products + loads * rates.THIN_LOAD_INSTRUCTIONS + rates.THIN_TURN_INSTRUCTIONS
        lines = slide.slots * cache_lines(gather, slide, self._team) + loads
        return max(issued, lines * rates.CACHE_LINE_INSTRUCTIONS)

    @property
    def seconds(self) -> float:
        gather, slide, device = self._gather, self._slide, self._device
        lines = ceil_div(prod(len(axis.taps) for axis in self._phase), slide.taps)
        turns = lines * ceil_div(gather.depth, self._team)
        once = rates.THIN_SETUP_INSTRUCTIONS + self._sums * rates.THIN_STORE_INSTRUCTIONS
        demand = costs.Demand(
            groups=self._groups,
            items=slide.items,
            instructions=turns * self._turn_instructions + once,
            waits=turns + rates.THIN_SETUP_WAITS,
            registers=self._sums + _SLOT_REGISTERS * slide.slots + _INDEX_REGISTERS,
            traffic=traffic(gather) * (rates.THIN_PHASE_SHARE if len(gather.phases) > 1 else 1),
        )
        return demand.seconds(device) + self.packed(0).seconds(device)

    def launch(self, packed: Packed) -> Launch:
        gather, groups, items = self._gather, self._groups, self._slide.items
        target = Pointer(gather.target_name, gather.target_dtype)
        arguments: dict[str, Argument] = {
            "source": Pointer(gather.source_name, gather.dtype),
            "w": packed.view.pointer,
            **passes.target_result(gather, View(target, (), ())).arguments(),
            "from": gather.source,
            "to": gather.target,
            "owners": self._owners,
            "filters": filters_of(gather),
            "map": phase_map(gather, self._phase),
            "spacing": self._spacing,
            "count": self._owners.elements,
        }
        params, ends = ThinParams(self._slide, self._team), [*reach(gather), groups * items]
        return launch(
            "conv/direct/tiled/thin", params, arguments, groups, items, ends, self.local_bytes
        )


def _plan(
    label: str, job: ConvJob, gather: Correlation, phases: Sequence[_ThinPhase], device: Device
) -> Plan:
    packs: list[Packed] = []
    for phase in phases:
        packs.append(phase.packed(packs[-1].scratch.size if packs else 0))
    builder = with_packing(label, packs, device)
    builder.launch(*(phase.launch(packed) for phase, packed in zip(phases, packs)))
    return completed(job, gather, builder.build(), device)


def candidate(
    label: str, job: ConvJob, gather: Correlation, axis: int, device: Device
) -> Candidate | None:
    """The pass with slides along `axis`, if it fits the device."""
    phases = [_ThinPhase(gather, phase, axis, device) for phase in gather.phases]
    if max(phase.local_bytes for phase in phases) > device.local_bytes:
        return None
    seconds = sum(phase.seconds for phase in phases) + costs.build_penalty(job.problem.flops)
    return Candidate(label, seconds, partial(_plan, label, job, gather, phases, device))
