"""Blames what logs observed, and makes events of it."""

from collections import defaultdict
from datetime import datetime

from leakledger.importers.observed import Loss, Process
from leakledger.masking import mask
from leakledger_core import blame
from leakledger_core.events import Checkpoint, Event, Fault, Gap, Site, Verdict
from leakledger_core.ruleset import Rules
from leakledger_core.suppressions import Suppressions
from leakledger_core.terms import MAX_COUNT, Kind, Reason, storable

_Group = tuple[str, Kind, Reason | None, str | None]


class Conversion:
    """Gathers the processes of one run."""

    def __init__(self, rules: Rules, suppressions: Suppressions, time: datetime) -> None:
        self._rules = rules
        self._suppressions = suppressions
        self._time = time
        self._blamed: dict[object, Site] = {}
        self._sites: dict[str, Site] = {}
        self._faults: dict[str, Fault] = {}
        self._checkpoints: list[Checkpoint] = []
        self._gaps: dict[str, None] = {}

    def add_process(self, process_id: str, process: Process) -> None:
        self._checkpoints.append(
            Checkpoint(
                process=process_id,
                number=0,
                time=self._time,
                pid=process.pid,
                command=mask(process.command),
                verdicts=self._verdicts(process),
                gaps=tuple(map(storable, process.gaps)),
            )
        )
        for kind, message, trace, count, space in process.errors:
            fault = blame.fault(self._rules, kind, message, 1, trace.frames, process.executable, space=space)
            earlier = self._faults.get(fault.id)
            total = min(count + (earlier.count if earlier else 0), MAX_COUNT)
            self._faults[fault.id] = (earlier or fault).model_copy(update={"count": total})

    def add_gap(self, message: str) -> None:
        self._gaps[storable(message)] = None

    def events(self) -> list[Event]:
        gaps = (Gap(message=message) for message in self._gaps)
        return [*self._sites.values(), *self._checkpoints, *self._faults.values(), *gaps]

    def _verdicts(self, process: Process) -> tuple[Verdict, ...]:
        groups: dict[_Group, list[Loss]] = defaultdict(list)
        for loss in process.losses:
            trace = loss.trace
            suppressed = self._suppressions.match(loss.kind, loss.call, trace.frames) if trace else None
            groups[self._site(loss, process).id, loss.kind, loss.reason, suppressed].append(loss)
        return tuple(
            Verdict(
                site=site,
                kind=kind,
                reason=reason,
                suppressed=suppressed,
                bytes=min(sum(loss.bytes for loss in losses), MAX_COUNT),
                blocks=min(sum(loss.blocks for loss in losses), MAX_COUNT),
            )
            for (site, kind, reason, suppressed), losses in groups.items()
        )

    def _site(self, loss: Loss, process: Process) -> Site:
        key = (loss.trace, loss.space, loss.call, process.executable)
        if key not in self._blamed:
            if loss.trace:
                site = blame.site(self._rules, loss.space, loss.call, loss.trace.frames, process.executable)
            else:
                site = blame.unlisted(self._rules, loss.space, process.executable, process.advice)
            self._blamed[key] = self._sites.setdefault(site.id, site)
        return self._blamed[key]
