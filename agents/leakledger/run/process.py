"""One audited process: its ledger, and what scans have decided about its blocks."""

import os
import threading
from datetime import UTC, datetime

import numpy as np
import psutil

from leakledger.ledger.file import DamagedLedger, LedgerFile, Snapshot
from leakledger.ledger.layout import Block, Fact, Occasion, has
from leakledger.masking import mask
from leakledger.run.sites import KnownSite, Sites
from leakledger.run.tally import usage_of, verdicts_of
from leakledger.scan.judge import Holder, Judgement, Outcome, Question, judge
from leakledger.scan.native import Bytes
from leakledger.symbols import Module
from leakledger_core.events import Checkpoint, Site
from leakledger_core.terms import storable


class Process:
    def __init__(self, ledger: LedgerFile, sites: Sites) -> None:
        self.ledger = ledger
        self.pid = int(ledger.name.partition("-")[0])
        self.busy = threading.Lock()  # held while it is scanned, and while it is closed
        self.closed = False
        self._sites = sites
        self._modules: list[Module | None] = [None]
        self._known: list[KnownSite] = []  # ledger site 1 is at place 0
        self._standing = Judgement()
        self._doubts: frozenset[str] = frozenset()
        self._checkpoints = 0

    def has_ended(self) -> bool:
        """A ledger that is not started yet is not locked yet either."""
        return not self.ledger.in_use() if self.ledger.started() else not psutil.pid_exists(self.pid)

    def open_modules(self) -> None:
        self._sites.open_modules(self.ledger, self._modules)

    def scan(self, hold: Holder, question: Question, seconds: float) -> Judgement:
        """Call with `busy` held. Of a process that runs on, only losses stand: the rest may yet be lost."""
        self.open_modules()
        judgement = lasting = judge(self.ledger, hold, question, seconds)
        if question.occasion == Occasion.USER:
            lost = judgement.outcomes >= Outcome.INDIRECT
            lasting = Judgement(judgement.born[lost], judgement.outcomes[lost])
        elif judgement.doubt:
            self._doubts |= {judgement.doubt}
        if not self.ledger.in_use():
            self._doubts |= {"it ended during the scan"}
        self._standing = _updated(self._standing, lasting, self.ledger.snapshot())
        return judgement

    def checkpoint(self, *, ended: bool, fresh: Judgement | None = None) -> tuple[list[Site], Checkpoint]:
        """Its state now, and the sites that this names. `fresh` is a scan of it that has just been made."""
        self._checkpoints += 1
        bare = Checkpoint(
            process=self.ledger.name, number=self._checkpoints, time=datetime.now(UTC), pid=self.pid
        )
        if not self.ledger.started():
            gap = "A process had no room for its ledger (disk space, or `ulimit -f`), and was not audited."
            return [], bare.model_copy(update={"gaps": (gap,)})
        try:
            snapshot = self.ledger.snapshot()
            self.open_modules()
            for record in snapshot.sites[1 + len(self._known) :]:
                self._known.append(self._sites.resolve(record, self._modules, snapshot.executable))
        except DamagedLedger:
            return [], bare.model_copy(
                update={"gaps": ("A process overwrote its ledger, so its blocks are unknown.",)}
            )

        judgement = _updated(self._standing, fresh, snapshot) if fresh else self._standing
        outcomes, judged = _outcomes(snapshot, judgement)
        gave_up = has(snapshot.blocks, Block.ORPHANED) | (ended and bool(snapshot.header["exited"]))
        outcomes[~judged & gave_up] = Outcome.UNFREED
        unjudged = bool((~judged & ~has(snapshot.blocks, Block.HIDDEN)).any())
        details = {
            "command": mask(snapshot.command),
            "usage": usage_of(snapshot, self._known),
            "verdicts": verdicts_of(snapshot, outcomes, self._known, self._sites),
            "gaps": tuple(map(storable, self._gaps(snapshot, ended, unjudged, fresh))),
        }
        return [site.event for site in self._known], bare.model_copy(update=details)

    def _gaps(self, snapshot: Snapshot, ended: bool, unjudged: bool, fresh: Judgement | None) -> list[str]:
        name = os.path.basename(snapshot.executable) or "A process"
        doubts = self._doubts | {fresh.doubt} if fresh and fresh.doubt else self._doubts
        gaps = [f"{name} could not be scanned: {doubt}." for doubt in sorted(doubts)]
        if Fact.FULL in snapshot.facts:
            gaps.append(f"The ledger of {name} was full, so some of its blocks are missing.")
        if unhooked := os.fsdecode(snapshot.header["unhooked"]):
            gaps.append(f"{name} used {unhooked}, which was not intercepted.")
        if not ended:
            gaps += [] if fresh else [f"{name} was still running, so its blocks have no final verdict."]
        elif unjudged and Fact.VALGRIND in snapshot.facts:
            gaps.append(f"{name} ran under valgrind, where GPU blocks cannot be scanned.")
        elif unjudged and not gaps:
            how = "exited" if snapshot.header["exited"] else "was killed, crashed or called exec"
            gaps.append(f"{name} {how} with blocks that no scan had judged.")
        return gaps


def _outcomes(snapshot: Snapshot, judgement: Judgement) -> tuple[Bytes, np.typing.NDArray[np.bool_]]:
    _, ours, theirs = np.intersect1d(snapshot.blocks["born"], judgement.born, return_indices=True)
    outcomes = np.full(len(snapshot.blocks), Outcome.LIVE, np.uint8)
    outcomes[ours] = judgement.outcomes[theirs]
    return outcomes, outcomes != Outcome.LIVE


def _updated(old: Judgement, new: Judgement, snapshot: Snapshot) -> Judgement:
    """The later verdict stands, unless it is that a scan could not decide. Freed blocks are forgotten."""
    (before, _), (after, judged) = _outcomes(snapshot, old), _outcomes(snapshot, new)
    undecided = (after == Outcome.UNFREED) & (before >= Outcome.INDIRECT)
    outcomes = np.where(judged & ~undecided, after, before)
    kept = outcomes != Outcome.LIVE
    return Judgement(snapshot.blocks["born"][kept], outcomes[kept])
