"""Counts the bank conflicts in the main loop of a product on tensor cores.

The kernel finds its places in local memory through three functions. A probe calls the same source
for every item, on the default device, and the addresses are then laid over the banks.
"""

import re
from functools import cache

import numpy as np
from numpy.typing import NDArray

import clconv
from clconv.schedules.launches import BANKS, WARP
from clconv.schedules.tiled.product import ProductParams

_PROBE = """
KERNEL void probe(GLOBAL_MEM ga_uint *bytes)
{
  const unsigned item = GID_0, i = GID_1, h = GID_2 / 4, r = GID_2 % 4;
  bytes += 5 * (((i * 2 + h) * 4 + r) * ITEMS + item);
  bytes[0] = 16 * copied_chunk(item, i);
  bytes[1] = a_byte(item, i, h, item / 8 % 4);
  bytes[2] = b_byte(item, i, h, item / 8 % 4);
  bytes[3] = a_byte(item, i, h, r);
  bytes[4] = b_byte(item, i, h, r);
}"""
#: The most chunks that an item copies of one operand, or blocks that a warp reads.
_MOST = 8


def ways(addresses: NDArray[np.integer], nbytes: int) -> int:
    """The most different words that one bank must serve at once; 1 means no conflict.

    The last axis is the items. Local memory serves as many of them at a time as fill the banks.
    """
    words = addresses.reshape(-1, min(4 * BANKS // nbytes, WARP), 1) // 4 + np.arange(nbytes // 4)
    return max(int(np.bincount(np.unique(turn) % BANKS).max()) for turn in words)


@cache
def _addresses(declarations: str, items: int) -> NDArray[np.integer]:
    found = clconv.get_default_context().empty((_MOST * 8, items, 5), "uint32")
    probe = clconv.GpuKernel.from_template(declarations + _PROBE, "probe", [clconv.GpuArray], {})
    probe(found, gs=(items, _MOST, 8), ls=(1, 1, 1))
    return np.moveaxis(found.get(), -1, 0)


def worst_conflict(source: str, params: ProductParams) -> int:
    """The `ways` of the worst copy or read in the program `source`."""
    wanted = r"^enum { (?:ITEMS|CHUNK).*?;|^INLINE unsigned swizzled.*?(?=^KERNEL)"
    declarations = "\n".join(re.findall(wanted, source, re.MULTILINE | re.DOTALL))
    copies, a, b, a_words, b_words = _addresses(declarations, params.atom.tile.items)
    reads = (
        ways(words, 4) if copier.is_read_in_words else ways(rows, 16)
        for copier, rows, words in ((params.a, a, a_words), (params.b, b, b_words))
    )
    return max(ways(copies, 16), *reads)
