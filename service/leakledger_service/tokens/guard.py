"""Turns away a request without a valid token, before its body or parameters are looked at."""

from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from leakledger_service.database import CurrentDatabase
from leakledger_service.tokens import store

_Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def require_token(database: CurrentDatabase, credentials: _Credentials) -> None:
    if credentials is None:
        raise _unauthorized("This route needs a token. Send `Authorization: Bearer TOKEN`.")
    with database.reading() as connection:
        if not store.is_valid(connection, credentials.credentials):
            raise _unauthorized("This service does not know the token. Ask its operator for one.")


def _unauthorized(detail: str) -> HTTPException:
    return HTTPException(401, detail, headers={"WWW-Authenticate": "Bearer"})
