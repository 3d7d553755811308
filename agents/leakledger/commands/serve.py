"""`leakledger serve`: the one place where the agent's side meets the service's."""

import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leakledger.errors import UserError
from leakledger.home import home, private_folder

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from leakledger_core.events import Event
    from leakledger_core.history import History
    from leakledger_core.report import Run
    from leakledger_service.dashboard.kit import Kit
    from leakledger_service.database import Database
    from leakledger_service.listener import Tls
    from leakledger_service.upkeep import Policy

_DATABASE_FILE = "leakledger.db"
_PAGE = 1000
_FOREVER = "forever"
_MAX_DAYS = 36_500


def _days(name: str, help: str) -> Any:
    variable = f"LEAKLEDGER_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", metavar="DAYS", envvar=variable, help=help, show_default=False)


def _file(name: str, help: str) -> Any:
    variable = f"LEAKLEDGER_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", metavar="FILE", envvar=variable, help=help, readable=False)


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port. 0 takes any free one.")] = 8420,
    tls_cert: Annotated[
        Path | None, _file("tls-cert", "Speak HTTPS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, _file("tls-key", "Its key, if that is in another file.")] = None,
    proxy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS", envvar="LEAKLEDGER_PROXY", help="A proxy that adds TLS, or a network of them."
        ),
    ] = None,
    thin_after: Annotated[str, _days("thin-after", "Thin older samples. 1 by default, or 'never'.")] = "1",
    keep_runs: Annotated[str, _days("keep-runs", "Delete older runs and their findings.")] = _FOREVER,
    keep_traces: Annotated[str, _days("keep-traces", "Delete older single allocs and frees.")] = _FOREVER,
) -> None:
    """Serve the dashboard and the REST API, with this user's runs and those that agents post."""
    from leakledger.drain import one_line
    from leakledger_service.errors import SetupError
    from leakledger_service.listener import Tls, check_proxies
    from leakledger_service.upkeep import Policy

    policy = Policy(
        thin_after=_age("--thin-after", thin_after, "never"),
        keep_runs=_age("--keep-runs", keep_runs, _FOREVER),
        keep_traces=_age("--keep-traces", keep_traces, _FOREVER),
    )
    if tls_key and not tls_cert:
        raise UserError("--tls-key is given without its certificate; pass --tls-cert too")
    tls = Tls(tls_cert, tls_key) if tls_cert else None
    try:
        if tls:
            tls.check()
        check_proxies(proxy or [])
        _serve(host, port, tls, proxy or [], policy)
    except SetupError as error:
        raise UserError(one_line(str(error))) from None


def _age(option: str, text: str, unlimited: str) -> timedelta | None:
    """0 is refused: to some it means "keep nothing", and to others "keep everything"."""
    if text == unlimited:
        return None
    with suppress(ValueError):
        if 0 < float(text) <= _MAX_DAYS:
            return timedelta(days=float(text))
    raise UserError(
        f"{option} is {text!r}; give it a number of days over 0 and up to {_MAX_DAYS}, or '{unlimited}'"
    )


def _serve(host: str, port: int, tls: "Tls | None", proxies: list[str], policy: "Policy") -> None:
    from leakledger.spool_watch import SpoolWatch, meant_for_another
    from leakledger_service import listener
    from leakledger_service.app import create_app
    from leakledger_service.dashboard import signing
    from leakledger_service.tokens import admin

    with ExitStack() as stack:
        socket = stack.enter_context(listener.listen(host, port))
        token_file = _state_folder() / "token"
        database = stack.enter_context(closing(_database()))
        database.migrate()
        token = admin.install(database, token_file)
        if revoked := admin.is_revoked(database, token):
            typer.echo(f"The token in {token_file} was revoked. For a new one, delete the file.", err=True)
        if not (tls or proxies or listener.is_local(socket)):
            typer.echo(
                "Tokens will cross the network in clear text. Pass --tls-cert, or name a proxy in --proxy.",
                err=True,
            )
        if meant_for_another(host, socket.getsockname()[1]):
            typer.echo("This user's runs go to another service, so the spool is left for it.", err=True)
            app = create_app(database, policy=policy, kit=kit())
        else:
            watch = stack.enter_context(SpoolWatch(partial(_store, database)))
            app = create_app(database, watch.catch_up, policy, kit())
        url = listener.url_of(socket, "https" if tls else "http")
        _announce(url, token_file, None if revoked else signing.link(database, url, token))
        listener.answer(app, socket, tls, proxies)


