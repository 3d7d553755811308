"""Sums a ledger's records into a checkpoint's counters and verdicts."""

import time
from collections import defaultdict

import numpy as np

from leakledger.ledger.file import Snapshot
from leakledger.ledger.layout import Block, has
from leakledger.run.sites import KnownSite, Sites
from leakledger.scan.judge import Outcome
from leakledger.scan.native import Bytes
from leakledger_core import lifetimes
from leakledger_core.events import Counters, Usage, Verdict
from leakledger_core.terms import MAX_COUNT, Kind, Reason

_MEANING: dict[int, tuple[Kind, Reason | None]] = {
    Outcome.LIVE: ("live", None),
    Outcome.REACHABLE: ("reachable", None),
    Outcome.INTERIOR: ("possible", "interior"),
    Outcome.UNFREED: ("possible", "unfreed"),
    Outcome.INDIRECT: ("indirect", None),
    Outcome.DEFINITE: ("definite", None),
}
_MOST_RETAINS = 4


def usage_of(snapshot: Snapshot, known: list[KnownSite]) -> tuple[Usage, ...]:
    at = int(snapshot.header["exited"]) or time.monotonic_ns()
    oldest = np.full(len(snapshot.sites), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(oldest, snapshot.blocks["site"], snapshot.blocks["born"])
    unfreed = np.bincount(snapshot.blocks["site"], minlength=len(oldest))
    peak_numbers = snapshot.header["spaces"]["peak_number"]
    parts: dict[str, list[Counters]] = defaultdict(list)
    for number, (record, site) in enumerate(zip(snapshot.sites[1:], known, strict=False), 1):
        if not record["allocations"]:
            continue
        changed = record["peak_number"] == peak_numbers[record["space"]]
        counters = Counters(
            allocations=int(record["allocations"]),
            frees=int(record["frees"]),
            allocated_bytes=min(int(record["allocated_bytes"]), MAX_COUNT),
            live_bytes=int(record["live_bytes"]),
            peak_bytes=int(record["peak_bytes"]),
            bytes_at_peak=int(record["bytes_at_peak" if changed else "live_bytes"]),
            oldest_seconds=max(0, at - int(oldest[number])) / 1e9 if unfreed[number] else None,
            lifetimes=tuple(record["lifetimes"].tolist()),
        )
        parts[site.event.id].append(counters)
    return tuple(Usage(site=site, **dict(lifetimes.combined(each))) for site, each in parts.items())


def verdicts_of(
    snapshot: Snapshot, outcomes: Bytes, known: list[KnownSite], sites: Sites
) -> tuple[Verdict, ...]:
    reported = ~has(snapshot.blocks, Block.HIDDEN)
    blocks = snapshot.blocks[reported]
    keys = blocks["site"].astype(np.int64) * len(Outcome) + outcomes[reported]
    order = np.argsort(keys, kind="stable")
    groups, firsts = np.unique(keys[order], return_index=True)
    verdicts = []
    for key, members in zip(groups.tolist(), np.split(blocks[order], firsts[1:]), strict=False):
        number, outcome = divmod(key, len(Outcome))
        site, (kind, reason) = known[number - 1], _MEANING[outcome]
        retains = dict.fromkeys(
            known[each - 1].event.id for each in np.unique(members["retains"]).tolist() if each
        )
        verdicts.append(
            Verdict(
                site=site.event.id,
                kind=kind,
                reason=reason,
                bytes=0 if site.event.space == "handle" else min(int(members["size"].sum()), MAX_COUNT),
                blocks=len(members),
                suppressed=sites.suppression(site, kind),
                retains=tuple(retains)[:_MOST_RETAINS],
            )
        )
    return tuple(verdicts)
