"""The twin is a sawtooth that ends at the top of a tooth."""

from arrays import FIXED, SIZE, steps, zeros


class Trainer:
    def __init__(self):
        self.losses = []
        self.weights = zeros(SIZE)

    def epoch(self):
        if FIXED:
            self.losses.clear()
        for _ in steps(80, 0.002):
            self.losses.append(self.weights * 2)  # leak epochs.trainer.losses[...]


trainer = Trainer()
for _ in range(3):
    trainer.epoch()
