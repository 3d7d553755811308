"""Issues across runs, their reviews, and the webhook with its outbox."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_Columns = dict[str, sa.types.TypeEngine[Any]]

_ID, _WORD, _DIGEST = sa.String(64), sa.String(16), sa.String(20)
_TEXT, _TIME, _COUNT, _FLAG = sa.Text(), sa.DateTime(), sa.BigInteger(), sa.Boolean()
_SIZES: _Columns = {"bytes": _COUNT, "blocks": _COUNT, "faults": _COUNT}
_SEEN: _Columns = {
    "detection": _WORD,
    "runs": _COUNT,
    "first_seen": _TIME,
    "last_seen": _TIME,
    "last_run": _ID,
}


def upgrade() -> None:
    _table(
        "audits",
        key={"run_id": _ID},
        required={
            "workload": _TEXT,
            "source": _WORD,
            "started": _TIME,
            "conclusive": _FLAG,
            "versions": _TEXT,
            "warned": _FLAG,
        },
        optional={"job": _TEXT, "host": _TEXT, "ended": _TIME, "full_at": _TIME},
        owner=("run_id", "runs.id"),
        indexes=["full_at", "workload conclusive started"],
    )
    _table(
        "sightings",
        key={"run_id": _ID, "fingerprint": _ID},
        required={"workload": _TEXT, "started": _TIME, **_SIZES, "digest": _DIGEST},
        owner=("run_id", "audits.run_id"),
        indexes=["fingerprint workload started run_id", "fingerprint started run_id"],
    )
    _table(
        "tracks",
        key={"fingerprint": _ID, "workload": _TEXT},
        required=_SEEN,
        optional={"resolved": _TIME, "resolved_by": _ID, "trend": _WORD},
        owner=("last_run", "audits.run_id"),
        indexes=["last_run", "workload resolved"],
    )
    sorts = ("last_seen", "first_seen", "bytes", "blocks", "runs")
    _table(
        "issues",
        key={"fingerprint": _ID},
        required={**_SEEN, **_SIZES, "workloads": sa.Integer(), "digest": _DIGEST},
        optional={"resolved": _TIME, "regressed_in": _ID, "trend": _WORD},
        owner=("last_run", "audits.run_id"),
        indexes=[
            "last_run",
            "detection last_seen fingerprint",
            *(f"{column} fingerprint" for column in sorts),
        ],
    )
    _table(
        "descriptions",
        key={"fingerprint": _ID},
        required={
            "kind": sa.String(32),
            "library": _TEXT,
            "responsible": _WORD,
            "suppressed": _FLAG,
            "words": _TEXT,
            "brief": _TEXT,
            "body": _TEXT,
        },
        optional={"space": _WORD},
        owner=("fingerprint", "issues.fingerprint"),
        indexes=["kind", "library"],
    )
    _table(
        "reviews",
        key={"fingerprint": _ID},
        required={"state": _WORD, "note": _TEXT, "reviewer": _TEXT, "time": _TIME},
    )
    _table(
        "webhooks",
        key={"id": sa.Integer()},
        required={"url": _TEXT, "secret": _TEXT, "events": _TEXT, "full_within_seconds": sa.Double()},
    )
    _table(
        "notices",
        key={"id": _DIGEST},
        required={
            "event": sa.String(32),
            "body": _TEXT,
            "created": _TIME,
            "state": _WORD,
            "attempts": sa.Integer(),
        },
        optional={"due": _TIME, "error": _TEXT},
        indexes=["due", "created id"],
    )


def _table(
    name: str,
    key: _Columns,
    required: _Columns,
    optional: _Columns | None = None,
    owner: tuple[str, str] | None = None,
    indexes: list[str] | None = None,
) -> None:
    """`owner` is a column and the row that it refers to, with which this row is deleted."""
    constraints: list[sa.Constraint] = [sa.PrimaryKeyConstraint(*key, name=f"pk_{name}")]
    if owner:
        column, target = owner
        constraints.append(
            sa.ForeignKeyConstraint([column], [target], name=f"fk_{name}_{column}", ondelete="CASCADE")
        )
    op.create_table(
        name,
        *(sa.Column(column, type_, nullable=False, autoincrement=False) for column, type_ in key.items()),
        *(sa.Column(column, type_, nullable=False) for column, type_ in required.items()),
        *(sa.Column(column, type_) for column, type_ in (optional or {}).items()),
        *constraints,
    )
    for columns in map(str.split, indexes or ()):
        op.create_index("_".join(["ix", name, *columns]), name, columns)
