"""Valgrind's XML, protocols 4 to 6."""

import hashlib
import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from leakledger.importers.observed import NO_TRACE, Error, Reading, Trace
from leakledger.importers.valgrind import phrases
from leakledger.importers.valgrind.audit import Audit, whole_log_gaps
from leakledger.importers.valgrind.elements import CLOSED, OPENED, Elements
from leakledger.importers.valgrind.stacks import MAX_DEPTH, Place, Traces

NAME = "valgrind's XML"

_PROTOCOLS = ("4", "5", "6")
_NUMBER = re.compile(phrases.NUMBER)


class Reader:
    def __init__(self) -> None:
        self._elements = Elements()
        self._traces = Traces()
        self._by_text: dict[bytes, Trace] = {}
        self._audits: list[Audit] = []
        # A forked child may write its document in the middle of its parent's.
        self._open: list[Audit] = []
        self._unread = 0

    @staticmethod
    def notices(text: str) -> bool:
        return "valgrindoutput" in text or "leakedbytes" in text or ("<unique>0x" in text and "<tid>" in text)

    def feed(self, text: str) -> None:
        for element, stack in self._elements.feed(text):
            if element.tag == OPENED or not self._open:
                self._open.append(Audit())
                self._audits.append(self._open[-1])
            self._take(self._open[-1], element, self._trace(stack))

    def finish(self) -> Reading:
        for audit in self._open:
            # A forked child that runs a program which valgrind does not follow leaves only a heading.
            audit.replaced = audit.process.forked and not audit.errors and not audit.tally.begun
        audits = [audit for audit in self._audits if audit.tool or audit.errors or audit.tally.begun]
        gaps = whole_log_gaps(audits)
        if audits and (unread := self._unread + self._elements.damaged):
            gaps.append(f"Valgrind's XML has entries that are too damaged to read ({unread:,}).")
        return Reading([audit.conclude() for audit in audits], gaps)

    def _take(self, audit: Audit, element: Element, trace: Trace) -> None:
        process, tally = audit.process, audit.tally
        match element.tag:
            case "protocolversion" if _text(element) not in _PROTOCOLS:
                version = _text(element)[:20]
                process.gaps.append(
                    f"Valgrind's XML protocol {version} is not known, so entries may be missed."
                )
            case "protocoltool":
                audit.tool = _text(element)[:20]
            case "pid":
                process.pid = _number(element)
            case "ppid":
                process.parent = _number(element)
            case "args":
                process.command = tuple(word.text or "" for word in element.iterfind("argv/*"))
                # Only a process that valgrind started goes on to say RUNNING.
                process.forked = True
                if any(_text(word) == "--show-leak-kinds=none" for word in element.iterfind("vargv/arg")):
                    process.gaps.append("Valgrind ran with --show-leak-kinds=none, so it lists no loss.")
            case "status" if _text(element, "state") == "RUNNING":
                process.forked = False
            case "status":
                tally.begin_last_search()
            case "error":
                self._error(audit, element, trace)
            case "fatal_signal":
                headline = phrases.fatal_signal(_text(element, "signo"), _text(element, "signame"))
                event, address = _text(element, "event"), _text(element, "siaddr")
                detail = f"{event} at address {address}" if event and address else event
                audit.errors[headline] = _fault(headline, detail, trace)
            case "errorcounts":
                for pair in element:
                    if error := audit.errors.get(key := _text(pair, "unique")):
                        audit.errors[key] = error._replace(count_seen=_number(pair, "count") or 1)
            case "heap_summary":
                tally.in_use = _size(element.find("memory_in_use_at_exit"))
                audit.allocations = _number(element, "total_heap_usage/allocs")
            case "all_heap_blocks_freed" if _text(element) == "true":
                tally.all_freed()
            case "leak_summary":
                for entry in element:
                    if (kind := phrases.KINDS.get(entry.tag.replace("_", " "))) and (size := _size(entry)):
                        tally.summarise(kind, size)
            case tag if tag == CLOSED:
                tally.checked = True
                self._open.pop()

    def _error(self, audit: Audit, element: Element, trace: Trace) -> None:
        kind = _text(element, "kind")
        headline = _text(element, "what") or _text(element, "xwhat/text")
        if record := phrases.loss_record(headline):
            audit.tally.add(record, trace)
        elif kind.startswith("Leak_"):
            self._unread += 1
        elif kind and kind != "FdNotClosed":
            detail = _text(element, "auxwhat") or _text(element, "xauxwhat/text")
            key = _text(element, "unique") or len(audit.errors)
            audit.errors[key] = _fault(headline or kind, detail, trace)

    def _trace(self, stack: str) -> Trace:
        if not stack:
            return NO_TRACE
        key = hashlib.sha256(stack.encode()).digest()
        if key not in self._by_text:
            try:
                frames = ElementTree.fromstring(stack)[:MAX_DEPTH]
            except ElementTree.ParseError:
                self._unread += 1
                return NO_TRACE
            self._by_text[key] = self._traces.of_places([(f.findtext("ip"), _place(f)) for f in frames])
        return self._by_text[key]


def _fault(headline: str, detail: str, trace: Trace) -> Error:
    kind = phrases.fault_kind(headline, detail) or "other"
    return Error(kind, phrases.fault_message(headline, detail), trace)


def _place(frame: Element) -> Place:
    folder, file, line = frame.findtext("dir"), frame.findtext("file"), frame.findtext("line", "")
    return Place(
        _text(frame, "fn"),
        f"{folder}/{file}" if folder and file and not file.startswith("/") else file,
        int(line) if line.isdecimal() and len(line) < 10 else None,
        frame.findtext("obj"),
    )


def _text(element: Element, path: str | None = None) -> str:
    return " ".join(((element.findtext(path) if path else element.text) or "").split())


def _number(element: Element, path: str | None = None) -> int | None:
    found = _NUMBER.fullmatch(_text(element, path))
    return phrases.number(found[0]) if found else None


def _size(element: Element | None) -> tuple[int, int] | None:
    if element is None:
        return None
    size, blocks = _number(element, "bytes"), _number(element, "blocks")
    return None if size is None or blocks is None else (size, blocks)
