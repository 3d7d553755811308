"""What an audit costs a kernel launch, and a cudaMallocAsync with its free, beside compute-sanitizer.

Needs an NVIDIA GPU and nvcc. Usage: python benchmarks/cuda_calls.py
"""

import subprocess
import tempfile
from pathlib import Path

from harness import PROGRAMS
from turns import AUDIT, BARE, Variant, sanitized, show, started, take_turns

ROUNDS, CALLS = 300, 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "cuda_calls")
        build = ["nvcc", "-O2", "-arch=native", PROGRAMS / "cuda_calls.cu", "-o", program]
        subprocess.run(build, check=True)
        variants = {
            BARE: Variant([program]),
            "bare again": Variant([program]),
            "audited": Variant([*AUDIT, program]),
            "compute-sanitizer": sanitized([program], 20),
        }
        with started(variants) as players:
            show("Kernel launch", take_turns(players, "launch", CALLS, ROUNDS), "us")
            show("cudaMallocAsync and free", take_turns(players, "pair", CALLS, ROUNDS), "us")


if __name__ == "__main__":
    main()
