"""What the flame graph's script builds its tree from. A frame is named once for all its stacks."""

import json
from collections import defaultdict

from leakledger.formats.describe import inert
from leakledger.formats.html import frames
from leakledger.formats.html.wording import magnitude
from leakledger.terminal.words import shortened
from leakledger_core.events import Origin
from leakledger_core.report import Report
from leakledger_core.terms import LOSSES, VENDORS, Frame, Space

_NAME_LENGTH = 200
_LOST, _LIVE, _PEAK = range(3)


def data(report: Report, space: Space) -> str | None:
    """JSON: `frames`, each a name, a place and whose it is, and `sites`, each its sizes and its frames."""
    origins: dict[str, Origin] = {}
    sizes: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for finding in report.findings:
        if finding.space == space:
            origins[finding.site] = finding
            sizes[finding.site][_LOST] += magnitude(finding, space) * (finding.kind in LOSSES)
            sizes[finding.site][_LIVE] += magnitude(finding, space)
    for row in report.sites:
        if row.space == space:
            origins[row.site] = row
            live = max(row.allocations - row.frees, 0) if space == "handle" else row.live_bytes
            sizes[row.site][_LIVE:] = live, row.bytes_at_peak * (space != "handle")
    table = _Table()
    sites = [[*sizes[id], table.path(origin)] for id, origin in origins.items() if any(sizes[id])]
    document = {"frames": table.rows, "sites": sites}
    return json.dumps(document, separators=(",", ":")) if sites else None


class _Table:
    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str]] = []
        self._numbers: dict[object, int] = {}
        self._whose: dict[object, str] = {}

    def path(self, origin: Origin) -> list[int]:
        """Outermost first, and ending in the call or pool that gave the memory."""
        path: list[int] = []
        for frame in reversed(origin.stack):
            named = frame.function or frame.file
            key = (frame.function, frame.file, frame.line, frame.module)
            number = self._numbers.get(key)
            if number is None:
                number = self._add(key, frames.name_of(frame), _place(frame), self._owner(frame))
            if named or path[-1:] != [number]:
                path.append(number)
        source = f"{origin.pool} pool" if origin.pool else origin.call
        if not path:
            path.append(self._plain(f"{origin.library}, no stack"))
        if source and not (origin.stack and origin.stack[0].function == source):
            path.append(self._plain(source))
        return path

    def _plain(self, name: str) -> int:
        return self._numbers[name] if name in self._numbers else self._add(name, name, "", "call")

    def _add(self, key: object, name: str, place: str, whose: str) -> int:
        self._numbers[key] = len(self.rows)
        self.rows.append((shortened(inert(name), _NAME_LENGTH), shortened(inert(place), _NAME_LENGTH), whose))
        return self._numbers[key]

    def _owner(self, frame: Frame) -> str:
        """Asking the rules about every function would take longer than the rest of the page."""
        key = (frame.module, frame.file) if frame.module or frame.file else frame.function
        if key not in self._whose:
            party = frames.owner_of(frame).party
            self._whose[key] = (
                "own" if party == "application" else "vendor" if party in VENDORS else "library"
            )
        return self._whose[key]


def _place(frame: Frame) -> str:
    return frames.where(frame if frame.file or frame.function else Frame(module=frame.module))
