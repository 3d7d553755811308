"""The table of runs."""

from datetime import UTC, datetime

from sqlalchemy import Connection, select, tuple_, update

from leakledger_core.report import Report
from leakledger_service.runs.cursor import Cursor
from leakledger_service.runs.filters import RunFilter
from leakledger_service.runs.schemas import RunPage, RunRow
from leakledger_service.runs.tables import labels, runs
from leakledger_service.sql import upsert


def lock(connection: Connection, run_id: str) -> None:
    """Hold the run against other writers until the transaction ends. A new run needs `summarise` by then."""
    row = {"id": run_id, "listed": datetime.now(UTC), "summary": ""}
    connection.execute(upsert(connection, runs).values(row).on_conflict_do_nothing())
    connection.execute(select(runs.c.id).where(runs.c.id == run_id).with_for_update())


def summarise(connection: Connection, report: Report) -> None:
    run = report.run
    connection.execute(
        update(runs)
        .where(runs.c.id == run.id)
        .values(
            started=run.started,
            listed=run.started or runs.c.listed,
            host=run.host,
            summary=RunRow.of(report).model_dump_json(),
        )
    )
    if run.labels:
        rows = [{"run_id": run.id, "name": name, "value": value} for name, value in run.labels.items()]
        connection.execute(upsert(connection, labels).on_conflict_do_nothing(), rows)


def exists(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(runs.c.id).where(runs.c.id == run_id)) is not None


def page(connection: Connection, chosen: RunFilter, after: Cursor | None, limit: int) -> RunPage:
    query = select(runs.c.listed, runs.c.id, runs.c.summary).where(*chosen.conditions())
    if after:
        query = query.where(tuple_(runs.c.listed, runs.c.id) < (after.listed, after.id))
    rows = connection.execute(query.order_by(runs.c.listed.desc(), runs.c.id.desc()).limit(limit + 1)).all()
    shown = rows[:limit]
    return RunPage(
        items=tuple(RunRow.model_validate_json(row.summary) for row in shown),
        next=Cursor(listed=shown[-1].listed, id=shown[-1].id).encode() if len(rows) > limit else None,
    )
