"""The twin is a bounded cache that evicts."""

from arrays import FIXED, SIZE, steps, zeros

CACHE = {}
for request in steps():
    CACHE[f"request {request}"] = zeros(SIZE)  # leak cache.CACHE[...]
    if FIXED and len(CACHE) > 70:
        del CACHE[next(iter(CACHE))]
