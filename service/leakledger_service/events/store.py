"""Keeps the events that `RunState` would keep, so storage follows a run's size and not its length."""

import hashlib
from typing import assert_never

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, select

from leakledger_core.events import Batch, Checkpoint, Event, Fault, Gap, Mark, RunEnd, RunStart, Site, Trace
from leakledger_service.events.tables import batches, events
from leakledger_service.sql import upsert

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)
# Both databases limit the number of parameters in a statement.
_SITES_PER_QUERY = 500


def claim(connection: Connection, batch: Batch) -> bool:
    """Record that the batch has come. False if it had come before."""
    row = {"run_id": batch.run, "sender": batch.sender, "sequence": batch.sequence}
    insert = upsert(connection, batches).values(row).on_conflict_do_nothing()
    return connection.scalar(insert.returning(batches.c.run_id)) is not None


def add(connection: Connection, batch: Batch) -> None:
    rows = []
    for event in batch.events:
        subject, rank = _standing(event)
        body = event.model_dump_json(exclude_none=True)
        rows.append({"run_id": batch.run, "type": event.type, "subject": subject, "rank": rank, "body": body})
    if rows:
        insert = upsert(connection, events)
        replace = insert.on_conflict_do_update(
            index_elements=events.primary_key,
            set_={"rank": insert.excluded.rank, "body": insert.excluded.body},
            where=insert.excluded.rank > events.c.rank,
        )
        connection.execute(replace, rows)


def everything(connection: Connection, run_id: str) -> list[Event]:
    return _load(connection, run_id, events.c.type != "trace")


def behind_totals(connection: Connection, run_id: str) -> list[Event]:
    """The events that decide a run's totals and gaps. Sites that hold no verdict, the bulk, are not read."""
    found = _load(connection, run_id, events.c.type.in_(("run_start", "run_end", "checkpoint", "gap")))
    checkpoints = (event for event in found if isinstance(event, Checkpoint))
    sites = sorted({verdict.site for checkpoint in checkpoints for verdict in checkpoint.verdicts})
    for start in range(0, len(sites), _SITES_PER_QUERY):
        some = sites[start : start + _SITES_PER_QUERY]
        found += _load(connection, run_id, events.c.type == "site", events.c.subject.in_(some))
    return found


def _load(connection: Connection, run_id: str, *conditions: ColumnElement[bool]) -> list[Event]:
    bodies = connection.scalars(select(events.c.body).where(events.c.run_id == run_id, *conditions))
    return [_EVENT.validate_json(body) for body in bodies]


def _standing(event: Event) -> tuple[str, int]:
    """What the event is about, and its rank among others about the same."""
    match event:
        case RunStart() | RunEnd():
            return "", 0
        case Site():
            return event.id, 0
        case Checkpoint():
            return event.process, event.number
        case Mark():
            return hashlib.sha256(f"{event.process} {event.name}".encode()).hexdigest(), event.number
        case Trace():
            return hashlib.sha256(f"{event.process} {event.number}".encode()).hexdigest(), 0
        case Fault():
            return event.id, event.count
        case Gap():
            return hashlib.sha256(event.message.encode()).hexdigest(), 0
        case _:
            assert_never(event)
