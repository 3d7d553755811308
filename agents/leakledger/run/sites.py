"""Turns a ledger's raw sites into blamed ones. A run's processes share the work."""

import os
import threading
from dataclasses import dataclass
from typing import get_args

import numpy as np

from leakledger.ledger import layout
from leakledger.ledger.file import DamagedLedger, LedgerFile
from leakledger.symbols import Module, Symbolizer
from leakledger_core import blame
from leakledger_core.events import Site
from leakledger_core.ruleset import Rules
from leakledger_core.suppressions import Suppressions
from leakledger_core.terms import MAX_FRAMES, Frame, Kind, Space, storable

SPACES: dict[int, Space] = {
    layout.Space[name.upper()]: name for name in get_args(Space) if name.upper() in layout.Space.__members__
}


@dataclass(frozen=True)
class KnownSite:
    event: Site
    call: str
    stack: tuple[Frame, ...]  # whole, for suppressions


class Sites:
    def __init__(self, rules: Rules, suppressions: Suppressions) -> None:
        self._rules = rules
        self._suppressions = suppressions
        self._symbolizer = Symbolizer()
        self._opening = threading.Lock()
        self._known: dict[object, KnownSite] = {}

    def open_modules(self, ledger: LedgerFile, modules: list[Module | None]) -> None:
        """Extends a process's list, where place 0 is code in no file. Once open, a file may be deleted."""
        with self._opening:
            header = ledger.header()
            if header["counts"][layout.Table.MODULES] <= len(modules):
                return
            for record in ledger.table(header, layout.Table.MODULES)[len(modules) :]:
                path = os.fsdecode((record["path"] or header["executable"]).partition(b"\0")[0])
                build_id = record["build_id"][: record["build_id_bytes"]].tobytes()
                modules.append(self._symbolizer.add(path, build_id))

    def resolve(self, record: np.void, modules: list[Module | None], executable: str) -> KnownSite:
        frames = [
            divmod(frame, 1 << layout.MODULE_SHIFT) for frame in record["frames"][: record["depth"]].tolist()
        ]
        if any(number >= len(modules) for number, _ in frames):
            raise DamagedLedger
        places = tuple((modules[number], offset if number else 0) for number, offset in frames)
        space, call = SPACES[int(record["space"])], storable(os.fsdecode(record["call"]))
        key = (space, call, executable, places)
        if key not in self._known:
            stack = [
                frame
                for module, offset in places
                for frame in (module.frames(offset) if module else [Frame()])
            ]
            del stack[MAX_FRAMES:]
            self._known[key] = KnownSite(
                blame.site(self._rules, space, call, stack, executable), call, tuple(stack)
            )
        return self._known[key]

    def suppression(self, site: KnownSite, kind: Kind) -> str | None:
        return self._suppressions.match(kind, site.call, site.stack)
