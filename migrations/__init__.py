"""Alembic migrations, installed as `leakledger_migrations`."""
