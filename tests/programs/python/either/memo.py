"""The twin's cache fills up, and is then only read."""

from functools import cache

from arrays import FIXED, SIZE, steps, zeros


@cache
def table(key):
    return zeros(SIZE)  # leak memo.table


for step in steps(200):
    result = table(step % 80 if FIXED else step) * 2 + 1
