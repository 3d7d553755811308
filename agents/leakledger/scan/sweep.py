"""Reads every page that a process has touched, once, and has the graph search it."""

import os
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from leakledger.ledger.file import SUFFIX
from leakledger.ledger.layout import Records
from leakledger.scan.crew import READ_BYTES, Crew
from leakledger.scan.memory import PAGE, Mapping, Memory
from leakledger.scan.native import MARGIN, Bytes, Graph
from leakledger.scan.spans import Addresses, Source, SpanFinder, holding, of_ranges

_MOST_PAGED_IN = 1 << 30


def sweep(
    memory: Memory, graph: Graph, finders: list[SpanFinder], not_from_drivers: Addresses, crew: Crew
) -> str | None:
    """Returns why it had to leave something out, if it did. A driver's pointers to the sorted addresses in
    `not_from_drivers` do not count."""
    runs, doubt = _touched_runs(memory)
    modules = {m.path for m in memory.mappings if "x" in m.access and os.path.isfile(m.path)}

    def search(piece: tuple[int, int, int], buffer: Bytes) -> None:
        start, end, base = piece
        memory.budget.left()
        size = min(READ_BYTES, end - base)
        wanted = [found for find in finders if len(found := find(base, base + size))]
        if not wanted:
            return
        # A packed pointer or a Python int can straddle two reads.
        before, after = min(MARGIN, base - start), min(MARGIN, end - base - size)
        buffer[:MARGIN] = buffer[MARGIN + size : 2 * MARGIN + size] = 0
        memory.read_into(buffer[MARGIN - before : MARGIN + size + after], base - before)
        for mapping in memory.mappings_in(base, base + size):
            if mapping.path in modules and not mapping.shared:
                _erase_constants(mapping, buffer[MARGIN : MARGIN + size], base)
        for each in wanted:
            if len(not_from_drivers):
                _erase_in_drivers(not_from_drivers, each, buffer[MARGIN : MARGIN + size], base)
            graph.search(buffer, base, size, each)

    pieces = ((start, end, base) for start, end in runs for base in range(start, end, READ_BYTES))
    crew.share(search, pieces, _size(runs))
    return doubt


def _touched_runs(memory: Memory) -> tuple[list[tuple[int, int]], str | None]:
    found: list[tuple[int, int]] = []
    doubt = None
    for mapping in memory.mappings:
        if not mapping.searchable or mapping.path.endswith(SUFFIX):
            continue
        present = (
            list(memory.touched(mapping.start, mapping.end, shared=mapping.shared)) if mapping.used else []
        )
        stored = list(_stored(mapping)) if mapping.shared else []
        if _size(stored) - _size(present) > _MOST_PAGED_IN:
            stored, doubt = [], "it maps a large writable file, most of which is not in memory"
        found += present + stored
    return list(of_ranges(found)[["start", "end"]].tolist()), doubt


def _size(ranges: list[tuple[int, int]]) -> int:
    return sum(end - start for start, end in ranges)


def _stored(mapping: Mapping) -> Iterator[tuple[int, int]]:
    """A shared page keeps its contents while it is not mapped in. Reading a hole in a file that lives in
    memory would allocate it, so holes are skipped."""
    if not os.path.isfile(mapping.path):
        if "Swap" in mapping.used:
            yield mapping.start, mapping.end
        return
    shift = mapping.start - mapping.offset
    with suppress(OSError), open(mapping.path, "rb", buffering=0) as file:
        at = mapping.offset
        while (start := file.seek(at, os.SEEK_DATA)) + shift < mapping.end:
            at = file.seek(start, os.SEEK_HOLE)
            yield start // PAGE * PAGE + shift, min(-(-at // PAGE) * PAGE + shift, mapping.end)


def _erase_in_drivers(values: Addresses, spans: Records, data: Bytes, base: int) -> None:
    drivers = spans[spans["source"] == Source.DRIVER]
    if not len(drivers):
        return
    words = data.view(np.uint64)
    places = np.flatnonzero((words >= values[0]) & (words <= values[-1]))
    places = places[values[values.searchsorted(words[places])] == words[places]]
    words[places[holding(drivers["start"], drivers["end"], (base + 8 * places).astype(np.uint64)) >= 0]] = 0


def _erase_constants(mapping: Mapping, data: Bytes, base: int) -> None:
    """A word that is still as the module's file has it was not stored there, whatever it resembles."""
    start, end = max(base, mapping.start), min(base + len(data), mapping.end)
    with suppress(OSError), open(mapping.path, "rb", buffering=0) as file:
        content = os.pread(file.fileno(), end - start, mapping.offset + start - mapping.start)
        original = np.frombuffer(content, np.uint64, len(content) // 8)
        words = data[start - base : end - base].view(np.uint64)[: len(original)]
        words[words == original] = 0
