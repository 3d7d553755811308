"""`leakledger serve`: the one place where the agent's side meets the service's."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leakledger.errors import UserError
from leakledger.home import home, private_folder

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from leakledger_core.events import Event
    from leakledger_core.report import Run
    from leakledger_service.database import Database

_DATABASE_FILE = "leakledger.db"
_PAGE = 1000


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")] = 8420,
) -> None:
    """Serve the REST API, with this user's runs and those that agents post."""
    from leakledger.drain import one_line
    from leakledger_service.errors import SetupError

    try:
        _serve(host, port)
    except SetupError as error:
        raise UserError(one_line(str(error))) from None


def _serve(host: str, port: int) -> None:
    from leakledger.spool_watch import SpoolWatch, meant_for_another
    from leakledger_service import listener
    from leakledger_service.app import create_app
    from leakledger_service.database import Database
    from leakledger_service.engines import sqlite_url
    from leakledger_service.tokens import admin

    with ExitStack() as stack:
        socket = stack.enter_context(listener.listen(host, port))
        folder = _state_folder()
        url = os.environ.get("LEAKLEDGER_DATABASE_URL") or sqlite_url(folder / _DATABASE_FILE)
        database = stack.enter_context(closing(Database(url)))
        database.migrate()
        admin.install(database, folder / "token")
        if meant_for_another(host, socket.getsockname()[1]):
            typer.echo("LEAKLEDGER_SERVER names another service, so the spool is left for it.", err=True)
            app = create_app(database)
        else:
            watch = stack.enter_context(SpoolWatch(partial(_store, database)))
            app = create_app(database, before_query=watch.catch_up)
        _announce(listener.url_of(socket), folder / "token")
        listener.answer(app, socket)


def _state_folder() -> Path:
    try:
        return private_folder()
    except OSError as error:
        raise UserError(f"cannot create {home()}: {error.strerror}; set LEAKLEDGER_HOME") from None


def _store(database: "Database", body: bytes) -> None:
    from pydantic import ValidationError

    from leakledger.drain import Refused, Unavailable
    from leakledger_core.events import Batch
    from leakledger_service.errors import DatabaseUnavailable, bad_fields
    from leakledger_service.events.ingest import ingest

    try:
        batch = Batch.model_validate_json(body)
    except ValidationError as error:
        field = bad_fields(error.errors()).detail[0]
        raise Refused(f"{'.'.join(map(str, field.loc)) or 'body'}: {field.msg}") from None
    try:
        ingest(database, batch)
    except DatabaseUnavailable as error:
        raise Unavailable(f"the spool waits for the database {database.name}: {error}") from None


def _announce(url: str, token_file: Path) -> None:
    typer.echo(f"LeakLedger is serving at {url}")
    typer.echo("For losses by library:")
    typer.echo(f'  curl -H "Authorization: Bearer $(cat {shlex.quote(str(token_file))})" {url}/api/v1/losses')


def local_runs() -> Iterator["Run"]:
    """The runs in the database of this user's `serve`, latest first, whether or not it is running."""
    if not _has_database():
        return
    from leakledger_service.runs import store
    from leakledger_service.runs.cursor import Cursor
    from leakledger_service.runs.filters import RunFilter

    with _reading() as connection:
        page = store.page(connection, RunFilter(), None, _PAGE)
        yield from page.items
        while page.next:
            page = store.page(connection, RunFilter(), Cursor.decode(page.next), _PAGE)
            yield from page.items


def local_events(run_id: str) -> list["Event"]:
    """What that database holds of a run."""
    if not _has_database():
        return []
    from leakledger_service.events import store

    with _reading() as connection:
        return store.everything(connection, run_id)


def _has_database() -> bool:
    return bool(os.environ.get("LEAKLEDGER_DATABASE_URL")) or (home() / _DATABASE_FILE).exists()


@contextmanager
def _reading() -> Iterator["Connection"]:
    from sqlalchemy.exc import DBAPIError

    from leakledger.drain import one_line
    from leakledger_service.database import Database
    from leakledger_service.engines import sqlite_url
    from leakledger_service.errors import DatabaseUnavailable, SetupError

    try:
        database = Database(os.environ.get("LEAKLEDGER_DATABASE_URL") or sqlite_url(home() / _DATABASE_FILE))
    except SetupError as error:
        raise UserError(one_line(str(error))) from None
    try:
        with closing(database), database.reading() as connection:
            yield connection
    except (DatabaseUnavailable, DBAPIError) as error:
        cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
        raise UserError(
            one_line(
                f"cannot read the database {database.name}: {cause}; start `leakledger serve` to check it"
            )
        ) from None
