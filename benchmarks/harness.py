"""What the benchmarks of `leakledger run` share: building a program, taking turns, and printing a table."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table

import leakledger
import leakledger_core

PROGRAMS = Path(__file__).parent / "programs"
LEAKLEDGER = Path(sys.executable).with_name("leakledger")

Key = TypeVar("Key")
Result = TypeVar("Result")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for programs, which also holds the spool of the runs that are made meanwhile."""
    # An installation has its bytecode, which a checkout may lack.
    for package in leakledger, leakledger_core:
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LEAKLEDGER_HOME"] = str(Path(folder, "home"))
        os.environ.pop("LEAKLEDGER_SERVER", None)
        yield Path(folder)


def build(folder: Path, name: str, *flags: str) -> Path:
    subprocess.run(["cc", "-O2", "-g", PROGRAMS / f"{name}.c", "-o", folder / name, *flags], check=True)
    return folder / name


def figures(*command: object) -> dict[str, float]:
    """Runs a program that prints a name and a number on each line."""
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} exited with {done.returncode}: {done.stderr[-2000:]}")
    return {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}


def _cpu_of_children() -> float:
    return os.times().children_user + os.times().children_system


def audited(*command: object) -> tuple[dict[str, float], dict[str, Any]]:
    """The program's figures and its report. An audit with a gap has skipped work, and ends it all."""
    with tempfile.NamedTemporaryFile() as file:
        before = _cpu_of_children()
        printed = figures(LEAKLEDGER, "run", "--json", file.name, "--", *command)
        printed["audit_cpu"] = _cpu_of_children() - before - printed["cpu"]
        report = json.loads(Path(file.name).read_text())
    if not report["complete"]:
        sys.exit(f"the audit was incomplete: {' '.join(report['gaps'])}")
    return printed, report


def blocks(report: dict[str, Any], *kinds: str) -> int:
    """How many of the report's device blocks are of these kinds."""
    return sum(report["totals"].get("device", {}).get(kind, {}).get("blocks", 0) for kind in kinds)


def in_turns(rounds: int, cases: Sequence[Key], measure: Callable[[Key], Result]) -> dict[Key, list[Result]]:
    results: dict[Key, list[Result]] = {case: [] for case in cases}
    for _ in range(rounds):
        for case in cases:
            results[case].append(measure(case))
    return results


def spread(values: Iterable[float], digits: int = 2) -> str:
    """The median, then the least and the most."""
    ordered = sorted(values)
    return f"{statistics.median(ordered):,.{digits}f} ({ordered[0]:,.{digits}f} to {ordered[-1]:,.{digits}f})"


def show(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*heading, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    Console(width=200).print(table)
