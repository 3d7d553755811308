"""One look at a held process's host memory, which yields the graph of what points to what."""

from dataclasses import dataclass

import numpy as np

from leakledger.ledger.file import Snapshot
from leakledger.ledger.layout import Fact, Records
from leakledger.run.held import Thread
from leakledger.scan import jemalloc, middleware, openmp
from leakledger.scan.blocks import BlockNodes
from leakledger.scan.crew import Crew
from leakledger.scan.heaps import Heaps, find_heaps
from leakledger.scan.kernel import held_by_kernel
from leakledger.scan.mailbox import WHOLE_WINDOW
from leakledger.scan.memory import Memory
from leakledger.scan.native import Graph
from leakledger.scan.spans import (
    NOBODY,
    ROOT,
    Addresses,
    Source,
    SpanFinder,
    finder,
    holding,
    of_ranges,
    outside,
    overlapping,
    overlay,
    spans,
)
from leakledger.scan.sweep import sweep
from leakledger.scan.tags import driver_memory
from leakledger.scan.threads import Asker, is_libc, may_be_in_malloc, survey_stacks

_SMALLEST_DEVICE_RANGE = 2 << 20


@dataclass(frozen=True)
class Survey:
    graph: Graph
    blocks: BlockNodes
    facts: Fact
    other_program_threads: list[int]
    device_addresses: Addresses  # where the CUDA driver may have memory that is no block
    doubt: str | None  # why finding no pointer proves nothing


def survey_host(
    memory: Memory, threads: list[Thread], snapshot: Snapshot, asker: Asker | None, crew: Crew
) -> Survey:
    facts, header = snapshot.facts, snapshot.header
    walkable = Fact.GLIBC_HEAP in facts and not may_be_in_malloc(memory, threads)
    heaps = find_heaps(memory) if walkable else Heaps()
    blocks = BlockNodes(snapshot, 1 + len(heaps.starts))
    node_count = 1 + len(heaps.starts) + len(blocks.nodes) + middleware.NODES
    graph = Graph([(heaps.starts, heaps.ends), *blocks.layers], node_count, Fact.PYTHON in facts)
    stacks = survey_stacks(memory, threads, asker, header)
    blocks.link(graph, memory, heaps, of_ranges(stacks.dead))
    on_device = _device_ranges(memory) if blocks.in_cuda.any() else of_ranges([])
    for start, end in on_device[["start", "end"]].tolist():
        graph.watch(start, end)

    tagged = driver_memory(memory, int(header["facts"]["tags"]))
    driver_tls = of_ranges(stacks.driver_tls, ROOT, Source.DRIVER)
    drivers = [*header["facts"]["drivers"][["start", "end"]].tolist(), *stacks.of_drivers]
    window_at = int(header["mailbox"]["window"])
    window = (window_at, window_at and window_at + WHOLE_WINDOW)
    roots = of_ranges((m.start, m.end) for m in memory.mappings)
    for layer in (
        of_ranges(((m.start, m.end) for m in memory.mappings if is_libc(m)), ROOT, Source.ALLOCATOR),
        of_ranges(drivers, ROOT, Source.DRIVER),
        driver_tls,
        tagged.pages,
        outside(tagged.blocks, of_ranges(heaps.extents)),
        of_ranges([*heaps.extents, *jemalloc.metadata(memory), *stacks.dead, window], NOBODY),
    ):
        roots = overlay(roots, layer)
    chunks = _chunks(heaps, np.concatenate([tagged.blocks, driver_tls]))
    of_blocks = [blocks.mapped_for_host(), blocks.read_in_place(memory), blocks.managed_variables(memory)]
    finders = [finder(roots), chunks, *(finder(each) for each in of_blocks if len(each))]
    finders += middleware.finders(graph, tagged.middleware)
    doubt = sweep(memory, graph, finders, openmp.mapped_chunks(blocks.records, heaps), crew)
    middleware.hold_own_blocks(graph, blocks)

    loose = [(bytes(stacks.registers), Source.PROGRAM), (bytes(stacks.driver_registers), Source.DRIVER)]
    for data, source in [*loose, *((data, Source.PROGRAM) for data in held_by_kernel(memory.folder))]:
        graph.search_bytes(data, spans([0], [len(data)], ROOT, source))
    noted = graph.noted()
    noted = noted[holding(on_device["start"], on_device["end"], noted) >= 0]
    noted = noted[~blocks.in_cuda_allocation(noted)]
    return Survey(graph, blocks, facts, stacks.other_program_threads, noted, _reason_to_doubt(facts) or doubt)


def _device_ranges(memory: Memory) -> Records:
    """CUDA keeps the host off device addresses by reserving them."""
    return of_ranges(
        (m.start, m.end)
        for m in memory.mappings
        if (m.access == "---p" and m.end - m.start >= _SMALLEST_DEVICE_RANGE) or m.path == "/dev/nvidia-uvm"
    )


def _chunks(heaps: Heaps, of_drivers: Records) -> SpanFinder:
    """A driver's chunks are roots, since it may keep them by means that we cannot read."""
    index = holding(heaps.starts, heaps.ends, of_drivers["start"])
    order = np.argsort(index, kind="stable")
    index, sources, nodes = index[order], of_drivers["source"][order], of_drivers["node"][order]

    def find(low: int, high: int) -> Records:
        part = overlapping(heaps.starts, heaps.ends, low, high)
        numbers = np.arange(1 + part.start, 1 + part.stop, dtype=np.uint32)
        chunks = spans(heaps.starts[part], heaps.ends[part], numbers)
        theirs = slice(*index.searchsorted([part.start, part.stop]))
        places = index[theirs] - part.start
        chunks["source"][places], chunks["node"][places] = sources[theirs], nodes[theirs]
        return chunks

    return find


def _reason_to_doubt(facts: Fact) -> str | None:
    if Fact.FULL in facts:
        return "blocks that did not fit in its ledger may hold pointers"
    if facts & (Fact.INTERRUPTED | Fact.STALLED | Fact.BYPASSED):
        return "frees may be missing from its ledger"
    if Fact.PYTHON_GONE in facts:
        return "Python had already cleared its modules"
    return None
