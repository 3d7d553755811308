"""Runs a script, and then plays turns with its `steps(count)`. See ../turns.py."""

import ctypes
import json
import runpy
import sys
import time
from contextlib import redirect_stdout

del sys.argv[0]
with redirect_stdout(sys.stderr):
    steps = runpy.run_path(sys.argv[0])["steps"]
process = ctypes.CDLL(None)
timed = hasattr(process, "ticks_now")


def clocks():
    if not timed:
        return time.perf_counter(), 0, 0, 0
    process.ticks_now.restype = ctypes.c_uint64
    counters = (ctypes.c_uint64.in_dll(process, name).value for name in ("hook_ticks", "hook_calls"))
    return time.perf_counter(), process.ticks_now(), *counters


for line in sys.stdin:
    count = int(line.split()[1])
    before = clocks()
    steps(count)
    seconds, ticks, in_hooks, calls = (late - early for early, late in zip(before, clocks(), strict=True))
    hooks = seconds * in_hooks / ticks if timed else 0
    turn = {"seconds": seconds / count, "hooks": hooks / count, "calls": calls / count}
    print(json.dumps(turn), flush=True)
