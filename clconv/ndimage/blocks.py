"""The blocks in which a host image is filtered: to fit the device, and to spare the host."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from math import inf, prod
from typing import Any

from numpy.typing import NDArray

from clconv.arrays.context import GpuContext
from clconv.core.device import Device
from clconv.core.job import operand_bytes
from clconv.core.options import Shape, ceil_div
from clconv.core.pieces import Axis, Block, Partition, Region, padded_cells, partition
from clconv.families.filter.job import FilterJob, Given, halo_of
from clconv.families.filter.stencil import Stencil
from clconv.families.registry import modelled_plans
from clconv.ops.cutting import Budget, Cut, piece_budgets

#: What a filter's temporary images should keep within. It doubles while cells are made too often.
_HOST_SPARE = 96 * 2**20
#: How often that is: within that much, and within more.
_MOST_REPEATS = 1.5, 6.0
#: The same for the workspace of slabs, which need no copies.
_SLAB_SPARE = 160 * 2**20
#: Blocks are at least so many halos long on each axis: the first of these that fits.
_HALOS_PER_BLOCK = (16, 12, 8, 6, 4, 3, 2, 1)


class Blocks:
    """How a job on a whole image can be cut."""

    def __init__(self, whole: FilterJob) -> None:
        self._whole = whole
        self._halos = [halo_of(whole.steps, axis).cells for axis in range(len(whole.shape))]
        stencils = [one for one, _, _ in whole.steps if isinstance(one, Stencil)]
        types = [step.dtype for step in whole.steps] + [one.working for one in stencils]
        self._itemsize = max(dtype.itemsize for dtype in types if dtype)
        self._tables = sum(16 * one.count for each in stencils for one in each.passes)
        self._images, self._by_fft = _most_alive(whole), any(one.by_fft for one in stencils)

    def piece(self, block: Block) -> tuple[FilterJob, dict[str, Region]]:
        """A block's job, and the cells of each input. Blocks away from the edges share a job."""
        whole, shape, moved, shifts = self._whole, [], [], []
        for cells, size, halo in zip(block, whole.shape, self._halos):
            before, after = min(cells.start, halo + 1), min(size - cells.stop, halo + 1)
            shape.append(before + len(cells) + after)
            moved.append(range(before, before + len(cells)))
            shifts.append(cells.start - before)
        job = FilterJob(whole.steps, tuple(shape), tuple(moved), whole.order)

        def read(cells: range, shift: int, size: int) -> Any:
            start, stop = cells.start + shift, cells.stop + shift
            is_inside = start >= 0 and stop <= size
            return slice(start, stop) if is_inside else padded_cells(start, stop, size, "circular")

        return job, {
            step.operation.name: tuple(map(read, region, shifts, whole.shape))
            for step, region in zip(job.steps, job.regions)
            if isinstance(step.operation, Given)
        }

    def memory_needed(self, lengths: Sequence[int], device: Device) -> int:
        """By a block in the middle of the image."""
        sizes = zip(self._whole.shape, lengths)
        middle = tuple(range((size - n) // 2, (size + n) // 2) for size, n in sizes)
        return max(self._all_images(lengths), self._with_spectra(middle, device))

    def _all_images(self, lengths: Sequence[int]) -> int:
        return self._images * self._image_bytes(lengths) + self._tables

    def cut_to_fit(
        self, arrays: Mapping[str, NDArray[Any]], context: GpuContext, limit: int
    ) -> Cut | None:
        """None if the image fits whole. `arrays` are the job's operands."""
        whole, spare = self._whole, _HOST_SPARE
        operands = {**whole.inputs, **whole.outputs}
        in_place = context.memory.shares_host and all(
            array.flags.c_contiguous and array.flags.aligned and array.dtype == operands[name].dtype
            for name, array in arrays.items()
        )
        needed = self._all_images(whole.shape)
        if spare < needed and in_place and (planes := self._planes_in_place(context.device)):
            slabs = Partition(tuple(map(Axis, whole.shape)), (planes, *whole.shape[1:]))
            if self._fits(slabs.lengths, context, limit):
                return Cut(slabs, Budget(limit, False)) if slabs.total > 1 else None
        while spare < needed:
            with suppress(MemoryError):
                cut = self._cut(context, limit, spare)
                lengths = cut.blocks.lengths if cut else whole.shape
                if prod(self._with_halo(lengths)) <= _MOST_REPEATS[spare > _HOST_SPARE] * prod(
                    lengths
                ):
                    return cut
            spare *= 2
        return self._cut(context, limit, inf)

    def _planes_in_place(self, device: Device) -> int:
        """Slabs of the first axis are read where they lie, so only their workspace counts.

        Zero if they would be mostly halo, or have to wrap around.
        """
        whole, halo = self._whole, halo_of(self._whole.steps, 0)
        size, nbytes = whole.shape[0], _workspace(whole, device)
        if nbytes <= _SLAB_SPARE:
            return size
        nbytes += whole.outputs["filtered"].nbytes * (whole.order[0] != 0)
        most = size * _SLAB_SPARE // nbytes - 2 * halo.cells
        serves = most >= max(halo.cells, 1) and "circular" not in halo.modes
        return ceil_div(size, ceil_div(size, most)) if serves else 0

    def _fits(self, lengths: Sequence[int], context: GpuContext, budget: float) -> bool:
        fits_buffer = self._image_bytes(lengths) <= context.device.max_buffer
        # These first, since they need no plan.
        fits_images = fits_buffer and self._all_images(lengths) <= budget
        return fits_images and self.memory_needed(lengths, context.device) <= budget

    def _with_spectra(self, block: Block, device: Device) -> int:
        """The FFT's scratch does not follow from the images' size, so its plan is asked."""
        if not self._by_fft:
            return 0
        job, _ = self.piece(block)
        return sum(operand_bytes(job)) + _workspace(job, device)

    def _cut(self, context: GpuContext, limit: int, spare: float) -> Cut | None:
        def fits(lengths: Sequence[int], budget: int) -> bool:
            return self._fits(lengths, context, min(budget, spare))

        def block_fits(budget: int, _: Partition, block: Block) -> bool:
            is_small = fits(list(map(len, block)), budget)
            return is_small and self._with_spectra(block, context.device) <= budget

        shape = self._whole.shape
        if fits(shape, limit):
            return None
        shapes = [
            [min(max(k * h, 1), n) for n, h in zip(shape, self._halos)] for k in _HALOS_PER_BLOCK
        ]
        for budget in piece_budgets(limit, context.memory.is_separate):
            least = next((one for one in shapes if fits(one, budget.nbytes)), shapes[-1])
            axes = list(map(Axis, shape, least))
            if blocks := partition(axes, partial(block_fits, budget.nbytes)):
                return Cut(blocks, budget)
        raise MemoryError(
            f"one window {self._with_halo([1] * len(shape))} of {self._whole.steps[0].dtype} does "
            f"not fit the {limit:,} bytes that this context may use on {context.device.name}"
        )

    def _with_halo(self, lengths: Sequence[int]) -> Shape:
        axes = zip(lengths, self._whole.shape, self._halos)
        return tuple(n + 2 * halo * (n < size) for n, size, halo in axes)

    def _image_bytes(self, lengths: Sequence[int]) -> int:
        return prod(self._with_halo(lengths)) * self._itemsize


def _most_alive(job: FilterJob) -> int:
    """The most images that a plan holds at once: its operands, and what lies between launches."""
    last_use = {source: number for number, step in enumerate(job.steps) for source in step.sources}
    most, alive = 0, set()
    for number, (operation, _, _) in enumerate(job.steps):
        if not isinstance(operation, Given) and number < len(job.steps) - 1:
            alive.add(number)
        between = 0
        if isinstance(operation, Stencil):
            between = min(len(operation.passes), 3) + len(operation.others)
        most = max(most, len(alive) + between)
        alive = {one for one in alive if last_use[one] > number}
    return len(job.inputs) + 1 + most


@lru_cache(maxsize=64)
def _workspace(job: FilterJob, device: Device) -> int:
    return sum(next(modelled_plans(job, device)).workspace)
