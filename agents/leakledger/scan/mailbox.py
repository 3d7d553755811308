"""Talks to the library's copier thread through the ledger."""

import ctypes
import mmap
import os
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from leakledger.ledger import layout
from leakledger.ledger.file import LedgerFile
from leakledger.ledger.layout import Records
from leakledger.scan.budget import Budget, Undecided
from leakledger.scan.native import Bytes

_libc = ctypes.CDLL(None)
_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE = 202, 0, 1
_PATIENCE = 10.0  # seconds for one request
_SECONDS_TO_START = 1.0
_STALL_SECONDS = 0.3


def _futex(word: NDArray[np.uint32], operation: int, value: int, nanoseconds: int = 0) -> None:
    timeout = (ctypes.c_long * 2)(0, nanoseconds)
    _libc.syscall(_FUTEX, ctypes.c_void_p(word.ctypes.data), operation, ctypes.c_uint32(value), timeout)


class Mailbox:
    """`memory` is the process's open `mem` file. `on_stall` is called while an answer is slow to come."""

    def __init__(
        self, ledger: LedgerFile, memory: int, on_stall: Callable[[], None], *, running: bool
    ) -> None:
        self._on_stall = on_stall
        self._ledger = ledger
        self._running = running
        self._box = np.frombuffer(mmap.mmap(ledger.descriptor, layout.HEADER_BYTES), layout.HEADER, 1)[
            "mailbox"
        ]
        self._memory = os.dup(memory)
        self.used = False

    def close(self) -> None:
        """Has the copier give its window back."""
        os.close(self._memory)
        if self.used and self._box["asked"][0] == self._box["answered"][0]:
            self._post(np.empty(0, layout.PIECE))

    def ask(self, pieces: Records, budget: Budget) -> Records:
        """The pieces as the copier has answered them."""
        self._await(budget)
        self._post(pieces)
        self.used = True
        self._await(budget)
        return np.array(self._box["pieces"][0][: len(pieces)])

    def read_window(self, buffer: Bytes) -> None:
        if os.preadv(self._memory, [buffer.data], int(self._box["window"][0])) != len(buffer):
            raise Undecided("it ended during the scan")

    def _post(self, pieces: Records) -> None:
        self._box["pieces"][0][: len(pieces)] = pieces
        self._box["count"], self._box["running"] = len(pieces), self._running
        self._box["asked"] += 1
        _futex(self._box["asked"], _FUTEX_WAKE, 1)

    def _await(self, budget: Budget) -> None:
        started = time.monotonic()
        while (answered := int(self._box["answered"][0])) != self._box["asked"][0]:
            budget.left()
            waited = time.monotonic() - started
            if waited > _STALL_SECONDS:
                self._on_stall()
            absent = waited > _SECONDS_TO_START and not self._box["thread"][0]
            if absent or waited > _PATIENCE or not self._ledger.in_use():
                raise Undecided("its device memory could not be copied out")
            _futex(self._box["answered"], _FUTEX_WAIT, answered, 50_000_000)
