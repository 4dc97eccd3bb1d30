"""The atom of NVIDIA's tensor cores. tiled/atoms/tensor_cores.mako is the device's half."""

from dataclasses import dataclass, replace
from math import hypot

from clconv.core.device import Device
from clconv.core.elements import FLOAT32, DType, ElementType, element
from clconv.schedules.launches import WARP
from clconv.schedules.tiled import rates
from clconv.schedules.tiled.atoms import Atom
from clconv.schedules.tiled.copiers import LINE_CHUNKS, Copier, chunk_length, copier
from clconv.schedules.tiled.tiles import Tile
from clconv.schedules.tiled.walks import View

#: The side of a block of results, which takes two mma for each half of a step.
_BLOCK = 16
#: A lane's share of one mma, in 16-bit multiply-adds. One of TF32 has half, and takes as long.
_MMA_PRODUCTS = 16 * 8 * 16 // WARP
#: A group's rows and columns, a warp's, and the stages. All have four warps, and fit 48 KiB.
_SHAPES = (
    (128, 128, 64, 64, 2),
    (256, 64, 64, 64, 2),
    (128, 64, 64, 32, 3),
    (256, 32, 64, 32, 2),
    (64, 64, 32, 32, 3),
)


@dataclass(frozen=True, kw_only=True)
class TensorCores(Atom):
    """A warp multiplies blocks with mma.sync, from factors that it reads with ldmatrix."""

    template = "tiled/tensor_product"
    lanes = 4

    #: The operands' type, and the one of TENSOR_FORMATS in which they are multiplied.
    dtype: ElementType
    tensor_format: str

    @property
    def rounds(self) -> bool:
        """Whether it rounds its factors to TF32."""
        return self.tensor_format == "tf32"

    @property
    def name(self) -> str:
        return f"tensor {self.tile.rows}x{self.tile.columns}" + " tf32" * self.rounds

    @property
    def staged(self) -> ElementType:
        return self.dtype

    @property
    def _blocks(self) -> tuple[int, int]:
        """A warp's, down and across. A lane has 2 x 4 results of each."""
        return self.tile.own_rows // 2, self.tile.own_columns // 4

    @property
    def fragments(self) -> int:
        """In one band: the results leave a row of blocks at a time, or a column of them."""
        return super().fragments // self._blocks[self.along_rows]

    @property
    def band_pitch(self) -> int:
        """Between a band's lines in local memory, such that a warp's stores fill the banks."""
        return self.tile.rows + 4 if self.along_rows else self.tile.columns + 8

    @property
    def _factor_words(self) -> int:
        """For each item, each step."""
        return 2 * 4 * sum(self._blocks)

    @property
    def _chunks(self) -> int:
        """That each item copies in a step."""
        return (self.tile.rows + self.tile.columns) * LINE_CHUNKS // self.tile.items

    @property
    def registers(self) -> int:
        # Each chunk has a place.
        return self.tile.own + self._factor_words + 2 * self._chunks

    def feeders(self, a: View, b: View, b_digits: int) -> tuple[Copier, Copier]:
        return copier(a, self.tile.rows, self.tile), copier(b, self.tile.columns, self.tile)

    def instructions(self, device: Device, others: float) -> float:
        """The tensor cores and local memory work beside the issue of instructions."""
        mma_count, words = self.tile.own // 2, self._factor_words
        rounding = rates.TF32_WORD_INSTRUCTIONS * self.rounds
        return hypot(
            mma_count * _MMA_PRODUCTS / device.tensor_speedup,
            (words + 4 * self._chunks) * rates.TENSOR_WORD_INSTRUCTIONS,
            mma_count + words * (rates.LOCAL_READ_INSTRUCTIONS + rounding) + others,
        )

    def facing(self, along_rows: bool) -> Atom:
        return replace(self, along_rows=along_rows)


def tensor_atoms(dtype: DType, device: Device) -> list[TensorCores]:
    """For operands of that type, the smallest tile last; none if tensor cores may not take them."""
    if not (tensor_format := device.tensor_format(dtype)):
        return []
    depth = LINE_CHUNKS * chunk_length(dtype)
    return [
        TensorCores(
            Tile(rows, columns, depth, 2 * warp_rows // _BLOCK, 4 * warp_columns // _BLOCK),
            element(FLOAT32),
            stages=stages,
            tensor_format=tensor_format,
            dtype=element(dtype),
        )
        for rows, columns, warp_rows, warp_columns, stages in _SHAPES
    ]
