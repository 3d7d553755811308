"""Tokens, runs, their events, and their losses by library."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_Columns = dict[str, sa.types.TypeEngine[Any]]


def upgrade() -> None:
    op.create_table(
        "tokens",
        sa.Column("digest", sa.String(64)),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("created", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_tokens"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.String(64)),
        sa.Column("started", sa.DateTime),
        sa.Column("listed", sa.DateTime, nullable=False),
        sa.Column("host", sa.Text),
        sa.Column("summary", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
    )
    op.create_index("ix_runs_started", "runs", ["started"])
    op.create_index("ix_runs_host", "runs", ["host"])
    op.create_index("ix_runs_listed_id", "runs", ["listed", "id"])

    _table_of_run("labels", key={"name": sa.Text()}, rest={"value": sa.Text()})
    op.create_index("ix_labels_name_value", "labels", ["name", "value"])
    _table_of_run("batches", key={"sender": sa.String(64), "sequence": sa.BigInteger()}, rest={})
    _table_of_run(
        "events",
        key={"type": sa.String(32), "subject": sa.String(64)},
        rest={"rank": sa.BigInteger(), "body": sa.Text()},
    )
    kinds = ("definite", "indirect", "possible", "reachable", "live")
    _table_of_run(
        "losses",
        key={"library": sa.Text(), "space": sa.String(16)},
        rest={f"{kind}_{unit}": sa.BigInteger() for kind in kinds for unit in ("bytes", "blocks")},
    )


def _table_of_run(name: str, key: _Columns, rest: _Columns) -> None:
    op.create_table(
        name,
        sa.Column("run_id", sa.String(64)),
        *(sa.Column(column, type_, nullable=False) for column, type_ in (key | rest).items()),
        sa.PrimaryKeyConstraint("run_id", *key, name=f"pk_{name}"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=f"fk_{name}_run_id", ondelete="CASCADE"),
    )
