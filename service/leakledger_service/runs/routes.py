from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field, field_validator

from leakledger_core.report import Report
from leakledger_core.state import RunState
from leakledger_core.terms import Id
from leakledger_service.database import CurrentDatabase
from leakledger_service.errors import Problem
from leakledger_service.events import store as events
from leakledger_service.runs import store
from leakledger_service.runs.cursor import Cursor
from leakledger_service.runs.filters import RunFilter
from leakledger_service.runs.schemas import RunPage

router = APIRouter(tags=["runs"])


class RunQuery(RunFilter):
    limit: int = Field(100, ge=1, le=1000, description="The most runs on a page.")
    cursor: str | None = Field(None, description="The `next` of the page before.")

    @field_validator("cursor")
    @classmethod
    def _decodes(cls, text: str | None) -> str | None:
        if text:
            Cursor.decode(text)
        return text


@router.get("/runs")
def list_runs(database: CurrentDatabase, query: Annotated[RunQuery, Query()]) -> RunPage:
    """Runs, latest start first."""
    after = Cursor.decode(query.cursor) if query.cursor else None
    with database.reading() as connection:
        return store.page(connection, query, after, query.limit)


@router.get(
    "/runs/{id}/report",
    response_model=Report,
    responses={404: {"model": Problem, "description": "No such run"}},
)
def get_report(database: CurrentDatabase, id: Id) -> Response:
    """The report that `--json` gives, from the events that have arrived."""
    with database.reading() as connection:
        if not store.exists(connection, id):
            raise HTTPException(404, f"There is no run {id}. `GET /api/v1/runs` lists those there are.")
        standing = events.everything(connection, id)
    return Response(RunState(id, standing).report().model_dump_json(), media_type="application/json")
