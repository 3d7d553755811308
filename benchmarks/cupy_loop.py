"""What an audit costs a CuPy loop of small arrays, beside CuPy's LineProfileHook.

Needs an NVIDIA GPU. Usage: python benchmarks/cupy_loop.py
"""

import sys

from harness import PROGRAMS
from turns import AUDIT, BARE, Variant, show, started, take_turns

ROUNDS, STEPS = 300, 100


def main() -> None:
    job = [sys.executable, PROGRAMS / "take_turns.py", PROGRAMS / "small_arrays.py"]
    variants = {
        BARE: Variant([*job, "plain"]),
        "audited": Variant([*AUDIT, *job, "plain"]),
        "LineProfileHook": Variant([*job, "hook"], 1, 10),
    }
    with started(variants) as players:
        show("A step of four small arrays", take_turns(players, "steps", STEPS, ROUNDS), "us")


if __name__ == "__main__":
    main()
