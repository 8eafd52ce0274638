"""Fixtures for a real PostgreSQL, on loopback and in a temporary folder."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "hunter2-of-the-store"
_SETTINGS = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=16MB")


def until(condition, seconds=30):
    """The first true value that it gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._data = programs, folder / "data"
        # It refuses to run as root.
        self._as = {"cwd": folder, "user": "postgres" if os.geteuid() == 0 else None}
        if self._as["user"]:
            shutil.chown(folder, "postgres")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._log = folder / "log"
        self._run(
            "initdb", "--no-sync", "--auth=trust", "--username=graticule", "--encoding=UTF8", "--no-locale"
        )

    def start(self):
        options = " ".join(f"-c {setting}" for setting in (*_SETTINGS, f"port={self.port}"))
        self._run("pg_ctl", "start", "--log", self._log, "--options", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    @contextmanager
    def away(self):
        self.crash()
        try:
            yield
        finally:
            self.start()

    def url(self, database="postgres"):
        return f"postgresql://graticule:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, query):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as db:
            cursor = db.execute(query)
            return cursor.fetchall() if cursor.description else None

    def new_store(self):
        """A schema, which is made much sooner than a database."""
        self.execute(f"CREATE SCHEMA {(name := f'test_{secrets.token_hex(4)}')}")
        return f"{self.url()}?options=-csearch_path%3D{name}&application_name={name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self._data, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **self._as)
        assert done.returncode == 0, done.stderr


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg", reason="psycopg is missing: the `postgres` extra installs it")
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL is missing: apt-get install postgresql")
    # Not under pytest's own folder, which other users cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(found[-1].parent, Path(folder))
        server.start()
        yield server
        server.crash()


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request):
    """Of each kind of store in turn. SQLite has none."""
    return request.getfixturevalue("postgres").new_store() if request.param == "postgresql" else None
