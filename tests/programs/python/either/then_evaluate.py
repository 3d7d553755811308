"""The loop that leaks ends, and other work follows."""

from arrays import FIXED, SIZE, steps, zeros

x = zeros(SIZE)
seen = []
for _ in steps():
    hidden = (x * 2 + 1) * 3
    seen.append(hidden + 1)  # leak then_evaluate.seen[...]
    if FIXED:
        seen.pop()
for _ in steps(100):
    score = (x + 2) * 5 + 1
