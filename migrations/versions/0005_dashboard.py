"""The dashboard's sessions, and losses by whose they are."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("token", sa.String(64), nullable=False),
        sa.Column("key", sa.String(64)),
        sa.Column("expires", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sessions"),
        sa.ForeignKeyConstraint(["token"], ["tokens.digest"], name="fk_sessions_token", ondelete="CASCADE"),
    )
    op.create_table(
        "party_losses",
        sa.Column("run_id", sa.String(64), nullable=False),
        sa.Column("library", sa.Text, nullable=False),
        sa.Column("space", sa.String(16), nullable=False),
        sa.Column("side", sa.String(16), nullable=False),
        sa.Column("started", sa.BigInteger, nullable=False),
        sa.Column("definite", sa.BigInteger, nullable=False),
        sa.Column("possible", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "library", "space", "side", name="pk_party_losses"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_party_losses_run_id", ondelete="CASCADE"),
    )
    op.create_index("ix_party_losses_started", "party_losses", ["started"])
