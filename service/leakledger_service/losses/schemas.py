from pydantic import Field

from leakledger_core.report import LibraryRow
from leakledger_core.terms import Kind, Record, Space
from leakledger_service.runs.filters import RunFilter


class LossFilter(RunFilter):
    space: list[Space] = Field([], description="Only these spaces.")
    kind: list[Kind] = Field([], description="Only these kinds. The others read as zero.")


class LossRow(LibraryRow):
    runs: int = Field(description="How many runs add to this row.")


class Losses(Record):
    items: tuple[LossRow, ...]
