"""glibc's heaps, split into the chunks that are in use. Memory that does not parse stays a root."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from leakledger.scan import native
from leakledger.scan.memory import PAGE, Mapping, Memory
from leakledger.scan.spans import Addresses

_ARENA_HEAP = 64 << 20  # the size and alignment of a thread arena's heap
_HEAP_INFO_SIZES = (32, 48)
_ARENA_STATE_SIZES = (2200, 2112)
_IS_MMAPPED = 2
_READ_BYTES = 256 << 10

_TCACHE_BINS = 64
_TCACHE_BYTES = 648  # a count and a list for each bin, in glibc 2.30 to 2.41
_MOST_TCACHES_TRIED = 20_000


def _nothing() -> Addresses:
    return np.empty(0, np.uint64)


@dataclass
class Heaps:
    extents: list[tuple[int, int]] = field(default_factory=list)  # all that the chunks account for
    starts: Addresses = field(default_factory=_nothing)
    ends: Addresses = field(default_factory=_nothing)


def find_heaps(memory: Memory) -> Heaps:
    parts = sorted([*_main_heap(memory), *_other_heaps(memory)], key=lambda part: part.extents)
    if not parts:
        return Heaps()
    starts = np.concatenate([part.starts for part in parts])
    ends = np.concatenate([part.ends for part in parts])
    in_use = np.ones(len(starts), bool)
    in_use[list(_in_thread_caches(memory, starts, ends))] = False
    return Heaps([extent for part in parts for extent in part.extents], starts[in_use], ends[in_use])


def _walk(memory: Memory, extent: tuple[int, int], first: int, end: int) -> Heaps | None:
    """A walk counts only if it lands exactly on the heap's end."""
    walk = np.array([(first, 0, end, native.WALKING)], native.WALK)
    found = []
    while walk["state"][0] == native.WALKING:
        memory.budget.left()
        at = int(walk["next"][0])
        if at + 16 > end:
            return None
        found.append(native.walk_heap(walk, memory.read(at, min(_READ_BYTES, end - at)), at))
    if walk["state"][0] != native.WALKED:
        return None
    return Heaps([extent], np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found]))


def _main_heap(memory: Memory) -> Iterator[Heaps]:
    pieces = [mapping for mapping in memory.mappings if mapping.path == "[heap]"]
    if pieces and _all_mapped(memory, pieces[0].start, pieces[-1].end):
        start, end = pieces[0].start, pieces[-1].end
        if heap := _walk(memory, (start, end), start, end):
            yield heap


def _all_mapped(memory: Memory, start: int, end: int) -> bool:
    """Registering memory with a driver splits a heap into several mappings."""
    while start < end:
        mapping = memory.mapping_at(start)
        if not mapping or not (mapping.anonymous or mapping.path == "[heap]"):
            return False
        start = mapping.end
    return True


def _other_heaps(memory: Memory) -> Iterator[Heaps]:
    done = 0
    for mapping in memory.mappings:
        if not (mapping.anonymous and mapping.searchable):
            continue
        for start in _likely_starts(mapping):
            memory.budget.left()
            while (
                start >= done
                and start < mapping.end
                and (heap := _arena_heap(memory, start) or _mmapped(memory, start))
            ):
                start = done = heap.extents[0][1]
                yield heap


def _likely_starts(mapping: Mapping) -> list[int]:
    aligned = -(-mapping.start // _ARENA_HEAP) * _ARENA_HEAP
    return sorted({mapping.start, *range(aligned, min(mapping.end, aligned + (1 << 40)), _ARENA_HEAP)})


def _arena_heap(memory: Memory, start: int) -> Heaps | None:
    if start % _ARENA_HEAP:
        return None
    arena, _, size, usable = memory.words(start, 4).tolist()
    info = arena % _ARENA_HEAP
    plausible = info in _HEAP_INFO_SIZES and 0 < size <= usable <= _ARENA_HEAP and not (size | usable) % PAGE
    if not plausible or not _all_mapped(memory, start, start + usable):
        return None
    for state in _ARENA_STATE_SIZES if arena == start + info else (0,):
        first = -(-(start + info + state) // 16) * 16
        if heap := _walk(memory, (start, start + usable), first, start + size):
            return heap
    return None


def _mmapped(memory: Memory, start: int) -> Heaps | None:
    """A large chunk has a mapping of its own."""
    before, size = memory.words(start, 2).tolist()
    end = start + size - _IS_MMAPPED
    if before or size % PAGE != _IS_MMAPPED or end == start or not _all_mapped(memory, start, end):
        return None
    return Heaps([(start, end)], np.array([start + 16], np.uint64), np.array([end], np.uint64))


def _in_thread_caches(memory: Memory, starts: Addresses, ends: Addresses) -> Iterator[int]:
    """Chunks that are free though they look in use."""
    sizes = ends - starts
    for cache in starts[sizes == _TCACHE_BYTES][:_MOST_TCACHES_TRIED].tolist():
        yield from _cached(memory, memory.read(cache, _TCACHE_BYTES), starts, sizes)


def _cached(memory: Memory, cache: bytes, starts: Addresses, sizes: Addresses) -> list[int]:
    """Nothing, unless all of it is a cache: each list as long as its count, with links scrambled by their own
    addresses (glibc 2.32 on), and one key in every member."""
    counts = np.frombuffer(cache, np.uint16, _TCACHE_BINS).tolist()
    heads = np.frombuffer(cache, np.uint64, _TCACHE_BINS, 2 * _TCACHE_BINS).tolist()
    members, keys = [], set()
    for size_class, (count, link) in enumerate(zip(counts, heads, strict=True)):
        for _ in range(count):
            index = int(starts.searchsorted(np.uint64(link)))
            if index == len(starts) or starts[index] != link or sizes[index] != 24 + 16 * size_class:
                return []
            scrambled, key = memory.words(link, 2).tolist()
            members.append(index)
            keys.add(key)
            link = scrambled ^ link >> 12
        if link:
            return []
    return members if len(keys) == 1 and 0 not in keys else []
