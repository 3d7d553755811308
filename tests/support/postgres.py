"""A throwaway PostgreSQL cluster, which listens only on a socket in its own folder."""

import importlib.util
import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.tools import missing


def _programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found or missing("PostgreSQL (Debian's postgresql package)")).resolve().parent


def _account():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def cluster(settings="-c fsync=off"):
    """Yield a function that creates an empty database and returns its URL."""
    programs, account = _programs(), _account()
    if not importlib.util.find_spec("psycopg"):
        missing("psycopg (the postgres extra)")
    import psycopg

    # Not under pytest's folder, which another account cannot enter and whose path is long for a socket.
    with tempfile.TemporaryDirectory(prefix="leakledger-pg-", dir="/tmp") as folder:
        if account:
            os.chown(folder, account["user"], account["group"])

        def call(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **account)

        def create():
            name = f"test_{os.urandom(6).hex()}"
            with psycopg.connect(host=folder, port=5432, user="postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"postgresql://postgres@/{name}?host={folder}&port=5432"

        call("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        # A zone far from UTC, to show that no answer depends on it.
        options = f"-h '' -k {folder} -p 5432 -c timezone=Asia/Kathmandu {settings}"
        call("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            yield create
        finally:
            call("pg_ctl", "stop", "-m", "immediate")
