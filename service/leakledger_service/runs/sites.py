"""The space and library of each of a run's sites."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select

from leakledger_core.events import Site
from leakledger_service.runs.tables import sites
from leakledger_service.runs.tally import Account, account
from leakledger_service.sql import among, insert_new

_ACCOUNTS = select(sites.c.id, sites.c.space, sites.c.library)


def add(connection: Connection, run_id: str, new: Iterable[Site]) -> None:
    insert_new(connection, sites, [(run_id, site.id, site.space, site.library) for site in new])


def accounts(connection: Connection, run_id: str, ids: Collection[str]) -> dict[str, Account]:
    """A site that has not arrived is left out."""
    if not ids:
        return {}
    query = _ACCOUNTS.where(sites.c.run_id == run_id, among(connection, sites.c.id, ids))
    return {id: account(space, library) for id, space, library in connection.execute(query).all()}
