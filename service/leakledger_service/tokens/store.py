"""The database holds only digests, so a copy of it lets nobody in."""

import hashlib
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, select

from leakledger_service.sql import upsert
from leakledger_service.tokens.tables import tokens


def register(connection: Connection, name: str, token: str) -> None:
    """Accept this token from now on, in place of any other with this name."""
    digest = _digest(token)
    connection.execute(delete(tokens).where(tokens.c.name == name, tokens.c.digest != digest))
    row = {"digest": digest, "name": name, "created": datetime.now(UTC)}
    connection.execute(upsert(connection, tokens).values(row).on_conflict_do_nothing())


def is_valid(connection: Connection, token: str) -> bool:
    return connection.scalar(select(tokens.c.name).where(tokens.c.digest == _digest(token))) is not None


def _digest(token: str) -> str:
    # A token is 256 random bits, so salting or stretching would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()
