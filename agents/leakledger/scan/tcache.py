"""The chunks in malloc's per-thread caches, which are free though their headers say that they are in use.

A cache is itself a chunk: a count for each bin, and then a list for each. To take one of the program's chunks
for a cache would drop live memory from the scan, so a chunk counts only if all of it is consistent.
"""

import struct
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from leakledger.scan.memory import Memory
from leakledger.scan.spans import Addresses

_SMALL_BINS = 64  # each for one size; any others are for a range of larger sizes
_MOST_TRIED = 20_000
_CHUNKS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class _Layout:
    fields: struct.Struct
    chunk_sizes: tuple[int, ...]  # malloc adds 16 bytes rather than leave so few over
    counts_down: bool = False  # a bin has the number of its free places, not of its chunks


_LAYOUTS = (
    _Layout(struct.Struct("64H64Q"), (648, 664)),  # glibc 2.30 to 2.41
    _Layout(struct.Struct("76H76Q"), (760, 776, 792), counts_down=True),  # 2.42 on; 2.43 may ask for 776
    _Layout(struct.Struct("64B64Q"), (584, 600)),  # up to 2.29
)


def cached_chunks(memory: Memory, starts: Addresses, ends: Addresses, firsts: Collection[int]) -> list[int]:
    """Their sorted indexes, and their caches', which would seem to point just before lost chunks.
    `firsts` has the first chunk of each arena."""
    chunks = _Chunks(memory, starts, ends, firsts)
    for layout in _LAYOUTS:
        found: set[int] = set()
        for cache in chunks.sized(layout):
            if members := chunks.members(cache, layout):
                found.update(members, [int(starts.searchsorted(np.uint64(cache)))])
        if found:
            return sorted(found)
    return []


@dataclass(frozen=True)
class _Chunks:
    memory: Memory
    starts: Addresses
    ends: Addresses
    firsts: Collection[int]

    def sized(self, layout: _Layout) -> list[int]:
        found: list[int] = []
        smallest, largest = min(layout.chunk_sizes), max(layout.chunk_sizes)
        for first in range(0, len(self.starts), _CHUNKS_AT_ONCE):
            part = slice(first, first + _CHUNKS_AT_ONCE)
            sizes = self.ends[part] - self.starts[part]
            wanted = (sizes >= smallest) & (sizes <= largest)
            found += self.starts[part][wanted][: _MOST_TRIED - len(found)].tolist()
        return found

    def members(self, cache: int, layout: _Layout) -> list[int]:
        """Nothing, unless it is a cache."""
        self.memory.budget.left()
        fields = layout.fields.unpack(self.memory.read(cache, layout.fields.size))
        counts, heads = list(fields[: len(fields) // 2]), fields[len(fields) // 2 :]
        if layout.counts_down:
            # The limit is a tunable. An empty bin shows it, and the largest chunks are seldom cached.
            limit = counts[heads.index(0)] if 0 in heads else 0
            counts = [limit - free for free in counts]
        if not all(count > 0 if head else count == 0 for count, head in zip(counts, heads, strict=True)):
            return []
        bins = [(number, count, heads[number]) for number, count in enumerate(counts) if count]
        # Every member's second word is one key: the cache's address from 2.29, and a random number from 2.34.
        # From 2.32 the links are scrambled. Distributions have taken both back to older versions.
        members, keys = self._follow(bins, scrambled=True)
        if len(keys) == 1 and 0 not in keys:
            return members
        # With neither, a table of the program's could look the same. But an arena's first chunk is a cache.
        members, keys = self._follow(bins, scrambled=False)
        return members if keys == {cache} or cache in self.firsts else []

    def _follow(self, bins: list[tuple[int, int, int]], *, scrambled: bool) -> tuple[list[int], set[int]]:
        """The members and their keys, if each list has as many chunks of its size as its count says."""
        members, keys = [], set()
        for number, count, link in bins:
            for _ in range(count):
                index = int(self.starts.searchsorted(np.uint64(link)))
                if index == len(self.starts) or self.starts[index] != link:
                    return [], set()
                if min((int(self.ends[index]) - link - 24) // 16, _SMALL_BINS) != min(number, _SMALL_BINS):
                    return [], set()
                following, key = self.memory.words(link, 2).tolist()
                members.append(index)
                keys.add(key)
                link = following ^ link >> 12 if scrambled else following
            if link:
                return [], set()
        return members, keys
