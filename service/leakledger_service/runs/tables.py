from sqlalchemy import Column, ForeignKey, Index, String, Table, Text

from leakledger_service.sql import UtcTime, metadata

runs = Table(
    "runs",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("started", UtcTime, index=True),
    # Its place in the list: `started`, or until that is known, when its first batch came.
    Column("listed", UtcTime, nullable=False),
    Column("host", Text, index=True),
    # Its `RunRow`, as JSON.
    Column("summary", Text, nullable=False),
    Index(None, "listed", "id"),
)


def run_column() -> Column[str]:
    """The first column of a table whose rows belong to a run."""
    return Column("run_id", String(64), ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True)


labels = Table(
    "labels",
    metadata,
    run_column(),
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index(None, "name", "value"),
)
