"""Mount `router` under /api/v1. Each route names its own scope."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from sqlalchemy import Connection

from leakledger_core.diff import Diff, diff
from leakledger_core.report import Report
from leakledger_core.terms import Id
from leakledger_service.database import CurrentDatabase
from leakledger_service.errors import Problem
from leakledger_service.issues import detail, notices, outbox, settings, store
from leakledger_service.issues.audit import report_of
from leakledger_service.issues.outbox import Delivery, Notice
from leakledger_service.issues.schemas import Decision, Issue, IssueDetail, IssueQuery, Point, Review
from leakledger_service.issues.settings import SignedWebhook, Webhook, WebhookRequest
from leakledger_service.paging import Page, Paging
from leakledger_service.runs import store as runs
from leakledger_service.tokens.guard import needs
from leakledger_service.tokens.schemas import Token

router = APIRouter(tags=["issues"])

_READ, _ADMIN = [Depends(needs("read"))], [Depends(needs("admin"))]


def _missing(what: str) -> dict[int | str, dict[str, Any]]:
    return {404: {"model": Problem, "description": f"No such {what}"}}


@router.get("/issues", dependencies=_READ)
def list_issues(database: CurrentDatabase, query: Annotated[IssueQuery, Query()]) -> Page[Issue]:
    """Issues, each with one frame of its stack."""
    with database.reading() as connection:
        return store.page(connection, query)


@router.get("/issues/{fingerprint}", dependencies=_READ, responses=_missing("issue"))
def get_issue(database: CurrentDatabase, fingerprint: Id) -> IssueDetail:
    """An issue with its stack, workloads, history and hosts, and the versions with and without it."""
    with database.reading() as connection:
        found = detail.detail(connection, fingerprint)
    if found is None:
        raise _no_issue(fingerprint)
    return found


@router.get("/issues/{fingerprint}/runs", dependencies=_READ, responses=_missing("issue"))
def list_runs_of_issue(
    database: CurrentDatabase, fingerprint: Id, paging: Annotated[Paging, Query()]
) -> Page[Point]:
    """The runs that show an issue, latest start first."""
    with database.reading() as connection:
        if not store.exists(connection, fingerprint):
            raise _no_issue(fingerprint)
        return detail.runs(connection, fingerprint, paging)


@router.put("/issues/{fingerprint}/review", responses=_missing("issue"))
def review_issue(
    database: CurrentDatabase,
    token: Annotated[Token, Depends(needs("admin"))],
    fingerprint: Id,
    decision: Decision,
) -> Review:
    """Record what a person decided. It changes no detection, and no run changes it."""
    with database.writing() as connection:
        if not store.exists(connection, fingerprint):
            raise _no_issue(fingerprint)
        return store.review(connection, fingerprint, decision, token.name)


@router.get("/diff", dependencies=_READ, responses=_missing("run"))
def diff_runs(database: CurrentDatabase, before: Id, after: Id) -> Diff:
    """What is new, fixed and grown from one run to another."""
    with database.reading() as connection:
        reports = _report(connection, before), _report(connection, after)
    return diff(*reports)


@router.put("/webhook", dependencies=_ADMIN)
def set_webhook(database: CurrentDatabase, request: WebhookRequest) -> SignedWebhook:
    """Post notices to a URL from now on. Those that are pending go there too."""
    with database.writing() as connection:
        outbox.hasten(connection, datetime.now(UTC))
        return settings.save(connection, request)


@router.get("/webhook", dependencies=_ADMIN, responses=_missing("webhook"))
def get_webhook(database: CurrentDatabase) -> Webhook:
    """The webhook, without its secret."""
    with database.reading() as connection:
        return Webhook(**_webhook(connection).model_dump(exclude={"secret"}))


@router.delete("/webhook", dependencies=_ADMIN, status_code=204)
def remove_webhook(database: CurrentDatabase) -> None:
    """Stop posting, and drop the notices that are pending."""
    with database.writing() as connection:
        settings.remove(connection)
        outbox.drop_pending(connection)


@router.post("/webhook/test", dependencies=_ADMIN, status_code=202, responses=_missing("webhook"))
def try_webhook(database: CurrentDatabase) -> Notice:
    """Send a notice whose `event` is `test`."""
    notice = notices.trial()
    with database.writing() as connection:
        _webhook(connection)
        outbox.add(connection, [notice])
    return notice


@router.get("/webhook/deliveries", dependencies=_ADMIN)
def list_deliveries(database: CurrentDatabase, paging: Annotated[Paging, Query()]) -> Page[Delivery]:
    """What became of each notice, latest first."""
    with database.reading() as connection:
        return outbox.page(connection, paging)


def _no_issue(fingerprint: str) -> HTTPException:
    return HTTPException(404, f"There is no issue {fingerprint}. `GET /api/v1/issues` lists those there are.")


def _report(connection: Connection, run_id: str) -> Report:
    if not runs.exists(connection, run_id):
        raise HTTPException(404, f"There is no run {run_id}. `GET /api/v1/runs` lists those there are.")
    return report_of(connection, run_id)


def _webhook(connection: Connection) -> SignedWebhook:
    webhook = settings.current(connection)
    if webhook is None:
        raise HTTPException(404, "No webhook is set. `PUT /api/v1/webhook` sets one.")
    return webhook
