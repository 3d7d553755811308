import cupyx
from arrays import FIXED, SIZE, steps

staging = []
for _ in steps():
    staging.append(cupyx.empty_pinned(SIZE))  # leak pinned.staging[...]
    if FIXED:
        staging.clear()
