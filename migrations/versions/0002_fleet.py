"""Scoped tokens, running tallies, sums by period, samples, traces and jobs."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_Columns = dict[str, sa.types.TypeEngine[Any]]


def upgrade() -> None:
    op.add_column("tokens", sa.Column("scopes", sa.Text, nullable=False, server_default="admin"))
    op.add_column("tokens", sa.Column("revoked", sa.DateTime))
    op.add_column("batches", sa.Column("following", sa.BigInteger, nullable=False, server_default="0"))
    _runs()
    _loss_sums()

    id, big, text = sa.String(64), sa.BigInteger(), sa.Text()
    _table_of_run("sites", key={"id": id}, rest={"space": sa.String(16), "library": text})
    _table_of_run(
        "processes",
        key={"id": id},
        rest={"share": text, "waiting": sa.Boolean()},
        optional={"losses": text, "rank": big, "first_sample": big, "last_sample": big},
    )
    _table_of_run(
        "samples",
        key={"process": id, "time": big, "number": big},
        rest={"tier": sa.SmallInteger(), "libraries": text, "sites": sa.LargeBinary()},
    )
    op.create_index("ix_samples_tier_time", "samples", ["tier", "time"])
    _table_of_run(
        "steps",
        key={"time": big, "process": id, "number": big},
        rest={"freed": sa.Boolean(), "address": big, "bytes": big},
        optional={"site": id},
    )
    op.create_index("ix_steps_run_id_address", "steps", ["run_id", "address"])
    if op.get_bind().dialect.name == "postgresql":
        _storage()


def _runs() -> None:
    op.add_column("runs", sa.Column("tally", sa.Text))
    op.add_column("runs", sa.Column("updated", sa.DateTime))
    op.add_column("runs", sa.Column("job", sa.Text))
    op.add_column("runs", sa.Column("largest_traced", sa.BigInteger))
    op.create_index("ix_runs_job_listed_id", "runs", ["job", "listed", "id"])
    job = "SELECT value FROM labels WHERE run_id = runs.id AND name = 'job' AND value <> ''"
    now = sa.bindparam("now", datetime.now(UTC).replace(tzinfo=None), sa.DateTime)
    op.execute(sa.text(f"UPDATE runs SET updated = :now, job = ({job})").bindparams(now))


def _loss_sums() -> None:
    op.add_column("losses", sa.Column("summed", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index(
        "ix_losses_run_id",
        "losses",
        ["run_id"],
        sqlite_where=sa.text("summed = 0"),
        postgresql_where=sa.text("NOT summed"),
    )
    kinds = ("definite", "indirect", "possible", "reachable", "live")
    halves = [f"{k}_{unit}_{half}" for k in kinds for unit in ("bytes", "blocks") for half in ("high", "low")]
    op.create_table(
        "loss_sums",
        sa.Column("days", sa.Integer),
        sa.Column("period", sa.Integer),
        sa.Column("library", sa.Text),
        sa.Column("space", sa.String(16)),
        sa.Column("kinds", sa.Integer),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("runs", *halves)),
        sa.PrimaryKeyConstraint("days", "period", "library", "space", "kinds", name="pk_loss_sums"),
    )


def _storage() -> None:
    # These are compressed already.
    op.execute("ALTER TABLE samples ALTER COLUMN sites SET STORAGE EXTERNAL")
    # Room on the page lets the rows that every batch rewrites change without touching their indexes.
    for table in ("runs", "processes", "losses", "loss_sums", "batches"):
        op.execute(f"ALTER TABLE {table} SET (fillfactor = 85)")
    offered = "SELECT 'lz4' = ANY(enumvals) FROM pg_settings WHERE name = 'default_toast_compression'"
    if op.get_bind().scalar(sa.text(offered)):
        op.execute("ALTER TABLE events ALTER COLUMN body SET COMPRESSION lz4")


def _table_of_run(name: str, key: _Columns, rest: _Columns, optional: _Columns | None = None) -> None:
    op.create_table(
        name,
        sa.Column("run_id", sa.String(64)),
        *(sa.Column(column, type_, nullable=False) for column, type_ in (key | rest).items()),
        *(sa.Column(column, type_) for column, type_ in (optional or {}).items()),
        sa.PrimaryKeyConstraint("run_id", *key, name=f"pk_{name}"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=f"fk_{name}_run_id", ondelete="CASCADE"),
    )
