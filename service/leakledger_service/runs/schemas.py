from pydantic import Field

from leakledger_core.report import Amounts, Report, Run
from leakledger_core.terms import Record, Space


class RunRow(Run):
    complete: bool
    totals: dict[Space, Amounts]

    @classmethod
    def of(cls, report: Report) -> "RunRow":
        return cls(**dict(report.run), complete=report.complete, totals=report.totals)


class RunPage(Record):
    items: tuple[RunRow, ...]
    next: str | None = Field(description="The `cursor` of the next page, or null on the last.")
