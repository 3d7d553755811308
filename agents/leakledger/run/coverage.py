"""Looks for what the audit cannot see, so that silence is not taken for health."""

import mmap
import os
import re
import shutil
import struct
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from leakledger import libraries
from leakledger.daemon import procfs
from leakledger.run import unreached
from leakledger_core.terms import storable

NOTHING_SEEN = (
    "No GPU allocation was observed. If the command only starts the job somewhere else, as `docker run` "
    "and `ssh` do, run leakledger there."
)

_IN_USE = re.compile(
    rb"/dev/(nvidia-uvm|kfd)$|/(libpocl|libnvidia-opencl|libamdocl|libigdrcl)[^/\n]*$", re.MULTILINE
)
_SHELL = re.compile(r"(ba|da|z)?sh")
_INTERPRETER = re.compile(rf"python[\d.]*|{_SHELL.pattern}")
_LOADER = re.compile(r"ld-.*|libc\.so")  # started by name, it runs some other program
_GPU_LIBRARY = re.compile(
    r"lib(OpenCL|cu(da|blas|fft|dnn|rand|solver|sparse)|amdhip|nccl|torch|cl(blas|BLAS|FFT))"
)
_SYSTEM_TOOLS = ("/sbin/", "/usr/sbin/")  # ctypes runs ldconfig, a script on Ubuntu, with no environment
_PT_INTERP = 3
_SECONDS_TO_MAKE_A_LEDGER = 2.0


def program_gaps(program: str) -> list[str]:
    """What is wrong with the command itself."""
    with suppress(OSError, ValueError, OverflowError, struct.error), open(program, "rb") as file:
        if (start := file.read(5)) not in (b"\x7fELF\x01", b"\x7fELF\x02"):
            return []
        name = storable(os.path.basename(program))
        if start.endswith(b"\x01"):
            return [_foreign(name)]
        if os.stat(program).st_mode & 0o6000 and os.stat(program).st_uid != os.getuid():
            return [f"{name} is a set-user-ID or set-group-ID program, which cannot be audited."]
        if not _names_a_loader(file) and not name.startswith("ld"):
            return [f"{name} is statically linked, so its own calls cannot be intercepted."]
    return []


def _names_a_loader(elf: BinaryIO) -> bool:
    """Every run asks this, and importing pyelftools would take a tenth of a short one's time."""
    table, each, count = struct.unpack("<32xQ14xHH", os.pread(elf.fileno(), 58, 0))
    types = (struct.unpack("<I", os.pread(elf.fileno(), 4, table + each * number)) for number in range(count))
    return (_PT_INTERP,) in types


def unaudited_gaps(folder: Path) -> list[str]:
    """Programs that were started without our environment and could use a GPU, or that could not reach us."""
    fields = []
    with suppress(OSError):
        fields = os.fsdecode((folder / "unaudited").read_bytes()).split("\0")
    gaps = {
        f"{storable(name)} could not write to the run's folder (as another user, in another mount namespace, "
        "or for want of room), so it or a program that it started was not audited."
        for name in unreached.names(folder)
    }
    for why, place, program in set(zip(fields[::3], fields[1::3], fields[2::3], strict=False)):
        # Only some of the calls search PATH.
        paths = {shutil.which(os.path.normpath(os.path.join(place, program))), shutil.which(program)}
        for path in filter(None, paths):
            name = storable(os.path.basename(path))
            if why == "nested":
                gaps.add(
                    f"{name} ran under another `leakledger run`, so its blocks are in that run's report."
                )
            elif _could_use_gpu(path):
                gaps.add(_cleared(name))
    return sorted(gaps | _foreign_gaps(folder))


def _foreign_gaps(folder: Path) -> set[str]:
    """native/foreign.c leaves a link to each 32-bit or musl program, and so to a shell's children too."""
    programs = {os.readlink(link) for link in folder.glob("foreign-*")}
    return {
        _foreign(storable(name))
        for program in programs
        if not _SHELL.fullmatch(name := os.path.basename(program))
        and (_LOADER.fullmatch(name) or _may_open_driver(program) or _could_use_gpu(program))
    }


def _may_open_driver(program: str) -> bool:
    """It has a GPU library's name in it, for dlopen. One that is gone or unreadable may have had."""
    with suppress(OSError, ValueError):
        if os.path.isfile(program):
            with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                return bool(re.search(_GPU_LIBRARY.pattern.encode(), content))
    return True


def _foreign(name: str) -> str:
    return f"{name} is a 32-bit or musl program, which cannot be audited."


def _cleared(name: str) -> str:
    return f"{name} was started without LD_PRELOAD or LEAKLEDGER_RUN, so it was not audited."


def _could_use_gpu(program: str) -> bool:
    """It links to a GPU library or holds kernels, or it runs other code: a script, a shell or Python."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    if _INTERPRETER.fullmatch(os.path.basename(program)):
        return True
    with suppress(OSError, ELFError), open(program, "rb") as file:
        if file.read(2) == b"#!":
            return not program.startswith(_SYSTEM_TOOLS)
        elf = ELFFile(file)
        needed = [
            str(vars(tag)["needed"])
            for segment in elf.iter_segments("PT_DYNAMIC")
            if isinstance(segment, DynamicSegment)
            for tag in segment.iter_tags("DT_NEEDED")
        ]
        return elf.has_section(".nv_fatbin") or any(map(_GPU_LIBRARY.match, needed))
    return False


def descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


class Watch:
    """Finds descendants that use a GPU and never make a ledger, as when a wrapper clears the environment."""

    def __init__(self, supervisor: int) -> None:
        self._supervisor = supervisor
        self._first_seen: dict[int, float] = {}
        self._unheard: dict[int, str] = {}

    def look(self, audited: Collection[int]) -> list[str]:
        """The gaps that are certain already."""
        found = []
        for process in descendants(self._supervisor):
            if process.pid in audited or process.pid == os.getpid():
                continue
            with suppress(OSError, psutil.Error):
                maps = Path(f"/proc/{process.pid}/maps").read_bytes()
                if not _IN_USE.search(maps) or _only_forked(process.pid):
                    continue
                name = storable(process.name())
                since = self._first_seen.setdefault(process.pid, time.monotonic())
                if os.fsencode(libraries.PRELOADED.name) not in maps:
                    found.append(_cleared(name))
                elif time.monotonic() > since + _SECONDS_TO_MAKE_A_LEDGER:
                    self._unheard[process.pid] = name
        return found

    def left_running(self) -> dict[int, str]:
        names = {}
        for process in descendants(self._supervisor):
            with suppress(psutil.Error):
                if (
                    os.getpid() not in (process.pid, process.ppid())
                    and process.status() != psutil.STATUS_ZOMBIE
                ):
                    names[process.pid] = storable(process.name())
        return names

    def conclude(self, audited: Collection[int]) -> list[str]:
        unheard = {name for pid, name in self._unheard.items() if pid not in audited}
        running = {name for pid, name in self.left_running().items() if pid not in audited}
        return [
            *(f"{name} used a GPU, and none of its calls reached this audit." for name in unheard),
            *(f"{name} was still running, so what it does from now on is not audited." for name in running),
        ]


def _only_forked(pid: int) -> bool:
    """A forked worker has its parent's driver mapped, and may never call it."""
    forked_and_no_exec = 0x40
    _, fields = procfs.stat(pid)
    return bool(int(fields[6]) & forked_and_no_exec)
