"""Pointers that the kernel holds for a process: in its epoll sets, and on their way through its pipes."""

import ctypes
import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

_libc = ctypes.CDLL(None)
_EPOLL_DATA = re.compile(r"\bdata: *([0-9a-f]+)")
_OPEN_FLAGS = re.compile(r"^flags:\s*([0-7]+)", re.MULTILINE)


def held_by_kernel(process: Path) -> Iterator[bytes]:
    for link in (process / "fd").iterdir():
        with suppress(OSError):
            target = os.readlink(link)
            if target == "anon_inode:[eventpoll]":
                values = _EPOLL_DATA.findall((process / "fdinfo" / link.name).read_text())
                yield b"".join(int(value, 16).to_bytes(8, "little") for value in values)
            elif target.startswith("pipe:"):
                flags = _OPEN_FLAGS.search((process / "fdinfo" / link.name).read_text())
                if flags and int(flags[1], 8) & os.O_ACCMODE != os.O_WRONLY:
                    yield _peek(link)


def _peek(pipe: Path) -> bytes:
    """tee(2) copies what a pipe holds and leaves it there."""
    with ExitStack() as stack:
        source = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, source)
        copy, sink = os.pipe()
        stack.callback(os.close, copy)
        stack.callback(os.close, sink)
        size = fcntl.fcntl(sink, fcntl.F_SETPIPE_SZ, fcntl.fcntl(source, fcntl.F_GETPIPE_SZ))
        copied = _libc.tee(source, sink, ctypes.c_size_t(size), os.SPLICE_F_NONBLOCK)
        return os.read(copy, copied) if copied > 0 else b""
