"""Stores a batch, and with it everything that queries read, in one transaction."""

from pydantic import Field

from leakledger_core.events import Batch
from leakledger_core.state import RunState
from leakledger_core.terms import Record
from leakledger_service.database import Database
from leakledger_service.events import store
from leakledger_service.losses import store as losses
from leakledger_service.runs import store as runs


class Receipt(Record):
    run: str
    repeated: bool = Field(description="This batch had come before, so nothing changed.")


def ingest(database: Database, batch: Batch) -> Receipt:
    with database.writing() as connection:
        runs.lock(connection, batch.run)
        new = store.claim(connection, batch)
        if new:
            store.add(connection, batch)
            report = RunState(batch.run, store.behind_totals(connection, batch.run)).report()
            runs.summarise(connection, report)
            losses.replace(connection, report)
    return Receipt(run=batch.run, repeated=not new)
