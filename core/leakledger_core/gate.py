"""What `--fail-on` makes of a report."""

from typing import Literal

from leakledger_core.report import Report
from leakledger_core.terms import LOSSES, VENDORS

Threshold = Literal["definite", "possible"]

LOSS_STATUS = 23
INCOMPLETE_STATUS = 24


def gate(report: Report, threshold: Threshold, *, vendors: bool = False) -> int:
    """The exit status for a command that succeeded. `vendors` counts drivers' and runtimes' losses too."""
    kinds = LOSSES if threshold == "possible" else ("definite", "indirect")
    for finding in report.findings:
        counted = not finding.suppressed and (vendors or finding.responsible not in VENDORS)
        if counted and finding.kind in kinds:
            return LOSS_STATUS
    return 0 if report.complete else INCOMPLETE_STATUS
