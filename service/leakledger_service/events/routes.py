from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from leakledger_core.events import Batch
from leakledger_core.terms import MAX_BATCH_BYTES
from leakledger_service.database import CurrentDatabase
from leakledger_service.errors import Problem
from leakledger_service.events.ingest import Receipt, ingest
from leakledger_service.openapi import json_body

router = APIRouter(tags=["events"])

_TOO_LARGE = f"The body is over the limit of {MAX_BATCH_BYTES} bytes. Post the events as several batches."


async def _body(request: Request) -> bytearray:
    """FastAPI would read a declared body whole, and before it checks the token."""
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "The body is compressed. Post it as plain JSON.")
    if int(request.headers.get("content-length", 0)) > MAX_BATCH_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BATCH_BYTES:
                raise HTTPException(413, _TOO_LARGE)
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short. Post it again.") from None
    return body


@router.post(
    "/events",
    openapi_extra=json_body(Batch),
    responses={
        413: {"model": Problem, "description": f"The body is over {MAX_BATCH_BYTES} bytes"},
        415: {"model": Problem, "description": "The body is compressed"},
    },
)
def post_events(database: CurrentDatabase, body: Annotated[bytearray, Depends(_body)]) -> Receipt:
    """Store a batch, whole or not at all. Batches may come in any order, and a repeat counts once."""
    try:
        batch = Batch.model_validate_json(body)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_context=False, include_input=False)
        raise RequestValidationError([{**e, "loc": ("body", *e["loc"])} for e in errors]) from None
    return ingest(database, batch)
