"""Counts the blocks that each holder has, and says when that is most of a site's."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from operator import itemgetter
from typing import Generic, TypeVar

from leakledger.holders.sampling import spread

_MOST_BLOCKS, _LONG_RUN = 1 << 19, 100

Witness = TypeVar("Witness")


class Sites:
    """Numbers the blocks, site by site and oldest first. Of very many, every so-manyth is kept."""

    def __init__(self, blocks: Mapping[int, Sequence[tuple[int, int]]]) -> None:
        stride = 1 + sum(map(len, blocks.values())) // _MOST_BLOCKS
        self.numbers: dict[int, int] = {}
        self.ranges: dict[int, range] = {}
        self._starts = [0]
        for site, own in blocks.items():
            kept = own if stride == 1 or len(own) < _LONG_RUN * stride else own[::stride]
            self.numbers.update(zip(map(itemgetter(0), kept), count(self._starts[-1])))
            self.ranges[site] = range(self._starts[-1], self._starts[-1] + len(kept))
            self._starts.append(self._starts[-1] + len(kept))
        self.numbers.pop(0, None)
        self._sites = list(blocks)

    def site_of(self, block: int) -> int:
        return self._sites[bisect_right(self._starts, self.numbers[block]) - 1]


@dataclass
class Claim(Generic[Witness]):
    """One holder's part of one site."""

    estimate: float = 0
    numbers: dict[int, tuple[int, float]] = field(default_factory=dict)  # each block's draw and weight
    witnesses: list[Witness] = field(default_factory=list)

    def is_most_of(self, site: range) -> bool:
        found = len(self.numbers)
        if 2 * self.estimate < len(site) or (len(site) > 1 and self.numbers.keys() == {site[-1]}):
            return False
        # Many views of a few blocks inflate an estimate. Half of a site's blocks span half of its history.
        return 2 * found >= len(site) or (found >= 3 and 2.5 * self._span() >= len(site))

    def is_a_long_run(self) -> bool:
        """Whether it has most of the blocks from a long stretch of the site's history."""
        return len(self.numbers) >= _LONG_RUN and 2 * len(self.numbers) > self._span()

    def some_witnesses(self, most: int) -> list[Witness]:
        return [self.witnesses[index] for index in islice(spread(len(self.witnesses)), most)]

    def _span(self) -> int:
        return max(self.numbers) - min(self.numbers) + 1


class Tally(Generic[Witness]):
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._claims: dict[int, dict[Hashable, Claim[Witness]]] = {}

    def add(self, holder: Hashable, block: int, weight: float, witness: Witness, draw: int = 0) -> None:
        """`draw` names the item of a sample under which the block was found."""
        claims = self._claims.setdefault(self._sites.site_of(block), {})
        claim = claims.get(holder) or claims.setdefault(holder, Claim())
        number = self._sites.numbers[block]
        if number not in claim.numbers:
            claim.numbers[number] = draw, weight
            claim.estimate += weight
            claim.witnesses.append(witness)
        elif claim.numbers[number][0] != draw:
            # Two items of a sample share this block, so it stands for no others.
            claim.estimate -= claim.numbers[number][1] - 1
            claim.numbers[number] = draw, 1

    def take_winners(self, *, runs: bool = False) -> Iterator[tuple[int, Claim[Witness]]]:
        """Removes and gives the claims that are large enough: a site's largest first."""
        for site, claims in self._claims.items():
            blocks = self._sites.ranges[site]
            winners = [
                holder
                for holder, claim in claims.items()
                if claim.is_most_of(blocks) or (runs and claim.is_a_long_run())
            ]
            winners.sort(key=lambda holder: -min(claims[holder].estimate, 0.9 * len(blocks)))
            yield from ((site, claims.pop(holder)) for holder in winners)
