"""Reads every page that a process has touched, once, and has the graph search it."""

import os
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from leakledger.ledger.layout import Records
from leakledger.scan.budget import Undecided
from leakledger.scan.memory import Mapping, Memory
from leakledger.scan.native import MARGIN, Bytes, Graph, with_margins
from leakledger.scan.spans import of_ranges

_READ_BYTES = 1 << 20  # small enough to be searched while it is still in the processor's cache


def sweep(memory: Memory, graph: Graph, span_lists: list[Records]) -> None:
    buffer = with_margins(_READ_BYTES)
    bounds = [(np.ascontiguousarray(each["start"]), np.ascontiguousarray(each["end"])) for each in span_lists]
    modules = {m.path for m in memory.mappings if "x" in m.access and os.path.isfile(m.path)}
    for start, end in _touched_runs(memory):
        for base in range(start, end, _READ_BYTES):
            memory.budget.left()
            size = min(_READ_BYTES, end - base)
            low, high = np.uint64(base), np.uint64(base + size)
            wanted = [
                each[ends.searchsorted(low, "right") : starts.searchsorted(high)]
                for each, (starts, ends) in zip(span_lists, bounds, strict=True)
            ]
            if not any(map(len, wanted)):
                continue
            # A packed pointer or a Python int can straddle two reads.
            before, after = min(MARGIN, base - start), min(MARGIN, end - base - size)
            buffer[:MARGIN] = buffer[MARGIN + size : 2 * MARGIN + size] = 0
            memory.read_into(buffer[MARGIN - before : MARGIN + size + after], base - before)
            for mapping in memory.mappings_in(base, base + size):
                if mapping.path in modules and not mapping.shared:
                    _erase_constants(mapping, buffer[MARGIN : MARGIN + size], base)
            for each in wanted:
                graph.search(buffer, base, size, each)


def _touched_runs(memory: Memory) -> list[tuple[int, int]]:
    def runs() -> Iterator[tuple[int, int]]:
        for mapping in memory.mappings:
            if mapping.searchable and mapping.shared and "Swap" in mapping.used:
                raise Undecided("part of its shared memory is swapped out")
            if mapping.searchable:
                yield from memory.touched(mapping.start, mapping.end, shared=mapping.shared)

    return list(of_ranges(runs())[["start", "end"]].tolist())


def _erase_constants(mapping: Mapping, data: Bytes, base: int) -> None:
    """A word that is still as the module's file has it was not stored there, whatever it resembles."""
    start, end = max(base, mapping.start), min(base + len(data), mapping.end)
    with suppress(OSError), open(mapping.path, "rb", buffering=0) as file:
        content = os.pread(file.fileno(), end - start, mapping.offset + start - mapping.start)
        original = np.frombuffer(content, np.uint64, len(content) // 8)
        words = data[start - base : end - base].view(np.uint64)[: len(original)]
        words[words == original] = 0