def kit() -> "Kit":
    """The parts of the dashboard that the agent's commands use too."""
    from leakledger.formats import formatted, markdown
    from leakledger.formats.html import templates
    from leakledger.uploads import import_logs
    from leakledger_service.dashboard.kit import Kit

    return Kit(
        environment=templates.environment,
        assets=templates.assets(),
        export=formatted,
        vendor_report=markdown.of_issue,
        import_logs=import_logs,
    )


def _database() -> "Database":
    from leakledger_service.database import Database
    from leakledger_service.engines import sqlite_url

    return Database(os.environ.get("LEAKLEDGER_DATABASE_URL") or sqlite_url(home() / _DATABASE_FILE))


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


def _announce(url: str, token_file: Path, link: str | None) -> None:
    from leakledger_service.sessions.store import CODE_LIFE

    typer.echo(f"LeakLedger is serving at {url}")
    typer.echo("For losses by library:")
    typer.echo(f'  curl -H "Authorization: Bearer $(cat {shlex.quote(str(token_file))})" {url}/api/v1/losses')
    if link:
        typer.echo(
            f"For the dashboard, this link signs you in once, within {CODE_LIFE.seconds // 60} minutes:"
        )
        typer.echo(f"  {link}")


def local_runs() -> Iterator["Run"]:
    """The runs in the database of this user's `serve`, latest first, whether or not it is running."""
    if not _has_database():
        return
    from leakledger_service.runs import store
    from leakledger_service.runs.schemas import RunQuery

    with _reading() as connection:
        page = store.page(connection, RunQuery(limit=_PAGE))
        yield from page.items
        while page.next:
            page = store.page(connection, RunQuery(limit=_PAGE, cursor=page.next))
            yield from page.items


def local_events(run_id: str) -> list["Event"]:
    """What that database holds of a run."""
    if not _has_database():
        return []
    from leakledger_service.events import store

    with _reading() as connection:
        return store.everything(connection, run_id)


def local_history(run_id: str) -> "History | None":
    """None if that database does not have the run."""
    if not _has_database():
        return None
    from leakledger_service.runs import store
    from leakledger_service.samples import history
    from leakledger_service.samples.schemas import Span

    with _reading() as connection:
        return history.of_run(connection, run_id, Span()) if store.exists(connection, run_id) else None


def history_of(run_id: str, events: list["Event"]) -> "History":
    """For a run that is still in the spool. It goes through a throwaway database, to come out the same."""
    from tempfile import TemporaryDirectory

    from leakledger_core.events import Batch
    from leakledger_service.database import Database
    from leakledger_service.engines import sqlite_url
    from leakledger_service.events.ingest import ingest
    from leakledger_service.samples import history
    from leakledger_service.samples.schemas import Span

    needed = tuple(event for event in events if event.type in ("run_start", "site", "checkpoint"))
    with (
        TemporaryDirectory() as folder,
        closing(Database(sqlite_url(Path(folder, _DATABASE_FILE)))) as database,
    ):
        database.migrate()
        ingest(database, Batch(run=run_id, sender="report", sequence=0, events=needed))
        with database.reading() as connection:
            return history.of_run(connection, run_id, Span())


@contextmanager
def token_table(*, create: bool = False) -> Iterator[tuple["Connection", str]]:
    """A transaction in the database of this user's `serve`, and that database's name."""
    from leakledger.drain import one_line
    from leakledger_service.errors import DatabaseUnavailable, SetupError

    if not _has_database():
        # A token in a new database would be of no use at the service that LEAKLEDGER_SERVER names.
        if not create or os.environ.get("LEAKLEDGER_SERVER"):
            raise UserError(
                f"there is no database in {home()}; run this where `leakledger serve` runs, "
                "or set LEAKLEDGER_DATABASE_URL"
            )
        _state_folder()
    try:
        with closing(_database()) as database:
            database.migrate()
            with database.writing() as connection:
                yield connection, database.name
    except SetupError as error:
        raise UserError(one_line(str(error))) from None
    except DatabaseUnavailable as error:
        raise UserError(one_line(f"cannot use the database: {error}; try again")) from None


def _has_database() -> bool:
    return bool(os.environ.get("LEAKLEDGER_DATABASE_URL")) or (home() / _DATABASE_FILE).exists()


@contextmanager
def _reading() -> Iterator["Connection"]:
    from sqlalchemy.exc import DBAPIError

    from leakledger.drain import one_line
    from leakledger_service.errors import DatabaseUnavailable, SetupError

    try:
        database = _database()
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
