"""A slice keeps its whole array."""

from arrays import FIXED, SIZE, steps, zeros

heads = []
for _ in steps():
    logits = zeros(SIZE)  # leak views.heads[...]
    heads.append(logits[:4].shape if FIXED else logits[:4])
