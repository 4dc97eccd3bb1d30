"""The size of a group, and the width of a launch's indices."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

from clconv.core.device import Device
from clconv.core.formula import Formula
from clconv.core.plan import Argument, Launch, Pointer, Real, needs_wide

#: The items that run in step, and the banks of local memory that serve them a word each.
WARP = BANKS = 32
_NO_INDICES = (Pointer, Real, Formula)


def group_items(device: Device, wanted: int) -> int:
    """The largest power of two up to `wanted` that a group may hold."""
    return min(wanted, 1 << device.max_items.bit_length() - 1)


def launch(
    template: str, params: Hashable, arguments: Mapping[str, Argument], groups: int, items: int,
    reach: Iterable[int], local_bytes: int = 0,
) -> Launch:  # fmt: skip
    """With 64-bit indices if an argument, or an offset up to any of `reach`, needs them."""
    wide = needs_wide(*reach, *map(abs, integers(arguments.values())))
    return Launch(template, params, arguments, (groups,), items, wide, local_bytes)


def integers(values: Iterable[Argument]) -> Iterator[int]:
    """Every ``index_t`` among the arguments, those in structs too."""
    waiting = list(values)
    for value in waiting:
        if isinstance(value, _NO_INDICES):
            continue
        if isinstance(value, tuple):
            waiting += value
        else:
            yield value
