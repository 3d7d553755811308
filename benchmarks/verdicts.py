"""Scores LeakLedger and another tool on the known-answer programs, line by line.

Usage: PYTHONPATH=tests python benchmarks/verdicts.py opencl|cuda
OpenCL is set beside valgrind. CUDA, which needs an NVIDIA GPU, is set beside compute-sanitizer.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import suite
from support.programs import LOST
from support.tools import leakledger

# The command that writes a log, and the kinds that its "lost" or "Leaked" become on import.
PEERS = {
    "opencl": ("valgrind --leak-check=full --undef-value-errors=no --num-callers=40 --log-file={}", LOST),
    "cuda": ("compute-sanitizer --leak-check=full --print-limit=0 --log-file={}", (*LOST, "possible")),
}


def lines_called_lost(report: dict, source: Path, kinds: tuple[str, ...]) -> set[int]:
    stacks = (finding["stack"] for finding in report["findings"] if finding["kind"] in kinds)
    own = ([f["line"] for f in stack if Path(f["file"] or "").name == source.name] for stack in stacks)
    return {lines[0] for lines in own if lines}


def peer_report(command: str, program: Path) -> dict:
    """A forked child writes a log of its own."""
    subprocess.run([*command.format(f"{program}.%p.log").split(), program], capture_output=True, timeout=600)
    logs = [log for log in program.parent.glob(f"{program.name}.*.log") if log.stat().st_size]
    imports = [leakledger("import", "--no-upload", "--json", "-", log) for log in logs]
    return {
        "findings": [
            f for done in imports if done.returncode == 0 for f in json.loads(done.stdout)["findings"]
        ]
    }


def print_lines(tool: str, called: dict[Path, set[int]]) -> None:
    answers = [
        (answer in ("lost", "indirect"), line in lines)
        for source, lines in called.items()
        for line, (answer, _) in suite.answers(source).items()
    ]
    lost, kept = ([said for is_lost, said in answers if is_lost == wanted] for wanted in (True, False))
    print(
        f"  {tool}: calls lost {sum(lost)} of {len(lost)} lost lines, and {sum(kept)} of {len(kept)} others"
    )


def main(api: str) -> None:
    command, kinds = PEERS[api]
    for level in "-O0", "-O2":
        with tempfile.TemporaryDirectory() as folder:
            programs = suite.build_all(api, folder, level)
            report = suite.audit_all(programs).report
            total = suite.total(suite.score(report, source, fixed=False) for source in programs)
            print(f"{api} {level}, {len(programs)} programs")
            print(f"  LeakLedger: proves {total.proved} of {total.lost} lost blocks; false: {total.false}")
            print(f"  missed: {total.missed}")
            print_lines(
                "LeakLedger", {source: lines_called_lost(report, source, LOST) for source in programs}
            )
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 12)) as pool:
                reports = pool.map(lambda program: peer_report(command, program), programs.values())
            theirs = {s: lines_called_lost(r, s, kinds) for s, r in zip(programs, reports, strict=True)}
            print_lines(command.split()[0], theirs)


if __name__ == "__main__":
    main(sys.argv[1])
