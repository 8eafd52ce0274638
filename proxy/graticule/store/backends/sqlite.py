"""One file, for one host. Readers never wait for the writer."""

from __future__ import annotations

import sqlite3
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from graticule.store.backends import Connection, Mode
from graticule.store.records import StoreError

FILE = "graticule.db"
_READ_SECONDS = 2
"""Only a checkpoint, a recovery or another program's exclusive lock makes a reader wait at all."""
_PRAGMAS = (
    "synchronous = NORMAL",
    "secure_delete = FAST",
    "temp_store = MEMORY",
    "journal_size_limit = 4194304",
)


class SQLite:
    dialect = "sqlite"
    types: Mapping[str, str] = {
        "text": "TEXT",
        "bytes": "BLOB",
        "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "number": "INTEGER PRIMARY KEY",
    }
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)
    upkeep_seconds = 5.0

    def __init__(self, folder: Path, lock_timeout: float, *, create: bool) -> None:
        self._path, self._lock_timeout = folder / FILE, lock_timeout
        self.name = str(self._path)
        if create:
            make_private(folder)
        elif not self._path.is_file():
            raise StoreError(f"nothing has been logged in {folder}; pass the --data-dir that the proxy uses")

    def connect(self) -> Connection:
        if not self._path.exists():
            # SQLite gives its side files the same mode.
            self._path.touch(mode=0o600)
        db = sqlite3.connect(
            self._path,
            min(_READ_SECONDS, self._lock_timeout),
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
        )
        try:
            if not self._path.stat().st_size:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.lock_timeout = self._lock_timeout
            # This switch ignores the busy timeout, and two processes that start on a new file both make it.
            _insist(db, "PRAGMA journal_mode = WAL", _READ_SECONDS)
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
        except BaseException:
            db.close()
            raise
        return db


class _Connection(sqlite3.Connection):
    lock_timeout: float

    def begin(self, mode: Mode, *, urgent: bool) -> None:
        if mode is Mode.SNAPSHOT:
            self.execute("BEGIN")
        elif mode.writes:
            _insist(self, "BEGIN IMMEDIATE", self.lock_timeout)

    def is_alive(self) -> bool:
        return True

    def lock_audit(self) -> bool:
        return False

    def version(self) -> int:
        return self._pragma("user_version")

    def set_version(self, version: int) -> None:
        self.execute(f"PRAGMA user_version = {version}")

    def used_bytes(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * self._pragma("page_size")

    def with_words(self, words: Sequence[str]) -> tuple[str, Sequence[str]]:
        if self.execute("SELECT 1 FROM unindexed LIMIT 1").fetchall():
            # A store that is full or locked can still be searched, short of its newest messages.
            with suppress(sqlite3.OperationalError):
                self.execute("INSERT INTO message_words (rowid, text) SELECT * FROM unindexed")
        query = "SELECT rowid AS id, rank FROM message_words WHERE message_words MATCH ?"
        return query, [" ".join(f'"{word}"' for word in words)]

    def drop_words(self) -> None:
        # The index keeps what was deleted until it is merged.
        self.execute("INSERT INTO message_words (message_words) VALUES ('optimize')")

    def shrink(self) -> None:
        self.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def scrub(self) -> None:
        # Deleted rows linger in free pages and in the write-ahead log until the file is rebuilt.
        self.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
        if self._pragma("wal_checkpoint(TRUNCATE)"):
            raise StoreError(
                "the rows are deleted, but a reader keeps a copy in the write-ahead log until it ends"
            )

    def _pragma(self, name: str) -> int:
        return int(self.execute(f"PRAGMA {name}").fetchone()[0])


def _insist(db: sqlite3.Connection, statement: str, seconds: float) -> None:
    """Tries again while the database is busy."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            db.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def make_private(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that also holds other things is not ours to close.
        is_ours = all(path.name.startswith("graticule.") for path in folder.iterdir())
        if is_ours and not folder.stat().st_mode & stat.S_ISVTX:
            folder.chmod(0o700)
    except OSError as error:
        raise StoreError(f"cannot use {folder} as the data folder: {error.strerror}") from None
