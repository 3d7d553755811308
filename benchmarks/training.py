"""What an audit costs a launch-bound PyTorch training loop, beside PyTorch's history and compute-sanitizer.

Needs an NVIDIA GPU.
Usage: python benchmarks/training.py [SCRIPT], where SCRIPT is shaped like programs/training.py.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import PROGRAMS
from turns import AUDIT, BARE, Variant, sanitized, show, started, take_turns, typical

ROUNDS, STEPS = 42, 5


def variants(script: object, timer: Path) -> dict[str, Variant]:
    def job(mode: str = "plain") -> list[object]:
        return [sys.executable, PROGRAMS / "take_turns.py", script, mode, 1]

    timed = ["sh", "-c", 'LD_PRELOAD="$0${LD_PRELOAD:+:$LD_PRELOAD}" exec "$@"', timer]
    return {
        BARE: Variant(job()),
        "audited": Variant([*AUDIT, *job()]),
        "PyTorch history, Python stacks": Variant(job("history"), 1),
        "PyTorch history, defaults": Variant(job("history-all"), 1),
        "compute-sanitizer": sanitized(job(), STEPS),
        "bare, timed": Variant([*timed, *job()], 1),
        "audited, timed": Variant([*AUDIT, *timed, *job()], 2),
    }


def main() -> None:
    script = sys.argv[1] if len(sys.argv) > 1 else PROGRAMS / "training.py"
    with tempfile.TemporaryDirectory() as folder:
        timer = Path(folder, "timer.so")
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", PROGRAMS / "hook_timer.c", "-o", timer, "-ldl"], check=True
        )
        with started(variants(script, timer)) as players:
            turns = take_turns(players, "steps", STEPS, ROUNDS)
    show("A training step", turns, "ms")
    ours, floor = typical(turns["audited, timed"], "hooks"), typical(turns["bare, timed"], "hooks")
    step, calls = typical(turns["audited"]), typical(turns["audited, timed"], "calls")
    print(
        f"hooks: {ours * 1e6:.0f} us a step in {calls:.0f} calls, {ours / step:.2%} of the audited step; "
        f"{(ours - floor) / step:.2%} without the {floor * 1e6:.0f} us that the timer and PyTorch take bare"
    )


if __name__ == "__main__":
    main()
