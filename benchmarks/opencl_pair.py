"""What an audit costs an OpenCL create and release, beside valgrind and heaptrack where those are installed.

Usage: python benchmarks/opencl_pair.py
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import PROGRAMS
from turns import AUDIT, BARE, Variant, show, started, take_turns

ROUNDS, PAIRS = 30, 50_000
# Threads, and the frames of each.
SHAPES = ((1, 10), (1, 30), (8, 10))


def variants(program: Path) -> dict[str, Variant]:
    peers = {
        "heaptrack": Variant(["heaptrack", "--output", program.with_name("heap"), program], 1, 5),
        "valgrind": Variant(["valgrind", "--leak-check=full", program], 1, 25),
    }
    return {BARE: Variant([program]), "audited": Variant([*AUDIT, program])} | {
        name: peer for name, peer in peers.items() if shutil.which(name)
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "opencl_pair")
        headers = os.environ.get("OPENCL_HEADERS", "/usr/include")
        build = ["cc", "-O2", "-g", "-pthread", "-I", headers, PROGRAMS / "opencl_pair.c", "-o", program]
        subprocess.run([*build, "-l:libOpenCL.so.1"], check=True)
        with started(variants(program)) as players:
            for threads, depth in SHAPES:
                turns = take_turns(players, f"{threads},{depth}", PAIRS, ROUNDS, pinned=False)
                show(f"Threads: {threads}, frames: {depth}", turns, "ns")


if __name__ == "__main__":
    main()
