"""A PyOpenCL job with a leak that no scan calls lost: it keeps every step's output in a list.

With --ranks it starts that many workers, of which only rank 0 keeps the list.
"""

import argparse
import os
import subprocess
import sys
import time

import pyopencl
import pyopencl.tools

import leakledger

KIB = 1024
STEP_SECONDS = 0.02
EPOCHS = 3


class Trainer:
    def __init__(self) -> None:
        context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
        self.queue = pyopencl.CommandQueue(context)
        self.pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(self.queue))
        self.weights = self.load_weights()
        self.outputs: list[object] = []

    def load_weights(self) -> list[object]:
        return [self.pool.allocate(1024 * KIB) for _ in range(6)]

    def load_batch(self) -> object:
        return self.pool.allocate(2048 * KIB)

    def forward(self, batch: object) -> object:
        activations = [self.pool.allocate(512 * KIB) for _ in self.weights]
        output = self.pool.allocate(48 * KIB)  # leak
        del activations
        return output

    def step(self, keep: bool) -> None:
        output = self.forward(self.load_batch())
        if keep:
            self.outputs.append(output)
        time.sleep(STEP_SECONDS)


def train(trainer: Trainer, seconds: float) -> None:
    for epoch in range(1, EPOCHS + 1):
        for _ in range(round(seconds / STEP_SECONDS / EPOCHS)):
            trainer.step(keep=os.environ.get("RANK", "0") == "0")
        leakledger.checkpoint(f"epoch {epoch}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--ranks", type=int, default=0)
    options = parser.parse_args()
    if options.ranks:
        worker = [sys.executable, __file__, f"--seconds={options.seconds}"]
        workers = [subprocess.Popen(worker, env=os.environ | {"RANK": str(n)}) for n in range(options.ranks)]
        sys.exit(max(abs(each.wait()) for each in workers))
    trainer = Trainer()
    train(trainer, options.seconds)
