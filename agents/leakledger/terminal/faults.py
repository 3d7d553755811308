"""Faults: crashes, bad frees and the like."""

from typing import get_args

from leakledger.terminal import stacks
from leakledger.terminal.page import Page
from leakledger.terminal.words import shortened
from leakledger_core.events import Failure
from leakledger_core.report import Report
from leakledger_core.terms import VENDORS, FaultKind

_FAULTS = 5
_FRAMES = 6
_SENTENCE_LENGTH = 600
_INDENT = 5

_FATAL: tuple[FaultKind, ...] = ("crash", "device-fault", "out-of-memory")
# Memcheck reports these by the hundred in a healthy driver.
_NOISE: tuple[FaultKind, ...] = ("uninitialised", "other")


def write(page: Page, report: Report) -> None:
    shown = sorted((fault for fault in report.faults if not is_noise(fault)), key=_urgency)
    if shown:
        page.heading("Faults")
    for number, fault in enumerate(shown[:_FAULTS], 1):
        if number > 1:
            page.space()
        _write_fault(page, number, fault)
    page.left_out(len(shown) - _FAULTS, "faults")


def is_noise(fault: Failure) -> bool:
    return fault.responsible in VENDORS and fault.kind in _NOISE


def _urgency(fault: Failure) -> tuple[int, ...]:
    return fault.kind not in _FATAL, fault.responsible in VENDORS, get_args(FaultKind).index(fault.kind)


def _write_fault(page: Page, number: int, fault: Failure) -> None:
    times = f", {fault.count:,} times" if fault.count > 1 else ""
    where = f": {stacks.place(fault)}" if fault.stack else ""
    page.line((f"{number:>3}. {fault.kind}{times}", "bold red"), (where, "bold"))
    page.prose(shortened(" ".join(fault.message.split()), _SENTENCE_LENGTH), indent=_INDENT)
    stacks.write(page, fault.stack, indent=_INDENT + 2, limit=_FRAMES)
    if fault.why:
        page.prose(f"Why: {shortened(fault.why, _SENTENCE_LENGTH)}", indent=_INDENT, hang=5)
