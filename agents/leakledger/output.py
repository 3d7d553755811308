"""Writes a report to the terminal, and as JSON to where `--json` says."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from leakledger import terminal
from leakledger.errors import UserError
from leakledger_core.report import Report

_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}
_DESCRIPTOR_FOLDERS = (Path("/dev/fd"), Path("/proc/self/fd"))


def present(report: Report, json: Path | None) -> None:
    """For a command whose stdout is its own. The text goes to stderr when the JSON takes stdout."""
    if json:
        write_json(report, json)
    with suppress(BrokenPipeError):
        terminal.show(report, sys.stderr if str(json) in ("-", "/dev/stdout", "/dev/fd/1") else sys.stdout)


def write_json(report: Report, path: Path) -> None:
    """`-` is standard output. The file is written in place, so that it may be a FIFO, a device or a link."""
    document = report.model_dump_json(indent=2).encode() + b"\n"
    try:
        with _open(path) as file:
            file.write(document)
    except OSError as error:
        place = "standard output" if str(path) == "-" else repr(str(path))
        raise UserError(
            f"cannot write the JSON report to {place}: {error.strerror}; give --json another file"
        ) from error


def _open(path: Path) -> BinaryIO:
    descriptor = _STREAMS.get(str(path))
    if path.parent in _DESCRIPTOR_FOLDERS and path.name.isdecimal() and path.exists():
        descriptor = int(path.name)
    if descriptor is None:
        return path.open("wb")
    # Opening it by name would truncate a log that the workload has written to, and fails on a socket.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    return open(descriptor, "wb", closefd=False)
