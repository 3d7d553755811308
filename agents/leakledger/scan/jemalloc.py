"""jemalloc's own records. They point to the first object of every slab, which may be a driver's handle."""

from collections.abc import Iterator

from leakledger.scan.memory import Memory

_ALIGNMENT = 2 << 20


def metadata(memory: Memory) -> Iterator[tuple[int, int]]:
    """A base block begins with its size, the next block, and the start and length of its unused rest."""
    if not any("/libjemalloc" in mapping.path for mapping in memory.mappings):
        return
    for mapping in memory.mappings:
        if not (mapping.anonymous and mapping.searchable):
            continue
        for low, high in memory.touched(mapping.start, mapping.end):
            for start in range(low + -low % _ALIGNMENT, high, _ALIGNMENT):
                size, following, _, rest, rest_size = memory.words(start, 5).tolist()
                aligned = not (size | following) % _ALIGNMENT
                if aligned and start < rest and rest + rest_size == start + size:
                    yield start, start + size
