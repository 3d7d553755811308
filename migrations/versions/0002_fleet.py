"""Scoped tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("scopes", sa.Text, nullable=False, server_default="admin"))
    op.add_column("tokens", sa.Column("revoked", sa.DateTime))
