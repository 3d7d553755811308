"""What a ledger should hold, kept the slow and obvious way. Its methods are ledger_driver.c's commands."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

from leakledger.ledger.layout import LIFETIME_BUCKETS, Block, Space
from leakledger_core.events import LIFETIME_BOUNDS

# The flags that only the C side reads.
HOLDS_PARENT, SHARED, OUTLIVES = 1 << 6, 1 << 7, 1 << 8
BOUNDS = [round(seconds * 1e9) for seconds in LIFETIME_BOUNDS]


@dataclass
class ModelBlock:
    born: int
    size: int
    context: int
    flags: int
    site: int
    parent: tuple
    references: int = 1
    retains: tuple = (0, 0)


@dataclass
class ModelSite:
    allocations: int = 0
    frees: int = 0
    allocated_bytes: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0
    bytes_at_peak: int = 0
    lifetimes: list = field(default_factory=lambda: [0] * LIFETIME_BUCKETS)


def space_of(site):
    return site % len(Space)


class Model:
    def __init__(self):
        self.live, self.orphans = {}, []
        self.sites = defaultdict(ModelSite)
        self.totals, self.peaks = [0] * len(Space), [0] * len(Space)
        self.now, self.last_born, self.most_blocks = 1, 0, 0

    def wait(self, nanoseconds):
        self.now += nanoseconds

    def add(self, key, parent, size, context, flags, site):
        if key in self.live and flags & SHARED:
            self.retain(key, site)
            return
        if key in self.live:
            self._erase(key)
        if parent not in self.live:
            flags &= ~HOLDS_PARENT
        else:
            context = context or self.live[parent].context
            self.live[parent].references += bool(flags & HOLDS_PARENT)
        self.last_born = max(self.now, self.last_born + 1)
        self.live[key] = ModelBlock(self.last_born, size, context, int(flags), site, parent)
        self.most_blocks = max(self.most_blocks, len(self.live) + len(self.orphans))
        if site:
            self.sites[site].allocations += 1
            self.sites[site].allocated_bytes += size if space_of(site) != Space.HANDLE else 0
            self._move(site, size)

    def retain(self, key, site):
        if block := self.live.get(key):
            block.references += 1
            if site:
                block.retains = (site if block.references == 2 else block.retains[0], site)

    def release(self, key, freed):
        if not freed or not (block := self.live.get(key)):
            return
        block.references -= 1
        if not block.references:
            self._erase(key)
            if block.flags & HOLDS_PARENT:
                self.release(block.parent, True)

    def release_range(self, first, end):
        for key in [key for key in self.live if first <= key < (first[0], end)]:
            self.release(key, True)

    def orphan(self, context):
        for key, block in [item for item in self.live.items() if item[1].context == context]:
            if block.flags & OUTLIVES:
                block.context = 0
                continue
            del self.live[key]
            if block.site:
                block.flags |= int(Block.ORPHANED)
                self.orphans.append((key, block))
                self._move(block.site, -block.size)

    def _erase(self, key):
        block = self.live.pop(key)
        if block.site:
            self.sites[block.site].frees += 1
            self.sites[block.site].lifetimes[bisect_left(BOUNDS, self.now - block.born)] += 1
            self._move(block.site, -block.size)

    def _move(self, number, change):
        site, space = self.sites[number], space_of(number)
        if space == Space.HANDLE:
            return
        site.live_bytes += change
        site.peak_bytes = max(site.peak_bytes, site.live_bytes)
        self.totals[space] += change
        if self.totals[space] > self.peaks[space]:
            self.peaks[space] = self.totals[space]
            for other in (other for each, other in self.sites.items() if space_of(each) == space):
                other.bytes_at_peak = other.live_bytes
