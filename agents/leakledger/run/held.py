"""The auditor's side of holding a process's threads. The supervisor does it, being their ancestor."""

import marshal
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

HOLD_REQUEST = struct.Struct("id")  # a process id, and for how many seconds at most
RELEASE = b"r"


class Refused(Exception):
    """The message completes "could not be scanned: …"."""


class Thread(NamedTuple):
    id: int
    pc: int
    sp: int
    control_block: int
    in_system_call: bool
    registers: bytes


class Held(NamedTuple):
    threads: list[Thread]
    memory: int  # the process's open `mem` file


@contextmanager
def hold(supervisor: socket.socket, pid: int, seconds: float) -> Iterator[Held]:
    """The hold ends with its channel, so also when the auditor dies."""
    channel, theirs = socket.socketpair()
    with channel:
        with theirs:
            socket.send_fds(supervisor, [HOLD_REQUEST.pack(pid, seconds)], [theirs.fileno()])
        channel.settimeout(seconds + 5)
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        try:
            with channel.makefile("rb") as stream:
                answer = marshal.load(stream) if stream.peek(1) else "the supervisor has gone"
            if isinstance(answer, str):
                raise Refused(answer)
            yield Held([Thread(*fields) for fields in answer], descriptors[0])
            if not _confirmed(channel):
                raise Refused("its threads were let go before the scan had finished (raise --scan-budget)")
        finally:
            for descriptor in descriptors:
                os.close(descriptor)


def _confirmed(channel: socket.socket) -> bool:
    try:
        channel.send(RELEASE)
        return channel.recv(1) == RELEASE
    except OSError:
        return False
