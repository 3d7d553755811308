"""Chooses the frames of a stack that a reader can act on, and writes them."""

import os
from contextlib import suppress
from itertools import groupby, takewhile

from leakledger.terminal.page import Page
from leakledger.terminal.words import counted, shortened
from leakledger_core.events import Blamed
from leakledger_core.terms import APPLICATION, Frame, Stack

_FUNCTION_LENGTH = 100
_START_UP = ("_start", "__libc_start_main", "__libc_start_call_main", "start_thread", "clone", "clone3")
_INSTALLED = ("/usr/include/", "/include/c++/", "/site-packages/", "/dist-packages/", "/rustc/")


def essential(blamed: Blamed) -> Stack:
    """The stack less start-up code and, where the caller is responsible, less the library's insides.

    One `cublasCreate` allocates at several places within cuBLAS, and all of them come out the same.
    """
    stack = blamed.stack
    return without_start_up(stack[max(_within_library(blamed) - 1, 0) :])


def without_start_up(stack: Stack) -> Stack:
    for index, frame in enumerate(stack):
        if frame.function == "main" and not (frame.file or "").endswith(".py"):
            return stack[: index + 1]
        if index and frame.function in _START_UP:
            return stack[:index]
    return stack


def culprit(blamed: Blamed) -> Frame | None:
    """The frame to go and look at: the innermost that belongs to whoever is responsible."""
    frames = without_start_up(blamed.stack[_within_library(blamed) :]) or blamed.stack
    if blamed.responsible == "application":
        frames = tuple(f for f in frames if not any(part in (f.file or "") for part in _INSTALLED)) or frames
    if not frames or blamed.library == APPLICATION:
        return next(iter(frames), None)
    return next((f for f in frames if f.line), None) or next((f for f in frames if f.function), frames[0])


def lacks_line(blamed: Blamed) -> bool:
    frame = culprit(blamed)
    return blamed.responsible == "application" and frame is not None and not frame.line


def place(blamed: Blamed) -> str:
    frame = culprit(blamed)
    if frame is None:
        return "no stack was recorded"
    if frame.file:
        return _location(frame) + (f" in {_function(frame)}" if frame.function else "")
    return f"{_function(frame)} in {_location(frame)}" if frame.function else _location(frame)


def write(page: Page, stack: Stack, *, indent: int, limit: int, keep: Frame | None = None) -> None:
    """At most `limit` lines, with `keep` among them however deep it is."""
    rows = _rows(stack, keep)
    chosen = set(range(min(limit, len(rows))))
    kept = next((index for index, row in enumerate(rows) if keep in row), 0)
    if kept >= limit:
        chosen = {*range(limit - 2), kept, kept + 1}
    for shown, group in groupby(enumerate(rows), key=lambda item: item[0] in chosen):
        if not shown:
            skipped = sum(len(row) for _, row in group)
            page.line((f"... {counted(skipped, 'more frame')}", "dim"), indent=indent)
            continue
        for index, row in group:
            style = "" if row[0].line else "dim"
            page.line(("by " if index else "at ", "dim"), (_describe(row), style), indent=indent)


def _within_library(blamed: Blamed) -> int:
    """How many of the innermost frames lie under a library call whose caller is responsible."""
    if blamed.responsible != "application" or blamed.library == APPLICATION:
        return 0
    family = blamed.library
    inside = takewhile(lambda f: (name := _module(f)).startswith(family) or _kin(name, family), blamed.stack)
    return len(list(inside))


def _kin(module: str, library: str) -> bool:
    """Whether `library` is a helper of `module`, as libcublasLt is of libcublas."""
    stem = module.partition(".so")[0]
    return stem != module and library.startswith(stem) and len(stem) > len("libc")


def _rows(stack: Stack, keep: Frame | None) -> list[Stack]:
    """A run of unnamed frames in one shared library is one row."""
    rows: list[Stack] = []
    for module, run in groupby(stack, lambda f: "" if f.function or f.file or f == keep else _module(f)):
        frames = tuple(run)
        rows += [frames] if ".so" in module else [(frame,) for frame in frames]
    return rows


def _describe(row: Stack) -> str:
    frame = row[0]
    if len(row) > 1:
        return f"{len(row)} unnamed frames in {_module(frame)}"
    if not frame.function:
        return _location(frame)
    if not frame.file and not frame.module:
        return _function(frame)
    return f"{_function(frame)} ({_location(frame)}{', inlined' if frame.inlined else ''})"


def _function(frame: Frame) -> str:
    return shortened(frame.function or "", _FUNCTION_LENGTH)


def _module(frame: Frame) -> str:
    return os.path.basename(frame.module or "")


def _location(frame: Frame) -> str:
    if frame.file:
        return _nearby(frame.file) + (f":{frame.line}" if frame.line else "")
    module = _module(frame) or "unknown code"
    return module if frame.offset is None else f"{module}+{frame.offset:#x}"


def _nearby(path: str) -> str:
    """Relative where it is below the working folder, which the workload may have deleted."""
    with suppress(OSError):
        return path.removeprefix(os.getcwd() + "/")
    return path
