"""What a process's scans have decided so far, and what they have left in doubt."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leakledger.ledger.file import Snapshot
from leakledger.ledger.layout import Fact, Occasion
from leakledger.run import pairs
from leakledger.run.sites import KnownSite
from leakledger.scan.judge import Judgement, Outcome
from leakledger.scan.native import Bytes
from leakledger.scan.spans import Addresses, among, holding
from leakledger_core.terms import VENDORS

SUFFIX = ".verdicts"

# A block is known by the time of its birth.
_VERDICT = np.dtype([("born", "u8"), ("site", "u4"), ("outcome", "u1")])


class Verdicts:
    """They are kept in a file too, for the recovery of a run that is killed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._verdicts = np.empty(0, _VERDICT)
        self._hiding: set[int] = set()  # sites that have freed a block to which a scan found no pointer

    def load(self) -> None:
        with suppress(OSError, ValueError):
            self._verdicts = np.frombuffer(self._path.read_bytes(), _VERDICT).copy()

    def unprovable_sites(self, snapshot: Snapshot, known: list[KnownSite], occasion: Occasion) -> set[int]:
        """Those of which it proves nothing that a scan on this occasion finds no pointer."""
        self._notice_frees(snapshot, known)
        return self._hiding | _torn_down(snapshot, known, occasion).keys()

    def add(self, judgement: Judgement, snapshot: Snapshot, *, only_losses: bool) -> None:
        outcomes = self._merged(judgement, snapshot, only_losses=only_losses)
        judged = outcomes != Outcome.LIVE
        verdicts = np.empty(np.count_nonzero(judged), _VERDICT)
        verdicts["born"], verdicts["site"] = snapshot.blocks["born"][judged], snapshot.blocks["site"][judged]
        verdicts["outcome"] = outcomes[judged]
        # A lost block that has gone already is evidence that `_notice_frees` has yet to see.
        lost = self._verdicts[self._verdicts["outcome"] >= Outcome.INDIRECT]
        self._verdicts = np.concatenate([verdicts, lost[~among(lost["born"], snapshot.blocks["born"])]])
        with suppress(OSError):
            staged = self._path.with_suffix(".part")
            staged.write_bytes(self._verdicts.tobytes())
            os.replace(staged, self._path)

    def outcomes(self, snapshot: Snapshot, known: list[KnownSite], fresh: Judgement | None = None) -> Bytes:
        """One for each block. `fresh` is a scan of which only the losses have been added."""
        self._notice_frees(snapshot, known)
        return self._merged(fresh or Judgement(), snapshot, only_losses=False)

    def _merged(self, new: Judgement, snapshot: Snapshot, *, only_losses: bool) -> Bytes:
        """The later verdict stands, unless it is that a scan could not decide."""
        before = _outcomes_of(snapshot, self._verdicts["born"], self._verdicts["outcome"])
        after = _outcomes_of(snapshot, new.born, new.outcomes)
        stands = after >= Outcome.INDIRECT if only_losses else after != Outcome.LIVE
        stands &= (after != Outcome.UNFREED) | (before < Outcome.INDIRECT)
        outcomes = np.where(stands, after, before)
        hidden = (outcomes >= Outcome.INDIRECT) & np.isin(snapshot.blocks["site"], list(self._hiding))
        return np.where(hidden, np.uint8(Outcome.UNFREED), outcomes)

    def _notice_frees(self, snapshot: Snapshot, known: list[KnownSite]) -> None:
        """A program that frees a lost block had its address in a form that the scan does not know. So it may
        have those of that site's other blocks, and through them of any that were lost indirectly."""
        verdicts = self._verdicts
        freed = verdicts["outcome"] >= Outcome.INDIRECT
        freed[freed] = ~among(verdicts["born"][freed], snapshot.blocks["born"])
        if not freed.any():
            return
        origins = {id(known[number - 1]) for number in set(verdicts["site"][freed].tolist())}
        self._hiding |= {number for number, site in enumerate(known, 1) if id(site) in origins}
        self._verdicts = verdicts = verdicts[~freed]
        verdicts["outcome"][verdicts["outcome"] == Outcome.INDIRECT] = Outcome.UNFREED


def doubts_of(
    judgement: Judgement, snapshot: Snapshot, known: list[KnownSite], occasion: Occasion
) -> set[str]:
    """Why a scan is a gap. It is none if all that it left undecided is a driver's or a runtime's own."""
    if judgement.doubt and not len(judgement.born):
        return {judgement.doubt}
    sites, born = snapshot.blocks["site"], snapshot.blocks["born"]
    outcomes = _outcomes_of(snapshot, judgement.born, judgement.outcomes)
    counted = _at_sites(snapshot, [bool(s.event and s.event.responsible not in VENDORS) for s in known])
    counted &= ~pairs.creators_own_sites(snapshot, outcomes, known)[sites]
    doubts = set()
    if judgement.doubt and (counted & among(born, judgement.doubted)).any():
        doubts.add(judgement.doubt)
    # Python keeps its objects in a heap of its own, which no scan walks. Its leaks show as growth.
    native = _at_sites(snapshot, [not site.python for site in known])
    if judgement.unwalked_heap and (counted & native & among(born, judgement.held_by_heap)).any():
        doubts.add(f"{judgement.unwalked_heap}, so a block in a lost or freed structure looks reachable")
    undecided = set(sites[counted & (outcomes == Outcome.UNFREED)].tolist())
    for number, runtime in _torn_down(snapshot, known, occasion).items():
        if number in undecided:
            doubts.add(f"{runtime} may have torn down the heap that held its blocks before the exit")
    return doubts


def _torn_down(snapshot: Snapshot, known: list[KnownSite], occasion: Occasion) -> dict[int, str]:
    """The sites of code that runs under a runtime which may have freed its own heap by now, with its name.
    Python and Node.js have the process scanned before they do."""
    facts = snapshot.facts
    in_time = Fact.PYTHON in facts or (Fact.NODE in facts and Fact.NODE_GONE not in facts)
    if in_time or occasion not in (Occasion.EXIT, Occasion.CONTEXT):
        return {}
    return {number: site.runtime for number, site in enumerate(known, 1) if site.runtime}


def _at_sites(snapshot: Snapshot, values: list[bool]) -> NDArray[np.bool_]:
    """For each block, its site's value. A hidden block has no site."""
    return np.asarray(np.array([False, *values])[snapshot.blocks["site"]])


def _outcomes_of(snapshot: Snapshot, born: Addresses, outcomes: Bytes) -> Bytes:
    order = np.argsort(born)
    found = holding(born[order], born[order] + 1, snapshot.blocks["born"])
    return np.asarray(np.append(outcomes[order], np.uint8(Outcome.LIVE))[found])
