"""Sends a formatted report to standard output or a file."""

import io
import sys
from contextlib import suppress
from pathlib import Path

from leakledger.errors import UserError
from leakledger.formats import WRITERS, html
from leakledger_core.history import History
from leakledger_core.report import Report


def formatted(report: Report, form: str, history: History | None = None) -> str:
    """Only the page has a use for `history`."""
    document = io.StringIO()
    if form == "html":
        html.write(report, document, history)
    else:
        WRITERS[form](report, document)
    return document.getvalue()


def export(report: Report, form: str, path: Path | None, history: History | None = None) -> None:
    """With no path, or `-`, to standard output. All is UTF-8, but for text on a terminal."""
    to_stdout = path is None or str(path) in ("-", "/dev/stdout")
    try:
        # A reader such as `head` has what it wanted.
        with suppress(BrokenPipeError):
            if to_stdout and form == "text" and sys.stdout and sys.stdout.isatty():
                WRITERS[form](report, sys.stdout)
                return
            document = formatted(report, form, history)
            with open(1 if to_stdout or not path else path, "wb", closefd=not to_stdout) as file:
                file.write(document.encode())
    except OSError as error:
        place = "standard output" if to_stdout else repr(str(path))
        raise UserError(
            f"cannot write the report to {place}: {error.strerror}; give --output another file"
        ) from None
