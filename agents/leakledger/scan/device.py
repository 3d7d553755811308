"""Searches the contents of blocks, which the library's copier thread fetches on request."""

import ctypes
import mmap
import os
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakledger.ledger import layout
from leakledger.ledger.file import LedgerFile
from leakledger.ledger.layout import MAX_PIECES, WINDOW_BYTES, Block, Piece, Records, has
from leakledger.scan.blocks import BlockNodes
from leakledger.scan.budget import Budget, Undecided
from leakledger.scan.native import MARGIN, Graph, with_margins
from leakledger.scan.spans import spans

_libc = ctypes.CDLL(None)
_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE = 202, 0, 1
_COPY_PATIENCE = 10.0  # seconds for one window


def _futex(word: NDArray[np.uint32], operation: int, value: int, nanoseconds: int = 0) -> None:
    timeout = (ctypes.c_long * 2)(0, nanoseconds)
    _libc.syscall(_FUTEX, ctypes.c_void_p(word.ctypes.data), operation, ctypes.c_uint32(value), timeout)


class Copier:
    """`memory` is the process's open `mem` file. The process must not be held: it may be inside the driver."""

    def __init__(self, ledger: LedgerFile, memory: int, *, running: bool) -> None:
        self._ledger = ledger
        self._memory = os.dup(memory)
        self._running = running
        self._mailbox = np.frombuffer(mmap.mmap(ledger.descriptor, layout.HEADER_BYTES), layout.HEADER, 1)[
            "mailbox"
        ]
        self._buffer = with_margins(WINDOW_BYTES)
        self._settled: set[int] = set()
        self.used = False

    def close(self) -> None:
        """Has the copier give its window back."""
        os.close(self._memory)
        if self.used and self._idle():
            self._post(np.empty(0, layout.PIECE))

    def search(
        self, graph: Graph, blocks: BlockNodes, chosen: NDArray[np.intp], budget: Budget
    ) -> Iterator[NDArray[np.intp]]:
        """Adds the chosen blocks' pointers to the graph, smallest first. Yields the blocks in each window."""
        chosen = chosen[np.argsort(blocks.records["size"][chosen], kind="stable")]
        self._wait_for_queued_work(blocks, chosen, budget)
        for window in _windows(chosen.tolist(), blocks.records["size"][chosen].tolist()):
            members, offsets, lengths = np.array(window).T
            status = self._fetch(blocks, members, offsets, lengths, budget)
            if ((status == Piece.FAILED) & ~has(blocks.records[members], Block.SPARSE)).any():
                raise Undecided("its driver refused to copy a block out")
            starts = np.cumsum(_padded(lengths)) - _padded(lengths)
            size = int(starts[-1] + lengths[-1])
            address = int(self._mailbox["window"][0])
            if os.preadv(self._memory, [self._buffer[MARGIN : MARGIN + size].data], address) != size:
                raise Undecided("it ended during the scan")
            pieces = spans(starts, starts + lengths, blocks.nodes[members])
            graph.search(self._buffer, 0, size, pieces[status == Piece.COPIED])
            yield members

    def _wait_for_queued_work(self, blocks: BlockNodes, chosen: NDArray[np.intp], budget: Budget) -> None:
        contexts = blocks.records["context"]
        for context in set(contexts[chosen].tolist()) - self._settled:
            # Any block of the context names it, unless the program has freed that one meanwhile.
            for member in chosen[contexts[chosen] == context]:
                status = self._fetch(blocks, np.array([member]), np.zeros(1, int), np.zeros(1, int), budget)[
                    0
                ]
                if status == Piece.FAILED:
                    raise Undecided("its device was still busy, capturing a graph, or had failed")
                if status == Piece.COPIED:
                    self._settled.add(context)
                    break

    def _fetch(
        self,
        blocks: BlockNodes,
        members: NDArray[np.intp],
        offsets: NDArray[np.intp],
        lengths: NDArray[np.intp],
        budget: Budget,
    ) -> NDArray[np.uint32]:
        pieces = np.zeros(len(members), layout.PIECE)
        pieces["block"], pieces["born"] = blocks.numbers[members], blocks.records["born"][members]
        pieces["offset"], pieces["length"] = offsets, lengths
        self._await(budget)
        self._post(pieces)
        self.used = True
        self._await(budget)
        return np.array(self._mailbox["pieces"][0]["status"][: len(pieces)])

    def _idle(self) -> bool:
        return bool(self._mailbox["asked"][0] == self._mailbox["answered"][0])

    def _post(self, pieces: Records) -> None:
        self._mailbox["pieces"][0][: len(pieces)] = pieces
        self._mailbox["count"], self._mailbox["running"] = len(pieces), self._running
        self._mailbox["asked"] += 1
        _futex(self._mailbox["asked"], _FUTEX_WAKE, 1)

    def _await(self, budget: Budget) -> None:
        started = time.monotonic()
        while (answered := int(self._mailbox["answered"][0])) != self._mailbox["asked"][0]:
            budget.left()
            waited = time.monotonic() - started
            absent = waited > 1 and not self._mailbox["thread"][0]
            if absent or waited > _COPY_PATIENCE or not self._ledger.in_use():
                raise Undecided("its device memory could not be copied out")
            _futex(self._mailbox["answered"], _FUTEX_WAIT, answered, 50_000_000)


def _padded(lengths: Any) -> Any:
    """Each piece starts on a word of the window."""
    return (lengths + 7) // 8 * 8


def _windows(members: list[int], sizes: list[int]) -> Iterator[list[tuple[int, int, int]]]:
    """Cuts blocks into pieces and packs those. Pieces overlap, for a packed pointer that straddles two."""
    window: list[tuple[int, int, int]] = []
    room = WINDOW_BYTES
    for member, size in zip(members, sizes, strict=True):
        for offset in range(0, max(size - 8, 1), WINDOW_BYTES - 8):
            length = min(WINDOW_BYTES, size - offset)
            if length > room or len(window) == MAX_PIECES:
                yield window
                window, room = [], WINDOW_BYTES
            window.append((member, offset, length))
            room -= _padded(length)
    if window:
        yield window
