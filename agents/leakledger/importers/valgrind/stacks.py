"""Builds stacks, sharing those that repeat."""

import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from leakledger.importers.observed import Trace
from leakledger_core.terms import Frame, storable

MAX_DEPTH = 500
"""The most that valgrind's --num-callers allows."""

FRAME_STARTS = ("at 0x", "by 0x")

_MODULE = re.compile(r"(?:^| )\((?:in|within) ")
_SOURCE = re.compile(r"(?:^| )\(([^()]*):(\d{1,9})\)[^()]*$")


class Place(NamedTuple):
    function: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None


class Traces:
    def __init__(self) -> None:
        self._by_lines: dict[tuple[str, ...], Trace] = {}
        self._by_places: dict[tuple[int, ...], Trace] = {}
        self._frames: dict[tuple[Place, bool], Frame] = {}

    def of_lines(self, lines: Sequence[str]) -> Trace:
        """From frames as the text log prints them."""
        trace = self._by_lines.get(tuple(lines))
        if trace is None:
            trace = self.of_places([_parsed(line) for line in lines])
            self._by_lines[tuple(map(sys.intern, lines))] = trace
        return trace

    def of_places(self, stack: Sequence[tuple[str | None, Place]]) -> Trace:
        """An inlined frame has its caller's address. So has a recursive one, but at the same place."""
        frames = [
            self._frame(place, address == outer_address and place != outer and place.line is not None)
            for (address, place), (outer_address, outer) in pairwise([*stack, ("", Place())])
        ]
        key = tuple(map(id, frames))
        if key not in self._by_places:
            self._by_places[key] = Trace(tuple(frames))
        return self._by_places[key]

    def _frame(self, place: Place, inlined: bool) -> Frame:
        frame = self._frames.get((place, inlined))
        if frame is None:
            function, file, module = (
                storable(text) if text and text != "???" else None
                for text in (place.function, place.file, place.module)
            )
            frame = Frame(function=function, file=file, line=place.line, module=module, inlined=inlined)
            self._frames[place, inlined] = frame
        return frame


def address_of(line: str) -> str:
    return line[len("at ") :].partition(":")[0]


def is_located(line: str) -> bool:
    """Whether a frame's line goes as far as its module or its source line."""
    place = _place(line.partition(":")[2].strip())
    return place.module is not None or place.line is not None


@lru_cache(maxsize=1 << 16)
def _parsed(line: str) -> tuple[str, Place]:
    return address_of(line), _place(line.partition(":")[2].strip())


@lru_cache(maxsize=1 << 16)
def _place(text: str) -> Place:
    if module := _MODULE.search(text):
        path, closed, _ = text[module.end() :].rpartition(")")
        return Place(text[: module.start()].strip(), module=path if closed else None)
    if source := _SOURCE.search(text):
        return Place(text[: source.start()].strip(), source[1], int(source[2]))
    return Place(None if text.startswith("???") else text)
