"""What an audit costs a launch-bound PyTorch training loop, beside PyTorch's history and compute-sanitizer.

All variants stay loaded and take short turns. Needs an NVIDIA GPU.
Usage: python benchmarks/training.py [SCRIPT], where SCRIPT is shaped like programs/training.py.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

PROGRAMS = Path(__file__).parent / "programs"
AUDIT = [Path(sys.executable).with_name("leakledger"), "run", "--no-upload", "--"]
ROUNDS, STEPS, WARM_UP = 30, 15, 2
SLOW, SLOW_EVERY = "compute-sanitizer", 6


def variants(script: object, timer: Path) -> dict[str, list[object]]:
    def job(mode: str = "plain") -> list[object]:
        return [sys.executable, PROGRAMS / "take_turns.py", script, mode, 1]

    timed = ["sh", "-c", 'LD_PRELOAD="$0${LD_PRELOAD:+:$LD_PRELOAD}" exec "$@"', timer]
    return {
        "bare": job(),
        "audited": [*AUDIT, *job()],
        "PyTorch history, Python stacks": job("history"),
        "PyTorch history, defaults": job("history-all"),
        SLOW: [SLOW, "--leak-check=full", "--log-file", timer.with_name("sanitizer.log"), *job()],
        "bare, timed": [*timed, *job()],
        "audited, timed": [*AUDIT, *timed, *job()],
    }


def take_turns(commands: dict[str, list[object]], folder: str) -> dict[str, dict[int, dict[str, float]]]:
    turns: dict[str, dict[int, dict[str, float]]] = {name: {} for name in commands}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with ExitStack() as stack:
        logs = {name: stack.enter_context(Path(folder, name).open("w+")) for name in commands}
        jobs = {
            name: stack.enter_context(subprocess.Popen([*map(str, command)], stderr=logs[name], **pipes))
            for name, command in commands.items()
        }
        for number in range(-WARM_UP, ROUNDS):
            for name, job in list(jobs.items()):
                if name == SLOW and number >= 0 and number % SLOW_EVERY:
                    continue
                try:
                    job.stdin.write(b"%d\n" % (2 if name == SLOW else STEPS))
                    turns[name][number] = json.loads(job.stdout.readline())
                except (BrokenPipeError, ValueError):
                    print(f"{name} ended early: {Path(folder, name).read_text()[-600:]}")
                    del jobs[name]
        for job in jobs.values():
            job.stdin.close()
    measured = {name: {n: turn for n, turn in each.items() if n >= 0} for name, each in turns.items()}
    return {name: each for name, each in measured.items() if len(each) > 1}


def main() -> None:
    script = sys.argv[1] if len(sys.argv) > 1 else PROGRAMS / "training.py"
    with tempfile.TemporaryDirectory() as folder:
        timer = Path(folder, "timer.so")
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", PROGRAMS / "hook_timer.c", "-o", timer, "-ldl"], check=True
        )
        turns = take_turns(variants(script, timer), folder)

    def typical(name: str, what: str) -> float:
        return median(turn[what] for turn in turns[name].values())

    for name, each in turns.items():
        low, middle, high = quantiles(turn["step"] / turns["bare"][n]["step"] for n, turn in each.items())
        print(
            f"{name}: {typical(name, 'step') * 1e3:.2f} ms, "
            f"{middle:.3f} times bare (quartiles {low:.3f}, {high:.3f})"
        )
    ours, floor = typical("audited, timed", "hooks"), typical("bare, timed", "hooks")
    step, calls = typical("audited", "step"), typical("audited, timed", "calls")
    print(
        f"hooks: {ours * 1e6:.0f} us a step in {calls:.0f} calls, {ours / step:.2%} of the audited step; "
        f"{(ours - floor) / step:.2%} without the {floor * 1e6:.0f} us that the timer and PyTorch take bare"
    )


if __name__ == "__main__":
    main()
