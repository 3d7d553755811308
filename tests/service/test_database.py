import subprocess
import sys
from contextlib import closing

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from leakledger_service.app import create_app
from leakledger_service.database import Database
from leakledger_service.errors import SetupError
from leakledger_service.sql import metadata
from support.service import in_thread

MIGRATE_ON_CUE = """
import sys
from leakledger_service.database import Database
database = Database(sys.argv[1])
print(flush=True)
sys.stdin.read()
database.migrate()
"""


def test_the_migrations_build_the_tables_that_the_code_declares(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_services_can_migrate_at_once(new_url):
    command = [sys.executable, "-c", MIGRATE_ON_CUE, new_url()]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    for process in processes:
        with process.stdout:
            process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]


def test_a_database_from_a_later_version_is_left_alone(new_url):
    with closing(Database(new_url())) as database:
        database.migrate()
        with database.writing() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(SetupError, match="upgrade LeakLedger"):
            database.migrate()


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("nonsense", "malformed"),
        ("postgresql://u:hunter2@host:port/name", "malformed"),
        ("mysql://u:hunter2@host/name", "not a supported database"),
        ("sqlite://", "in memory"),
        ("sqlite:///{folder}/absent/x.db", "cannot create"),
        ("sqlite:///{folder}/text", "not a database"),
        ("postgresql://u:hunter2@/name?host={folder}&password=hunter2", "cannot use the database|psycopg"),
    ],
)
def test_an_unusable_database_gets_one_line_without_its_password(url, message, tmp_path):
    (tmp_path / "text").write_text("Not a database. " * 100)
    with pytest.raises(SetupError, match=message) as caught:
        Database(url.format(folder=tmp_path)).migrate()
    assert "hunter2" not in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_database_that_has_gone_asks_callers_to_come_back(tmp_path):
    (tmp_path / "disk").mkdir()
    database = Database(f"sqlite:///{tmp_path}/disk/x.db")
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    options = {"headers": {"Authorization": "Bearer any"}, "trust_env": False, "timeout": 60}
    with in_thread(create_app(database)) as url:
        for response in (
            httpx.get(f"{url}/healthz", **options),
            httpx.post(f"{url}/api/v1/events", **options),
        ):
            assert response.status_code == 503
            assert "Retry-After" in response.headers
