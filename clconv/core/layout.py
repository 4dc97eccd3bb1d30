"""The three axis orders, and the strided view through which kernels see any of them."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeVar

from clconv.core.options import Shape
from clconv.core.window import MAX_RANK

T = TypeVar("T")


@dataclass(frozen=True)
class Layout:
    """An order of the batch, channel and spatial axes. Filters take the batch's place."""

    name: str

    def join(self, batch: T, channels: T, spatial: tuple[T, ...]) -> tuple[T, ...]:
        if self.name == "channels_first":
            return (batch, channels, *spatial)
        if self.name == "channels_last":
            return (batch, *spatial, channels)
        return (channels, *spatial, batch)

    def split(self, axes: tuple[T, ...]) -> tuple[T, T, tuple[T, ...]]:
        """The inverse of `join`."""
        if self.name == "channels_first":
            return axes[0], axes[1], axes[2:]
        if self.name == "channels_last":
            return axes[0], axes[-1], axes[1:-1]
        return axes[-1], axes[0], axes[1:-1]

    def with_batch(self, shape: Shape) -> Shape:
        return (*shape, 1) if self.name == "batch_last" else (1, *shape)

    def without_batch(self, shape: Shape) -> Shape:
        return shape[:-1] if self.name == "batch_last" else shape[1:]

    def batched(self, name: str, shape: Shape, rank: int) -> Shape:
        """`shape` with a batch axis, which the caller may have left out."""
        if len(shape) == rank + 1:
            return self.with_batch(shape)
        if len(shape) != rank + 2:
            axes = ", ".join(self.join("N", "C", tuple("DHW"[-rank:])))
            raise ValueError(
                f"{name} must have {rank + 2} axes ({axes}), or {rank + 1} without the batch, "
                f"for a {rank}-D window; got {len(shape)}: shape {shape}"
            )
        return shape

    def tensor(self, batch: int, channels: int, spatial: Shape) -> "Tensor":
        """The view of a dense array in this layout."""
        size = (1,) * (MAX_RANK - len(spatial)) + spatial
        batch_pitch, channel_pitch, pitch = self.split(
            dense_pitches(self.join(batch, channels, size))
        )
        return Tensor(batch, channels, size, batch_pitch, channel_pitch, pitch)


LAYOUTS = {name: Layout(name) for name in ("channels_first", "channels_last", "batch_last")}


class Tensor(NamedTuple):
    """Lengths and pitches, in elements, of a batch of 3-D images. Kernels take it as a struct."""

    batch: int
    channels: int
    size: Shape
    batch_pitch: int
    channel_pitch: int
    pitch: Shape

    @property
    def elements(self) -> int:
        return self.batch * self.channels * prod(self.size)

    @property
    def span(self) -> int:
        """The elements of the array that it is, or of which it is some of the channels."""
        return max(self.elements, self.batch * self.batch_pitch)


class Embedding(NamedTuple):
    """Images as a network keeps them: the leading channels of a dense array that has `channels`."""

    layout: Layout
    channels: int

    def tensor(self, batch: int, channels: int, spatial: Shape) -> Tensor:
        return self.layout.tensor(batch, self.channels, spatial)._replace(channels=channels)


@lru_cache(maxsize=1024)
def dense_pitches(shape: Shape) -> Shape:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def filter_rank(w_shape: Shape) -> int:
    if not 1 <= len(w_shape) - 2 <= MAX_RANK:
        raise ValueError(
            "the filters must have 3, 4 or 5 axes (filters, channels and 1 to 3 spatial ones); "
            f"got {len(w_shape)}: shape {w_shape}"
        )
    return len(w_shape) - 2
