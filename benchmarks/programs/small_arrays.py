"""Each step makes four arrays of 256 floats, and drops four. Usage: small_arrays.py plain|hook"""

import sys
from contextlib import nullcontext

import cupy
from cupy.cuda.memory_hooks import LineProfileHook

hook = LineProfileHook() if sys.argv[1] == "hook" else nullcontext()
start = cupy.ones(256, dtype=cupy.float32)


def steps(count):
    with hook:
        values = start
        for _ in range(count):
            values = cupy.sqrt(values * start + start) - start
    cupy.cuda.Device().synchronize()
