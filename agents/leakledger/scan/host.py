"""One look at a held process's host memory, which yields the graph of what points to what."""

from dataclasses import dataclass

import numpy as np

from leakledger.ledger.file import SUFFIX, Snapshot
from leakledger.ledger.layout import WINDOW_BYTES, Fact, Records
from leakledger.run.held import Thread
from leakledger.scan.blocks import BlockNodes
from leakledger.scan.budget import Undecided
from leakledger.scan.heaps import Heaps, find_heaps
from leakledger.scan.kernel import held_by_kernel
from leakledger.scan.memory import Memory
from leakledger.scan.native import MARGIN, Graph, with_margins
from leakledger.scan.spans import NOBODY, ROOT, Source, holding, of_ranges, overlay, spans
from leakledger.scan.tags import DriverMemory, driver_memory
from leakledger.scan.threads import Asker, Stacks, is_libc, may_be_in_malloc, survey_stacks

_READ_BYTES = 1 << 20  # small enough to be searched while it is still in the processor's cache


@dataclass(frozen=True)
class Survey:
    graph: Graph
    blocks: BlockNodes
    facts: Fact
    other_program_threads: int


def survey_host(memory: Memory, threads: list[Thread], snapshot: Snapshot, asker: Asker | None) -> Survey:
    facts, header = snapshot.facts, snapshot.header
    walkable = Fact.GLIBC_HEAP in facts and not may_be_in_malloc(memory, threads)
    heaps = find_heaps(memory) if walkable else Heaps()
    blocks = BlockNodes(snapshot, 1 + len(heaps.starts))
    node_count = 1 + len(heaps.starts) + len(blocks.nodes)
    graph = Graph([(heaps.starts, heaps.ends), *blocks.layers], node_count, Fact.PYTHON in facts)
    blocks.link(graph, memory, heaps)

    modules = of_ranges(map(tuple, header["facts"]["drivers"].tolist()), ROOT, Source.DRIVER)
    tagged = driver_memory(memory, int(header["facts"]["tags"]))
    copier = int(header["mailbox"]["thread"])
    stacks = survey_stacks(memory, threads, asker, copier, modules, Fact.NESTED_STACKS in facts)
    window = int(header["mailbox"]["window"])
    skipped = [*heaps.extents, *stacks.dead, (window, window + WINDOW_BYTES if window else 0)]
    roots = overlay(_roots(memory, modules, tagged, stacks), of_ranges(skipped, NOBODY))
    _search_mappings(memory, graph, [roots, _chunks(heaps, tagged), blocks.mapped_for_host()])

    loose = [(bytes(stacks.registers), Source.PROGRAM), (bytes(stacks.driver_registers), Source.DRIVER)]
    for data, source in [*loose, *((data, Source.PROGRAM) for data in held_by_kernel(memory.folder))]:
        graph.search_bytes(data, spans([0], [len(data)], ROOT, source))
    return Survey(graph, blocks, facts, stacks.other_program_threads)


def _roots(memory: Memory, modules: Records, tagged: DriverMemory, stacks: Stacks) -> Records:
    roots = of_ranges(
        (m.start, m.end) for m in memory.mappings if not m.path.endswith(SUFFIX) or not m.shared
    )
    libc = of_ranges(((m.start, m.end) for m in memory.mappings if is_libc(m)), ROOT, Source.ALLOCATOR)
    driver_stacks = of_ranges(stacks.of_drivers, ROOT, Source.DRIVER)
    for layer in libc, modules, tagged.pages, tagged.blocks, driver_stacks:
        roots = overlay(roots, layer)
    return roots


def _chunks(heaps: Heaps, tagged: DriverMemory) -> Records:
    """A driver's chunks are roots, since it may keep them by means that we cannot read."""
    chunks = spans(heaps.starts, heaps.ends, 1 + np.arange(len(heaps.starts)))
    index = holding(heaps.starts, heaps.ends, tagged.blocks["start"])
    drivers, index = tagged.blocks[index >= 0], index[index >= 0]
    chunks["source"][index] = drivers["source"]
    chunks["node"][index] = drivers["node"]
    return chunks


def _search_mappings(memory: Memory, graph: Graph, span_lists: list[Records]) -> None:
    buffer = with_margins(_READ_BYTES)
    bounds = [(np.ascontiguousarray(each["start"]), np.ascontiguousarray(each["end"])) for each in span_lists]
    for start, end in _touched_runs(memory):
        for base in range(start, end, _READ_BYTES):
            memory.budget.left()
            size = min(_READ_BYTES, end - base)
            wanted = [
                each[
                    np.searchsorted(ends, np.uint64(base), "right") : np.searchsorted(
                        starts, np.uint64(base + size)
                    )
                ]
                for each, (starts, ends) in zip(span_lists, bounds, strict=True)
            ]
            if not any(map(len, wanted)):
                continue
            # A packed pointer or a Python int can straddle two reads.
            before, after = min(MARGIN, base - start), min(MARGIN, end - base - size)
            buffer[:MARGIN] = buffer[MARGIN + size : 2 * MARGIN + size] = 0
            memory.read_into(buffer[MARGIN - before : MARGIN + size + after], base - before)
            for each in wanted:
                graph.search(buffer, base, size, each)


def _touched_runs(memory: Memory) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for mapping in memory.mappings:
        if mapping.searchable:
            if mapping.shared and "Swap" in mapping.used:
                raise Undecided("part of its shared memory is swapped out")
            found += memory.touched(mapping.start, mapping.end, shared=mapping.shared)
    joined = of_ranges(found)
    return list(zip(joined["start"].tolist(), joined["end"].tolist(), strict=True))
