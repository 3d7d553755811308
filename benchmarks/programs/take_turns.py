"""Runs a script, and then its `steps(count)` for each count on stdin. Prints what a step took, as JSON."""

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


for count in map(int, sys.stdin):
    before = clocks()
    steps(count)
    seconds, ticks, in_hooks, calls = (late - early for early, late in zip(before, clocks(), strict=True))
    hooks = seconds * in_hooks / ticks if timed else 0
    print(json.dumps({"step": seconds / count, "hooks": hooks / count, "calls": calls / count}), flush=True)
