"""glibc's heaps, split into the chunks that are in use. Memory that does not parse stays a root."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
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
_FEW_CHUNKS = 2  # in one read: they are so large that their headers are best read one by one

_TCACHE_BINS = 64
_TCACHE_BYTES = 648  # a count and a list for each bin, in glibc 2.30 to 2.41
_MOST_TCACHES_TRIED = 20_000
_CHUNKS_AT_ONCE = 1 << 15


def _nothing() -> Addresses:
    return np.empty(0, np.uint64)


@dataclass
class Heaps:
    extents: list[tuple[int, int]] = field(default_factory=list)  # all that the chunks account for
    starts: Addresses = field(default_factory=_nothing)
    ends: Addresses = field(default_factory=_nothing)
    unparsed: bool = False


class _Column:
    """An array that grows and closes up without being copied, for there may be millions of chunks."""

    def __init__(self) -> None:
        self._pages = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)

    def room(self, first: int, count: int) -> Addresses:
        """Drop it before the next call."""
        if (size := 8 * (first + count)) > len(self._pages):
            self._pages.resize(1 << size.bit_length())
            with suppress(OSError):
                self._pages.madvise(mmap.MADV_HUGEPAGE)
        return np.frombuffer(self._pages, np.uint64, count, 8 * first)

    def without(self, holes: list[int], count: int) -> Addresses:
        """The first `count` items, less those at the sorted indexes."""
        for closed, (hole, end) in enumerate(zip(holes, [*holes[1:], count], strict=False)):
            self._pages.move(8 * (hole - closed), 8 * (hole + 1), 8 * (end - hole - 1))
        return self.room(0, count - len(holes))


class _Walker:
    """Collects the heaps in the order of their addresses."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.extents: list[tuple[int, int]] = []
        self._starts, self._ends, self._count = _Column(), _Column(), 0
        self._buffer = np.empty(_READ_BYTES, np.uint8)

    @property
    def reached(self) -> int:
        return self.extents[-1][1] if self.extents else 0

    def walk(self, extent: tuple[int, int], first: int, end: int) -> bool:
        """A walk counts only if it lands exactly on the heap's end."""
        walk = np.array([(first, 0, end, native.WALKING)], native.WALK)
        count, size = self._count, _READ_BYTES
        while walk["state"][0] == native.WALKING:
            self.memory.budget.left()
            at = int(walk["next"][0])
            if at + 16 > end:
                return False
            data = self._buffer[: min(size, end - at)]
            self.memory.read_into(data, at)
            room = len(data) // 16 + 1
            found = native.walk_heap(
                walk, data, at, self._starts.room(count, room), self._ends.room(count, room)
            )
            count += found
            size = (
                PAGE
                if int(walk["next"][0]) - at >= max(found, 1) * _READ_BYTES // _FEW_CHUNKS
                else _READ_BYTES
            )
        if walk["state"][0] != native.WALKED:
            return False
        self._count = count
        self.extents.append(extent)
        return True

    def add_alone(self, start: int, end: int) -> None:
        self._starts.room(self._count, 1)[0], self._ends.room(self._count, 1)[0] = start + 16, end
        self._count += 1
        self.extents.append((start, end))

    def heaps(self) -> Heaps:
        starts, ends = self._starts.room(0, self._count), self._ends.room(0, self._count)
        free = sorted(set(_in_thread_caches(self.memory, starts, ends)))
        return Heaps(
            self.extents, self._starts.without(free, self._count), self._ends.without(free, self._count)
        )


def find_heaps(memory: Memory) -> Heaps:
    walker = _Walker(memory)
    main = [mapping for mapping in memory.mappings if mapping.path == "[heap]"]
    for mapping in memory.mappings:
        if main and mapping is main[0]:
            start, end = mapping.start, main[-1].end
            if start >= walker.reached and _all_mapped(memory, start, end):
                walker.walk((start, end), start, end)
        elif mapping.anonymous and mapping.searchable:
            for start in _likely_starts(mapping):
                memory.budget.left()
                while walker.reached <= start < mapping.end and (
                    _arena_heap(walker, start) or _mmapped(walker, start)
                ):
                    start = walker.reached
    return walker.heaps()


def _all_mapped(memory: Memory, start: int, end: int) -> bool:
    """Registering memory with a driver splits a heap into several mappings."""
    while start < end:
        mapping = memory.mapping_at(start)
        if not mapping or not (mapping.anonymous or mapping.path == "[heap]"):
            return False
        start = mapping.end
    return True


def _likely_starts(mapping: Mapping) -> list[int]:
    aligned = -(-mapping.start // _ARENA_HEAP) * _ARENA_HEAP
    return sorted({mapping.start, *range(aligned, min(mapping.end, aligned + (1 << 40)), _ARENA_HEAP)})


def _arena_heap(walker: _Walker, start: int) -> bool:
    if start % _ARENA_HEAP:
        return False
    arena, _, size, usable = walker.memory.words(start, 4).tolist()
    info = arena % _ARENA_HEAP
    plausible = info in _HEAP_INFO_SIZES and 0 < size <= usable <= _ARENA_HEAP and not (size | usable) % PAGE
    if not plausible or not _all_mapped(walker.memory, start, start + usable):
        return False
    for state in _ARENA_STATE_SIZES if arena == start + info else (0,):
        first = -(-(start + info + state) // 16) * 16
        if walker.walk((start, start + usable), first, start + size):
            return True
    return False


def _mmapped(walker: _Walker, start: int) -> bool:
    """A large chunk has a mapping of its own."""
    before, size = walker.memory.words(start, 2).tolist()
    end = start + size - _IS_MMAPPED
    if before or size % PAGE != _IS_MMAPPED or end == start or not _all_mapped(walker.memory, start, end):
        return False
    walker.add_alone(start, end)
    return True


def _in_thread_caches(memory: Memory, starts: Addresses, ends: Addresses) -> Iterator[int]:
    """Chunks that are free though they look in use."""
    caches: list[int] = []
    for first in range(0, len(starts), _CHUNKS_AT_ONCE):
        part = slice(first, first + _CHUNKS_AT_ONCE)
        caches += starts[part][ends[part] - starts[part] == _TCACHE_BYTES][:_MOST_TCACHES_TRIED].tolist()
        del caches[_MOST_TCACHES_TRIED:]
    for cache in caches:
        yield from _cached(memory, memory.read(cache, _TCACHE_BYTES), starts, ends)


def _cached(memory: Memory, cache: bytes, starts: Addresses, ends: Addresses) -> list[int]:
    """Nothing, unless all of it is a cache: each list as long as its count, with links scrambled by their own
    addresses (glibc 2.32 on), and one key in every member."""
    counts = np.frombuffer(cache, np.uint16, _TCACHE_BINS).tolist()
    heads = np.frombuffer(cache, np.uint64, _TCACHE_BINS, 2 * _TCACHE_BINS).tolist()
    members, keys = [], set()
    for size_class, (count, link) in enumerate(zip(counts, heads, strict=True)):
        for _ in range(count):
            index = int(starts.searchsorted(np.uint64(link)))
            if index == len(starts) or starts[index] != link or ends[index] != link + 24 + 16 * size_class:
                return []
            scrambled, key = memory.words(link, 2).tolist()
            members.append(index)
            keys.add(key)
            link = scrambled ^ link >> 12
        if link:
            return []
    return members if len(keys) == 1 and 0 not in keys else []
