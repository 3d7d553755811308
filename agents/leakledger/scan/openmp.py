"""OpenMP's blocks. A program holds a mapping by its host memory, and seldom knows the device address."""

import numpy as np
from numpy.typing import NDArray

from leakledger.ledger.layout import Block, Records, Type, has
from leakledger.scan.heaps import Heaps
from leakledger.scan.memory import Memory
from leakledger.scan.spans import Addresses, distinct, holding


def on_device(records: Records) -> NDArray[np.bool_]:
    return np.isin(records["type"], [Type.OPENMP_MAPPING, Type.OPENMP_POINTER]) & ~has(records, Block.HIDDEN)


def is_host_side(records: Records) -> NDArray[np.bool_]:
    return np.asarray((records["type"] == Type.OPENMP_MAPPING) & has(records, Block.HIDDEN))


def _mappings(records: Records) -> NDArray[np.intp]:
    return np.flatnonzero(on_device(records) & (records["parent"] != 0))


def host_sides(records: Records) -> Records:
    """A hidden block for each range that is mapped, however many devices it is mapped to. A pointer into it
    is enough to unmap it, even after the memory has been freed."""
    mappings = records[_mappings(records)]
    mappings = mappings[np.argsort(mappings["size"])[::-1]]
    starts, largest = np.unique(mappings["parent"], return_index=True)
    sides = np.zeros(len(starts), records.dtype)
    sides["address"], sides["size"] = starts, mappings["size"][largest]
    sides["born"] = mappings["born"][largest]
    sides["type"], sides["flags"] = Type.OPENMP_MAPPING, Block.RANGE | Block.HIDDEN
    return sides


def sides_and_mappings(records: Records) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each mapping's index, after that of its host side."""
    sides, mappings = np.flatnonzero(is_host_side(records)), _mappings(records)
    sides = sides[np.argsort(records["address"][sides])]
    return sides[records["address"][sides].searchsorted(records["parent"][mappings])], mappings


def mapped_chunks(records: Records, heaps: Heaps) -> Addresses:
    """The heap chunks that are mapped. The runtime's table points to them, which must not keep them."""
    chunks = holding(heaps.starts, heaps.ends, records["address"][is_host_side(records)])
    return distinct(heaps.starts[chunks[chunks >= 0]])


def in_host_memory(records: Records, memory: Memory) -> NDArray[np.intp]:
    """The indexes, by address, of the blocks that an offload to the host's own processor has made."""
    chosen = np.flatnonzero(on_device(records) & (records["context"] == 0))
    chosen = chosen[np.argsort(records["address"][chosen])]
    mappings = map(memory.mapping_at, records["address"][chosen].tolist())
    private = [m is not None and m.access.startswith("rw") and not m.shared for m in mappings]
    return np.compress(private, chosen)
