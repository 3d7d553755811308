from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy import Connection

from leakledger_core.report import Report
from leakledger_core.state import RunState
from leakledger_core.terms import Id
from leakledger_service.database import CurrentDatabase
from leakledger_service.errors import Problem
from leakledger_service.events import store as events
from leakledger_service.runs import store
from leakledger_service.runs.schemas import RunPage, RunQuery

router = APIRouter(tags=["runs"])

NO_SUCH_RUN: dict[int | str, dict[str, Any]] = {404: {"model": Problem, "description": "No such run"}}


def require_run(connection: Connection, id: str) -> None:
    if not store.exists(connection, id):
        raise HTTPException(404, f"There is no run {id}. `GET /api/v1/runs` lists those there are.")


@router.get("/runs")
def list_runs(database: CurrentDatabase, query: Annotated[RunQuery, Query()]) -> RunPage:
    """Runs, latest start first."""
    with database.reading() as connection:
        return store.page(connection, query)


@router.get("/runs/{id}/report", response_model=Report, responses=NO_SUCH_RUN)
def get_report(database: CurrentDatabase, id: Id) -> Response:
    """The report that `--json` gives, from the events that have arrived."""
    with database.reading() as connection:
        require_run(connection, id)
        standing = events.everything(connection, id)
    return Response(RunState(id, standing).report().model_dump_json(), media_type="application/json")
