from sqlalchemy import BigInteger, Column, String, Table, Text

from leakledger_service.runs.tables import run_column
from leakledger_service.sql import metadata

# The batches that have come, as ranges: a sender that posts in order has one row.
batches = Table(
    "batches",
    metadata,
    run_column(),
    Column("sender", String(64), primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    # How many more follow `sequence` without a break.
    Column("following", BigInteger, nullable=False, server_default="0"),
)

# One row for each subject of a run: its start, a site, a process. A higher rank replaces a lower one.
events = Table(
    "events",
    metadata,
    run_column(),
    Column("type", String(32), primary_key=True),
    Column("subject", String(64), primary_key=True),
    Column("rank", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
)
