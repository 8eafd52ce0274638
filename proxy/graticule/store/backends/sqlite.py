"""One file, for one host. Readers never wait for the writer."""

from __future__ import annotations

import sqlite3
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from graticule.store.backends import Connection, Mode
from graticule.store.records import StoreError

FILE = "graticule.db"
_READ_SECONDS = 2
"""Only a checkpoint, a recovery or another program's exclusive lock makes a reader wait at all."""
_LOG_BYTES = 4 * 2**20
_STEP_PAGES = 128
_PRAGMAS = (
    "synchronous = NORMAL",
    "secure_delete = FAST",
    "temp_store = MEMORY",
    f"journal_size_limit = {_LOG_BYTES}",
    "wal_autocheckpoint = 0",
)


class SQLite:
    dialect = "sqlite"
    types: Mapping[str, str] = {
        "text": "TEXT",
        "bytes": "BLOB",
        "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "number": "INTEGER PRIMARY KEY",
        "clustered": "WITHOUT ROWID",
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
            factory=_SqliteConnection,
        )
        try:
            if not self._path.stat().st_size:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.path, db.log_path, db.lock_timeout = self._path, Path(f"{self._path}-wal"), self._lock_timeout
            # This switch ignores the busy timeout, and two processes that start on a new file both make it.
            _insist(db, "PRAGMA journal_mode = WAL", _READ_SECONDS)
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
        except BaseException:
            db.close()
            raise
        return db


class _SqliteConnection(sqlite3.Connection):
    path: Path
    log_path: Path
    lock_timeout: float
    _is_writing = False

    def begin(self, mode: Mode, *, urgent: bool) -> None:
        self._is_writing = mode.writes
        if mode is Mode.SNAPSHOT:
            self.execute("BEGIN")
        elif mode.writes:
            _insist(self, "BEGIN IMMEDIATE", self.lock_timeout)

    def commit(self) -> None:
        super().commit()
        # What is committed is safe in the log, so a checkpoint that fails can be left to the next writer.
        with suppress(sqlite3.OperationalError, FileNotFoundError):
            if self._is_writing and self._log_bytes() > _LOG_BYTES:
                self._checkpoint()

    def _checkpoint(self) -> None:
        """Under the write lock, which SQLite's own checkpoints do without.

        Before 3.51.3, a commit that restarts the log just as another connection begins a checkpoint can be
        lost, and the file corrupted. A connection cannot checkpoint within its transaction, so this takes two.
        """
        self.execute("BEGIN IMMEDIATE")
        try:
            with closing(sqlite3.connect(self.path, _READ_SECONDS)) as other:
                other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        finally:
            self.rollback()

    def _log_bytes(self) -> int:
        return self.log_path.stat().st_size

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

    def merge_words(self, *, begin: bool) -> bool:
        # A negative number of pages starts to merge all segments. One change is the command itself.
        changes, pages = self.total_changes, -1 if begin else _STEP_PAGES // 4
        self.execute("INSERT INTO message_words (message_words, rank) VALUES ('merge', ?)", (pages,))
        return self.total_changes - changes > 1

    def shrink(self) -> bool:
        free = self._pragma("freelist_count")
        # The driver runs this pragma only as far as its first page.
        for _ in range(min(free, _STEP_PAGES)):
            self.execute("PRAGMA incremental_vacuum(1)").close()
        return 0 < self._pragma("freelist_count") < free

    def empty_log(self) -> bool:
        """The first commit after a full checkpoint starts the log again, and cuts the file to the limit."""
        self._checkpoint()
        self.execute("PRAGMA journal_size_limit = 0")
        try:
            self.set_version(self.version())
        finally:
            self.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        return self._log_bytes() < 2 * self._pragma("page_size")

    def scrub(self) -> None:
        # Deleted rows linger in free pages and in the write-ahead log until the file is rebuilt.
        self.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
        deadline = time.monotonic() + _READ_SECONDS
        while not self.empty_log():
            if time.monotonic() > deadline:
                raise StoreError(
                    "the rows are deleted, but a reader keeps a copy in the write-ahead log until it ends"
                )
            time.sleep(0.01)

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
