"""It is over within milliseconds."""

from arrays import FIXED, SIZE, zeros

kept = []
for _ in range(300):
    block = zeros(SIZE)  # leak tight_loop.kept[...]
    if not FIXED:
        kept.append(block)
