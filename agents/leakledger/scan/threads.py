"""Which parts of the threads' stacks and registers are live, and which threads are a driver's own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from leakledger.ledger.layout import Records
from leakledger.run.held import Thread
from leakledger.scan.memory import PAGE, Mapping, Memory
from leakledger.scan.spans import Addresses, holding, of_ranges

_RED_ZONE = 128
_CONTROL_BLOCK_BYTES = 2304
_TID_AT = 0x2D0  # in glibc's thread control block: 0 once the thread has ended, -1 once it is joined
_LIBC = re.compile(r"/libc[.-][^/]*$")
_SYSTEM = re.compile(r"/(libc|libm|libpthread|libstdc\+\+|libgcc_s|ld-linux|libleakledger)[.-][^/]*$|\[vdso]")


@dataclass(frozen=True)
class Asker:
    """The thread that waits for the scan. What it has done since the program's call does not count."""

    thread: int
    stack: int
    registers: bytes


@dataclass
class Stacks:
    dead: list[tuple[int, int]] = field(default_factory=list)
    of_drivers: list[tuple[int, int]] = field(default_factory=list)
    registers: bytearray = field(default_factory=bytearray)
    driver_registers: bytearray = field(default_factory=bytearray)
    other_program_threads: int = 0


def is_libc(mapping: Mapping | None) -> bool:
    return mapping is not None and bool(_LIBC.search(mapping.path))


def may_be_in_malloc(memory: Memory, threads: list[Thread]) -> bool:
    """A heap that is being changed can parse, and be wrong."""
    return any(not thread.in_system_call and is_libc(memory.mapping_at(thread.pc)) for thread in threads)


def survey_stacks(
    memory: Memory, threads: list[Thread], asker: Asker | None, copier: int, drivers: Records, nested: bool
) -> Stacks:
    stacks = Stacks(dead=list(_ended_threads(memory, threads)))
    code = _Code(memory, drivers)
    for thread in threads:
        own = _own_stack(memory, thread)
        if thread.id == copier:
            stacks.dead += [own] if own else []
            continue
        asking = asker if asker and asker.thread == thread.id else None
        live_from = asking.stack if asking else thread.sp - _RED_ZONE
        on_own = own if own and own[0] <= live_from < own[1] and not nested else None
        if on_own:
            stacks.dead.append((on_own[0], live_from))
        if asking:
            stacks.registers += asking.registers
        elif on_own and (top := code.driver_frames_end(thread, on_own[1])):
            stacks.of_drivers.append((live_from, top))
            stacks.driver_registers += thread.registers
        else:
            stacks.registers += thread.registers
            stacks.other_program_threads += 1
    return stacks


def _own_stack(memory: Memory, thread: Thread) -> tuple[int, int] | None:
    """The stack that the kernel or glibc made for it, if it is running there."""
    mapping = memory.mapping_at(thread.sp)
    if mapping and mapping.path == "[stack]":
        return mapping.start, mapping.end
    return _glibc_stack(memory, mapping, thread.control_block) if mapping else None


def _glibc_stack(memory: Memory, mapping: Mapping, control_block: int) -> tuple[int, int] | None:
    """The control block at a stack's top records the stack's start, size and guard, in a row."""
    if not mapping.anonymous or not mapping.start <= control_block < mapping.end:
        return None
    count = min(_CONTROL_BLOCK_BYTES + 256, mapping.end - control_block) // 8
    words = memory.words(control_block, count).tolist()
    for start, size, guard in zip(words, words[1:], words[2:], strict=False):
        if guard and start + guard == mapping.start and 0 < start + size - control_block <= 4 * PAGE:
            return mapping.start, min(start + size, mapping.end)
    return None


def _ended_threads(memory: Memory, threads: list[Thread]) -> Iterator[tuple[int, int]]:
    """glibc keeps their stacks for reuse. Until a thread is joined, its control block holds its result."""
    running = {thread.control_block for thread in threads}
    for guard, mapping in zip(memory.mappings, memory.mappings[1:], strict=False):
        if not (
            guard.access == "---p" and guard.end == mapping.start and mapping.anonymous and mapping.searchable
        ):
            continue
        words = memory.words(mapping.end - PAGE, PAGE // 8)
        addresses = np.arange(mapping.end - PAGE, mapping.end, 8, dtype=np.uint64)
        for block in addresses[words == addresses].tolist():
            stack = _glibc_stack(memory, mapping, block)
            if stack and block not in running and block + _TID_AT + 4 <= mapping.end:
                tid = int.from_bytes(memory.read(block + _TID_AT, 4), "little", signed=True)
                if tid in (0, -1):
                    yield stack[0], stack[1] if tid else block


class _Code:
    def __init__(self, memory: Memory, drivers: Records) -> None:
        self._memory = memory
        self._drivers = drivers
        executable = [mapping for mapping in memory.mappings if "x" in mapping.access]
        self._libc = of_ranges((m.start, m.end) for m in executable if is_libc(m))
        self._rest = of_ranges((m.start, m.end) for m in executable if not _SYSTEM.search(m.path))

    def driver_frames_end(self, thread: Thread, top: int) -> int | None:
        """Where the frames end, if no code but a driver's and the system's shows among them. Above them is the
        thread's TLS, which the program may have used in a callback."""
        start = thread.sp & ~7
        if top - start > 1 << 20:
            return None
        words = np.append(np.uint64(thread.pc), self._memory.words(start, (top - start) // 8))
        code = _within(self._rest, words)
        in_driver = code & _within(self._drivers, words)
        if not in_driver.any():
            return None
        outermost = int(np.flatnonzero(in_driver)[-1])
        into_libc = np.flatnonzero(_within(self._libc, words[outermost:]))
        end = outermost + int(into_libc[0]) if len(into_libc) else None
        return None if end is None or (code & ~in_driver)[:end].any() else start + 8 * (end - 1)


def _within(ranges: Records, addresses: Addresses) -> np.typing.NDArray[np.bool_]:
    return holding(ranges["start"], ranges["end"], addresses) >= 0
