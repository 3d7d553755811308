import gc

from arrays import FIXED, SIZE, steps, zeros


class Node:
    def __init__(self):
        self.activations = zeros(SIZE)  # leak reference cycle
        self.owner = None if FIXED else self


gc.disable()
for _ in steps():
    Node()
