"""Searches the contents of blocks and of device variables."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakledger.ledger import layout
from leakledger.ledger.layout import MAX_PIECES, WINDOW_BYTES, Block, Piece, has
from leakledger.scan.blocks import BlockNodes
from leakledger.scan.budget import Budget, Undecided
from leakledger.scan.mailbox import Mailbox
from leakledger.scan.native import MARGIN, Graph, with_margins
from leakledger.scan.spans import ROOT, Addresses, spans

_IN_SEGMENT = 1  # BORN_IN_SEGMENT of native/scan/copier.h


class _Part(NamedTuple):
    born: int
    offset: int
    length: int
    block: int
    node: int
    optional: bool  # there may be no memory behind it


class Device:
    def __init__(self, mailbox: Mailbox) -> None:
        self.mailbox = mailbox
        self._buffer = with_margins(WINDOW_BYTES)
        self._settled: set[int] = set()

    def search_blocks(
        self, graph: Graph, blocks: BlockNodes, chosen: NDArray[np.intp], budget: Budget
    ) -> Iterator[list[int]]:
        """Adds the chosen blocks' pointers to the graph, smallest first. Yields the nodes of each window."""
        self.wait_for_queued_work(blocks, chosen, budget)
        chosen = chosen[np.argsort(blocks.records["size"][chosen], kind="stable")]
        records = blocks.records[chosen]
        columns = (
            records["born"],
            np.zeros_like(chosen),
            records["size"],
            blocks.numbers[chosen],
            blocks.nodes[chosen],
            has(records, Block.SPARSE),
        )
        return self._search(graph, map(_Part, *(column.tolist() for column in columns)), budget)

    def search_variables(self, graph: Graph, addresses: Addresses, budget: Budget) -> None:
        """No call lists a module's variables, but the driver knows their addresses and will confirm them."""
        found: set[tuple[int, int]] = set()
        for first in range(0, len(addresses), MAX_PIECES):
            pieces = np.zeros(len(addresses[first : first + MAX_PIECES]), layout.PIECE)
            pieces["offset"] = addresses[first : first + MAX_PIECES]
            answers = self.mailbox.ask(pieces, budget)
            if (answers["status"] == Piece.FAILED).any():
                raise Undecided("it was capturing a graph")
            found.update(answers[answers["status"] == Piece.COPIED][["offset", "length"]].tolist())
        parts = [_Part(0, start, size, 0, ROOT, False) for start, size in sorted(found) if size >= 8]
        for _ in self._search(graph, parts, budget):
            pass

    def search_loaded_code(self, graph: Graph, budget: Budget) -> None:
        """AMD's device variables lie in the segments that HSA's loader lists."""
        parts = []
        for first in itertools.count(0, MAX_PIECES):
            pieces = np.zeros(MAX_PIECES, layout.PIECE)
            pieces["born"], pieces["offset"] = _IN_SEGMENT, np.arange(first, first + MAX_PIECES)
            answers = self.mailbox.ask(pieces, budget)
            if (answers["status"] == Piece.FAILED).any():
                raise Undecided("its device variables could not be listed")
            found = answers[answers["status"] == Piece.COPIED][["offset", "length"]].tolist()
            parts += [_Part(_IN_SEGMENT, start, size, 0, ROOT, False) for start, size in found if size >= 8]
            if answers["status"][-1] == Piece.GONE:
                break
        for _ in self._search(graph, parts, budget):
            pass

    def forget_queued_work(self) -> None:
        """The program has run on, and may have queued more."""
        self._settled.clear()

    def wait_for_queued_work(self, blocks: BlockNodes, chosen: NDArray[np.intp], budget: Budget) -> None:
        contexts = blocks.records["context"]
        for context in set(contexts[chosen].tolist()) - self._settled:
            # Any block of the context names it, unless the program has freed that one meanwhile.
            for member in chosen[contexts[chosen] == context]:
                piece = np.array(
                    [(blocks.records["born"][member], 0, 0, blocks.numbers[member], 0)], layout.PIECE
                )
                status = self.mailbox.ask(piece, budget)["status"][0]
                if status == Piece.FAILED:
                    raise Undecided("its device was still busy, was capturing a graph, or had failed")
                if status == Piece.COPIED:
                    self._settled.add(context)
                    break

    def _search(self, graph: Graph, parts: Iterable[_Part], budget: Budget) -> Iterator[list[int]]:
        for window in _windows(parts):
            pieces = np.array([(*part[:4], 0) for part in window], layout.PIECE)
            status = self.mailbox.ask(pieces, budget)["status"]
            if any(
                not part.optional for part, each in zip(window, status, strict=True) if each == Piece.FAILED
            ):
                raise Undecided("its driver refused to copy a block out")
            lengths, nodes = pieces["length"], [part.node for part in window]
            starts = np.cumsum(_padded(lengths)) - _padded(lengths)
            size = int(starts[-1] + lengths[-1])
            self.mailbox.read_window(self._buffer[MARGIN : MARGIN + size])
            graph.search(
                self._buffer, 0, size, spans(starts, starts + lengths, nodes)[status == Piece.COPIED]
            )
            yield nodes


def _padded(lengths: Any) -> Any:
    """Each piece starts on a word of the window."""
    return (lengths + 7) // 8 * 8


def _windows(parts: Iterable[_Part]) -> Iterator[list[_Part]]:
    """Cuts parts into pieces and packs those. Pieces overlap, for a packed pointer that straddles two."""
    window: list[_Part] = []
    room = WINDOW_BYTES
    for part in parts:
        for offset in range(0, max(part.length - 8, 1), WINDOW_BYTES - 8):
            length = min(WINDOW_BYTES, part.length - offset)
            if length > room or len(window) == MAX_PIECES:
                yield window
                window, room = [], WINDOW_BYTES
            window.append(part._replace(offset=part.offset + offset, length=length))
            room -= _padded(length)
    if window:
        yield window
