"""A report in the forms that other tools read. Each format is one module with a `write` function."""

from collections.abc import Callable
from typing import TextIO

from leakledger.formats import csv_, html, json_, junit, markdown, sarif, text
from leakledger_core.report import Report

WRITERS: dict[str, Callable[[Report, TextIO], None]] = {
    "text": text.write,
    "json": json_.write,
    "csv": csv_.write,
    "sarif": sarif.write,
    "junit": junit.write,
    "markdown": markdown.write,
    "html": html.write,
}
