"""What `leakledger run` adds to a short command: before it starts, and in all.

Usage: python benchmarks/startup.py [ROUNDS]
"""

import statistics
import subprocess
import sys
import time

from harness import LEAKLEDGER, build, in_turns, scratch, show, spread

AUDIT = (str(LEAKLEDGER), "run", "--")
PYTHON = (sys.executable, "-c", "pass")
CLOCK = ("date", "+%s.%N")


def seconds(command: tuple[str, ...]) -> float:
    """Until it has ended or, if it is the clock, until that was read."""
    started = time.time()
    done = subprocess.run(command, capture_output=True, check=True)
    return (float(done.stdout) if command[-2:] == CLOCK else time.time()) - started


def main() -> None:
    with scratch() as folder:
        commands = {
            "true": ("true",),
            "the delay before a command starts": CLOCK,
            "sleep 1": ("sleep", "1"),
            "a program that loses 16 OpenCL buffers and ends": (str(build(folder, "short_job", "-lOpenCL")),),
        }
        cases = [PYTHON, *(each for command in commands.values() for each in (command, AUDIT + command))]
        in_turns(1, cases, seconds)
        results = in_turns(int(sys.argv[1]) if sys.argv[1:] else 11, cases, seconds)
    python, rows = statistics.median(results[PYTHON]), []
    for name, command in commands.items():
        added = [
            audited - bare for bare, audited in zip(results[command], results[AUDIT + command], strict=True)
        ]
        rows.append([name, spread(added, 3), f"{statistics.median(added) / python:.0f}"])
    show(["Command", "Added, s", "Times `python -c pass`"], rows)
    print(f"`python -c pass`: {spread(results[PYTHON], 3)} s")


if __name__ == "__main__":
    main()
