from sqlalchemy import BigInteger, Column, String, Table, Text

from leakledger_core.terms import KINDS
from leakledger_service.runs.tables import run_column
from leakledger_service.sql import metadata

UNITS = ("bytes", "blocks")

# The `libraries` of each run's current report.
losses = Table(
    "losses",
    metadata,
    run_column(),
    Column("library", Text, primary_key=True),
    Column("space", String(16), primary_key=True),
    *(Column(f"{kind}_{unit}", BigInteger, nullable=False) for kind in KINDS for unit in UNITS),
)
