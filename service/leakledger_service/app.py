"""Puts the routes together, behind the token."""

import logging
from collections.abc import Callable
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from leakledger_core.events import Batch
from leakledger_service import health, openapi
from leakledger_service.database import Database
from leakledger_service.errors import BadFields, DatabaseUnavailable, Problem, bad_fields
from leakledger_service.events import routes as events
from leakledger_service.losses import routes as losses
from leakledger_service.runs import routes as runs
from leakledger_service.tokens.guard import authenticate, needs

_log = logging.getLogger(__name__)


def create_app(database: Database, before_query: Callable[[], None] | None = None) -> FastAPI:
    """`before_query` can bring in batches that wait elsewhere, so that the answer includes them."""
    app = FastAPI(
        title="LeakLedger",
        version=version("leakledger"),
        # FastAPI's pages for browsing the API load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        responses={503: {"model": Problem, "description": "The database is unavailable"}},
        exception_handlers={RequestValidationError: _invalid, DatabaseUnavailable: _unavailable},
    )
    app.state.database = database

    api = APIRouter(
        prefix="/api/v1",
        dependencies=[Depends(authenticate)],
        responses={
            401: {"model": Problem, "description": "The token is missing or unknown"},
            403: {"model": Problem, "description": "The token lacks the scope"},
            422: {"model": BadFields, "description": "A field or parameter is invalid"},
        },
    )
    api.include_router(events.router, dependencies=[Depends(needs("ingest"))])
    fresh = [Depends(before_query)] if before_query else []
    for queries in (runs.router, losses.router):
        api.include_router(queries, dependencies=[Depends(needs("read")), *fresh])
    app.include_router(api)
    app.include_router(health.router)
    openapi.add_schema(app, Batch)
    return app


async def _invalid(_request: Request, error: RequestValidationError) -> JSONResponse:
    return JSONResponse(bad_fields(error.errors()).model_dump(), 422)


async def _unavailable(_request: Request, error: DatabaseUnavailable) -> JSONResponse:
    _log.error("the database is unavailable: %s", error)
    problem = Problem(detail="The service cannot use its database. Try again later.")
    return JSONResponse(problem.model_dump(), 503, headers={"Retry-After": "5"})
