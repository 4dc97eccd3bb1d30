"""Split-K: a long sum is made in parts, which a second launch adds."""

from math import prod
from typing import NamedTuple

from clconv.core.device import Device
from clconv.core.epilogue import IDENTITY, Epilogue
from clconv.core.job import Operand
from clconv.core.options import Shape, ceil_div
from clconv.core.plan import Argument, Launch, Pointer
from clconv.schedules.parts import Scatter, sum_parts, teams
from clconv.schedules.tiled import costs, rates
from clconv.schedules.tiled.results import Result
from clconv.schedules.tiled.walks import Digit, View, count, matrix

#: The most terms that one float32 sum takes in turn; its relative error is then near 2e-6.
LONGEST_RUN = 16384
#: The scratch buffer of the parts.
PARTS = "gemm parts"
_SUM_REGISTERS = 32


def sum_seconds(parts: Operand, device: Device) -> float:
    """To add up the rows of `parts`."""
    part_count, size = parts.shape
    items, team = teams(part_count, device)
    share = ceil_div(part_count, team)
    return costs.Demand(
        groups=ceil_div(size * team, items),
        items=items,
        instructions=rates.SUM_SETUP_INSTRUCTIONS + share * rates.SUM_PART_INSTRUCTIONS,
        waits=rates.SUM_SETUP_WAITS + share * rates.SUM_PART_WAITS,
        registers=_SUM_REGISTERS,
        traffic=parts.nbytes,
    ).seconds(device)


class Split(NamedTuple):
    """A result that is first written as partial sums, one dense copy after another."""

    result: Result
    batch: Shape
    parts: int

    @property
    def size(self) -> int:
        """Of one copy."""
        view = self.result.view
        return prod(self.batch) * count(view.rows) * count(view.columns)

    @property
    def scratch(self) -> Operand:
        return Operand((self.parts, self.size), self.result.real)

    def partial(self, epilogue: Epilogue = IDENTITY) -> Result:
        """The first copy. It runs in the result's direction, so that the sum coalesces."""
        view, (_, inner_batch) = self.result.view, self.batch
        rows, columns = count(view.rows), count(view.columns)
        row_pitch, column_pitch = (1, rows) if view.along_rows else (columns, 1)
        dense = View(
            Pointer(PARTS, self.result.real),
            (Digit(rows, row_pitch),),
            (Digit(columns, column_pitch),),
            (inner_batch * rows * columns, rows * columns),
        )
        return Result(dense, self.result.operand, epilogue)

    def launch(self, device: Device) -> Launch:
        """Adds the parts and finishes the result."""
        result = self.result
        parts, target = Pointer(PARTS, result.real), result.view.pointer._replace(writes=True)
        _, inner_batch = self.batch
        places: dict[str, Argument] = {
            "to": matrix(result.view),
            "bias_pitch": result.bias_pitch,
            "inner_batch": inner_batch,
            "along_rows": int(result.view.along_rows),
        }
        scatter = Scatter(places, result.operand.dtype, result.view.reach(self.batch))
        return sum_parts(parts, self.parts, target, self.size, result.epilogue, device, scatter)
