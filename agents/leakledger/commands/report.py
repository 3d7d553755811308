"""`leakledger report`."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from leakledger.commands import options
from leakledger.errors import UserError


class Format(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"
    sarif = "sarif"
    junit = "junit"
    markdown = "markdown"
    html = "html"


_BY_SUFFIX = {
    ".sarif": Format.sarif,
    ".sarif.json": Format.sarif,
    ".json": Format.json,
    ".csv": Format.csv,
    ".xml": Format.junit,
    ".md": Format.markdown,
    ".html": Format.html,
    ".htm": Format.html,
}

Run = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="A run's id or the start of it, 'last', or a JSON report. '-' is standard input."
    ),
]
Form = Annotated[
    Format | None,
    typer.Option(
        "--format",
        "-f",
        help="By default, what the suffix of --output implies, or else text. "
        "Markdown is for a vendor's bug tracker: it has no home paths, user names or host names.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="FILE", readable=False, help="Write to FILE, not standard output."
    ),
]


def report(
    run: Run,
    form: Form = None,
    output: Output = None,
    fail_on: options.FailOn = None,
    fail_on_vendors: options.FailOnVendors = False,
) -> None:
    """Show a past run, or export it for CI, a spreadsheet, a ticket or a bug report."""
    from leakledger.formats.destination import export
    from leakledger.stored import find_history, find_report
    from leakledger_core.gate import gate

    with suppress(OSError):
        if output and output.is_file() and output.samefile(run):
            raise UserError(f"--output would overwrite the report {run!r}; give it another file")
    found = find_report(run)
    form = form or _implied_by(output)
    export(found, form, output, find_history(found.run.id) if form is Format.html else None)
    if fail_on:
        raise typer.Exit(gate(found, fail_on.value, vendors=fail_on_vendors))


def _implied_by(output: Path | None) -> Format:
    name = output.name.lower() if output else ""
    return next((form for suffix, form in _BY_SUFFIX.items() if name.endswith(suffix)), Format.text)
