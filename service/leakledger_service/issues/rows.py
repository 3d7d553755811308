"""Reading and writing many rows by their keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete

from leakledger_service.statements import replacing

# Both databases limit the number of parameters in a statement.
_PER_STATEMENT = 500


def in_parts(keys: Iterable[str]) -> Iterator[list[str]]:
    ordered = sorted(keys)
    for start in range(0, len(ordered), _PER_STATEMENT):
        yield ordered[start : start + _PER_STATEMENT]


def put(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert whole rows, or replace those with their keys."""
    if rows:
        connection.execute(replacing(connection, table), rows)


def remove(
    connection: Connection, table: Table, fingerprints: Iterable[str], *conditions: ColumnElement[bool]
) -> None:
    for part in in_parts(fingerprints):
        connection.execute(delete(table).where(table.c.fingerprint.in_(part), *conditions))
