"""Times an OpenCL create and release, bare and audited with its stack, in interleaved runs.

Usage: python benchmarks/opencl_pair.py
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 11
PAIRS = 500_000
DEPTHS = (10, 30)
AUDIT = [sys.executable.rpartition("/")[0] + "/leakledger", "run", "--no-upload", "--"]


def nanoseconds(*command: object) -> float:
    return float(subprocess.run([*map(str, command)], capture_output=True, check=True).stdout)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "opencl_pair")
        source = Path(__file__).parent / "programs" / "opencl_pair.c"
        subprocess.run(["cc", "-O2", "-g", source, "-o", program, "-lOpenCL"], check=True)
        for depth in DEPTHS:
            rounds = [
                (nanoseconds(program, depth, PAIRS), nanoseconds(*AUDIT, program, depth, PAIRS))
                for _ in range(ROUNDS)
            ]
            bare, audited = map(statistics.median, zip(*rounds, strict=True))
            ratios = sorted(with_us / without for without, with_us in rounds)
            print(
                f"{depth} frames: bare {bare:.0f} ns, audited {audited:.0f} ns, "
                f"{statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            )


if __name__ == "__main__":
    main()
