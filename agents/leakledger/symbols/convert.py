"""A script: converts the DWARF of the file on standard input to a symcache on standard output.

It has a process of its own because a large file takes gigabytes to convert, and a damaged one can abort
the converter. It imports nothing of LeakLedger's, to start quickly.
"""

import resource
import sys

from symbolic.debuginfo import Archive

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    archive = Archive.open("/proc/self/fd/0")
    next(archive.iter_objects()).make_symcache().dump_into(sys.stdout.buffer)  # type: ignore[no-untyped-call]
