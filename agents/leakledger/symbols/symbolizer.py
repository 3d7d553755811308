"""The modules of one run."""

import os
import resource
from collections import deque
from contextlib import suppress

from leakledger.symbols.debug_files import find_debug_file
from leakledger.symbols.elf import Elf, open_elf, version
from leakledger.symbols.module import Module


class Symbolizer:
    def __init__(self, debug_root: str = "/usr/lib/debug") -> None:
        self._debug_root = debug_root
        self._modules: dict[tuple[str, bytes | tuple[int, ...]], Module] = {}
        self._holding: deque[Module] = deque()
        # A module holds up to two descriptors, and half of them all are left for the rest of the audit.
        self._most_holding = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4

    def add(self, path: str, build_id: bytes) -> Module:
        """Open the file now and read it when first asked, by which time it may be deleted or rebuilt.

        A file that is missing, damaged or of another build gives unnamed frames. With an empty
        `build_id`, whatever is at `path` now is taken on trust.
        """
        try:
            key = (path, build_id or version(os.stat(path)))
        except (OSError, ValueError):
            return Module(path)
        if key not in self._modules:
            elf = open_elf(path)
            if not elf or (build_id and elf.build_id != build_id):
                return Module(path)
            self._modules[key] = self._hold(path, elf)
        return self._modules[key]

    def _hold(self, path: str, elf: Elf) -> Module:
        files = [elf]
        with suppress(OSError):
            if not elf.has_dwarf() and (debug := find_debug_file(elf, path, self._debug_root)):
                files.append(debug)
        module = Module(path, files)
        self._holding.append(module)
        if len(self._holding) > self._most_holding:
            self._holding.popleft().load()
        return module
