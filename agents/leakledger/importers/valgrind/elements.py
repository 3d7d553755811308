"""Cuts valgrind's XML into its top-level elements, and parses each by itself.

A log is seldom one well-formed document: it may be cut short, prefixed, or shared by several processes.
An element by itself can hold no document type, so no entity can be declared.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from leakledger.importers import pasting

OPENED = "valgrindoutput"
CLOSED = "/valgrindoutput"
MAX_ELEMENT = 16 << 20

_START = re.compile(
    r"<(/?valgrindoutput|protocolversion|protocoltool|pid|ppid|args|status|error|fatal_signal|errorcounts"
    r"|heap_summary|all_heap_blocks_freed|leak_summary)>"
)
_ESCAPED = re.compile(r"&lt;(?:valgrindoutput|error)&gt;")


class Entry(NamedTuple):
    element: Element
    stack: str = ""
    """The XML of its first stack, left unparsed because most stacks repeat."""


class Elements:
    def __init__(self) -> None:
        self.damaged = 0
        self._escaped: bool | None = None
        self._prefix: re.Pattern[str] | None = None
        self._unclosed = ""

    def feed(self, text: str) -> Iterator[Entry]:
        text = self._unclosed + self._bare(text)
        self._unclosed = ""
        starts = list(_START.finditer(text))
        for index, start in enumerate(starts, 1):
            tag = start[1]
            limit = starts[index].start() if index < len(starts) else len(text)
            if tag in (OPENED, CLOSED):
                yield Entry(Element(tag))
            elif (end := text.find(f"</{tag}>", start.end(), limit)) >= 0:
                try:
                    yield _entry(text[start.start() : end + len(f"</{tag}>")])
                except ElementTree.ParseError:
                    self.damaged += 1
            elif index == len(starts) and limit - start.start() <= MAX_ELEMENT:
                self._unclosed = text[start.start() :]
            else:
                self.damaged += 1
        if not self._unclosed and (cut := text.rfind("<", -32)) >= 0 and ">" not in text[cut:]:
            self._unclosed = text[cut:]

    def _bare(self, text: str) -> str:
        if self._escaped is None:
            self._escaped = "<valgrindoutput>" not in text and _ESCAPED.search(text) is not None
            self._prefix = _prefix(pasting.without_html(text) if self._escaped else text)
        if self._escaped:
            text = pasting.without_html(text)
        return self._prefix.sub("", text) if self._prefix else text


def _entry(text: str) -> Entry:
    before, opening, rest = text.partition("<stack>")
    frames, closing, after = rest.partition("</stack>")
    return Entry(ElementTree.fromstring(before + after), opening + frames + closing)


def _prefix(text: str) -> re.Pattern[str] | None:
    """Valgrind starts each of these elements on a line of its own, so what precedes one was added."""
    start = re.search(r"<(?:valgrindoutput|error)>", text)
    prefix = text[text.rfind("\n", 0, start.start()) + 1 : start.start()] if start else ""
    return pasting.prefix_pattern(prefix) if prefix.strip() and "<?xml" not in prefix else None
