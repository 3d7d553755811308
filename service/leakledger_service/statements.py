"""Statements on the path of every batch. Building one costs more than running it, so each is built once."""

from functools import cache

from sqlalchemy import Connection, Insert, Table
from sqlalchemy.dialects import postgresql, sqlite

from leakledger_service.sql import is_sqlite


def replacing(connection: Connection, table: Table, *, if_higher: str | None = None) -> Insert:
    """An INSERT that overwrites a row with its key, or only one that is lower in the column `if_higher`."""
    return _replacing(is_sqlite(connection), table, if_higher)


def skipping(connection: Connection, table: Table) -> Insert:
    """An INSERT that leaves a row with its key as it is."""
    return _skipping(is_sqlite(connection), table)


def adding(connection: Connection, table: Table) -> Insert:
    """An INSERT that adds its values to those of a row with its key."""
    return _adding(is_sqlite(connection), table)


@cache
def _replacing(in_sqlite: bool, table: Table, if_higher: str | None) -> Insert:
    insert = _insert(in_sqlite, table)
    return insert.on_conflict_do_update(
        index_elements=table.primary_key,
        set_={column.name: insert.excluded[column.name] for column in table.c if not column.primary_key},
        where=insert.excluded[if_higher] > table.c[if_higher] if if_higher else None,
    )


@cache
def _skipping(in_sqlite: bool, table: Table) -> Insert:
    return _insert(in_sqlite, table).on_conflict_do_nothing()


@cache
def _adding(in_sqlite: bool, table: Table) -> Insert:
    insert = _insert(in_sqlite, table)
    sums = {c.name: c + insert.excluded[c.name] for c in table.c if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


def _insert(in_sqlite: bool, table: Table) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if in_sqlite else postgresql.insert(table)
