"""Times variants of one program in short turns, so that all meet the machine in the same state.

The program stays running. For each line `WORK COUNT` on its stdin it does that work COUNT times, and prints a
JSON object whose `seconds` is the time for one.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median, quantiles

import psutil
from harness import LEAKLEDGER

AUDIT = [LEAKLEDGER, "run", "--no-upload", "--"]
BARE = "bare"
WARM_UP = 2

Turn = dict[str, float]


@dataclass(frozen=True)
class Variant:
    """Two processes of one program can differ by a few percent for life, so there are several `copies`."""

    command: Sequence[object]
    copies: int = 3
    slowness: int = 1  # its turns are this many times shorter


class Player:
    def __init__(self, variant: Variant, stack: ExitStack) -> None:
        self.slowness = variant.slowness
        self.log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command, pipe = [*map(str, variant.command)], subprocess.PIPE
        self.job = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.log, bufsize=0)
        )

    def play(self, work: str, count: int) -> Turn:
        self.job.stdin.write(f"{work} {max(1, count // self.slowness)}\n".encode())
        # Some tools print a banner.
        for line in self.job.stdout:
            if line.startswith(b"{"):
                return json.loads(line)
        self.log.seek(0)
        sys.exit(f"{self.job.args} ended early:\n{self.log.read()[-1000:]}")

    def pin(self) -> None:
        """Cores differ in speed by the minute, so all variants get the same two. An auditor does not."""
        job = psutil.Process(self.job.pid)
        for process in [job, *job.children(recursive=True)]:
            if self.job.args[0] != str(LEAKLEDGER) or "LEAKLEDGER_RUN" in process.environ():
                for thread in process.threads():
                    os.sched_setaffinity(thread.id, sorted(os.sched_getaffinity(0))[-2:])


@contextmanager
def started(variants: dict[str, Variant]) -> Iterator[dict[str, list[Player]]]:
    with ExitStack() as stack:
        players = {name: [Player(each, stack) for _ in range(each.copies)] for name, each in variants.items()}
        try:
            yield players
        finally:
            for team in players.values():
                for player in team:
                    player.job.stdin.close()


def take_turns(
    players: dict[str, list[Player]], work: str, count: int, rounds: int, *, pinned: bool = True
) -> dict[str, list[Turn]]:
    """Each variant's turn in each round. Its copies play in rotation."""
    for team in players.values():
        for player in team * WARM_UP:
            player.play(work, count)
            if pinned:
                player.pin()
    turns: dict[str, list[Turn]] = {name: [] for name in players}
    for number in range(rounds):
        for name, team in players.items():
            turns[name].append(team[number % len(team)].play(work, count))
    return turns


def typical(turns: list[Turn], what: str = "seconds") -> float:
    return median(turn[what] for turn in turns)


def show(title: str, turns: dict[str, list[Turn]], unit: str) -> None:
    """Each turn is compared with the bare one of its round."""
    scale = {"ms": 1e3, "us": 1e6, "ns": 1e9}[unit]
    print(title)
    for name, each in turns.items():
        pairs = [(turn["seconds"], bare["seconds"]) for turn, bare in zip(each, turns[BARE], strict=True)]
        line = f"  {name}: {typical(each) * scale:.4g} {unit}"
        if name != BARE:
            low, middle, high = quantiles(ours / bare for ours, bare in pairs)
            added = median(ours - bare for ours, bare in pairs) * scale
            line += f", {added:+.3g} {unit}, {middle:.3f} times bare (quartiles {low:.3f}, {high:.3f})"
        print(line, flush=True)


def sanitized(command: Sequence[object], slowness: int) -> Variant:
    sanitizer = ["compute-sanitizer", "--leak-check=full", "--log-file=/dev/null"]
    return Variant([*sanitizer, *command], 1, slowness)
