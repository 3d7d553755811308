"""Passes on to the workload the signals that were meant for it, each once."""

import ctypes
import os
import signal
import time
from collections import deque
from contextlib import suppress
from typing import NoReturn

_NOT_OURS = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGXCPU}
_JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP, signal.SIGSYS}
FORWARDED = signal.valid_signals() - _NOT_OURS - _JOB_CONTROL - _FAULTS

_WITNESS_SECONDS = 0.1
_SIGINFO_BYTES = 128


def open_signal_file() -> int:
    """A descriptor that delivers FORWARDED and SIGCHLD, which the caller has blocked."""
    mask = sum(1 << (number - 1) for number in {*FORWARDED, signal.SIGCHLD})
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.signalfd(-1, (ctypes.c_uint64 * 16)(mask), os.O_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "signalfd")
    return descriptor


def read_signal(descriptor: int) -> int:
    return int.from_bytes(os.read(descriptor, _SIGINFO_BYTES)[:4], "little")


def bear_witness(pipe: int) -> None:
    """In the auditor: survive every signal, and write each one's number to the pipe."""
    os.set_blocking(pipe, False)
    signal.set_wakeup_fd(pipe, warn_on_full_buffer=False)
    for number in FORWARDED:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


class Forwarder:
    """A terminal or a scheduler signals the whole group, and then the workload has its copy already. The
    auditor is in that group too, so a signal that it also got is not passed on."""

    def __init__(self, workload: int) -> None:
        self._workload = workload
        self._waiting: deque[tuple[int, float]] = deque()
        self._witnessed: dict[int, float] = {}

    def received(self, number: int) -> None:
        self._waiting.append((number, time.monotonic()))

    def witnessed(self, numbers: bytes) -> None:
        self._witnessed |= dict.fromkeys(numbers, time.monotonic())

    def forward(self) -> float | None:
        """Sends those that have waited long enough, and returns when the next is due."""
        while self._waiting:
            number, received = self._waiting[0]
            if time.monotonic() < received + _WITNESS_SECONDS:
                return received + _WITNESS_SECONDS
            self._waiting.popleft()
            to_group = self._witnessed.get(number, -1) >= received - _WITNESS_SECONDS
            with suppress(ProcessLookupError, PermissionError):
                if not to_group or os.getpgid(self._workload) != os.getpgrp():
                    os.kill(self._workload, number)
        return None


def die_by(number: int) -> NoReturn:
    """End as the workload did, without a core dump of our own."""
    set_dumpable = 4
    ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0)
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)
    os._exit(128 + number)
