"""The store. Each thread has a connection of its own, and readers never wait for the writer."""

from __future__ import annotations

import re
import sqlite3
import stat
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from graticule.core.conversation import Message
from graticule.store import retention
from graticule.store.audit import Audit, checkpoint_in
from graticule.store.blobs import PAGE, Blobs, Manifest, chunks, manifests
from graticule.store.memory import Scope
from graticule.store.migrations import migrate
from graticule.store.records import (
    Archived,
    JournalEntry,
    Record,
    Row,
    Splice,
    StoreError,
    Summary,
    Transaction,
)

T = TypeVar("T")
FILE = "graticule.db"
_PRAGMAS = (
    "auto_vacuum = INCREMENTAL", "journal_mode = WAL", "synchronous = NORMAL", "secure_delete = FAST",
    "wal_autocheckpoint = 256", "journal_size_limit = 1048576",
)  # fmt: skip
_MESSAGE = (
    "substr(lower(hex(key)), 1, 10), role, coalesce(exact, CAST(messages.text AS BLOB)), conversation, time"
)


def spellings(text: str) -> tuple[str, bytes | None]:
    """As a database can search it, and as it really is if that differs: NUL and lone surrogates must come back."""
    plain = (text if text.isascii() else text.encode("utf-8", "replace").decode()).replace("\0", " ")
    return plain, None if plain == text else text.encode("utf-8", "surrogatepass")


class Store:
    def __init__(
        self,
        folder: Path,
        *,
        create: bool = True,
        text: bool = True,
        audit: bool = False,
        audit_key: Path | None = None,
    ) -> None:
        self.path, self.audit_key = folder / FILE, audit_key or folder / "graticule.key"
        self.keeps_text, self._audit = text, Audit(self.audit_key, begin=audit)
        self._local = threading.local()
        self._connections: list[sqlite3.Connection] = []
        if not create and not self.path.is_file():
            raise StoreError(f"nothing has been logged in {folder}; pass the --data-dir that the proxy uses")
        if create:
            try:
                _make_private(folder, self.path)
            except OSError as error:
                raise StoreError(f"cannot use {folder} as the data folder: {error.strerror}") from None
        try:
            with self.db() as db:
                migrate(db)
            if create:
                with self.db("IMMEDIATE") as db:
                    self._audit.open(db)
        except StoreError:
            self.close()
            raise

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()

    @contextmanager
    def db(self, begin: Literal["IMMEDIATE", "DEFERRED"] | None = None) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._local, "db"):
                db = sqlite3.connect(self.path, timeout=2, isolation_level=None, check_same_thread=False)
                self._connections.append(db)
                for pragma in _PRAGMAS[0 if not self.path.stat().st_size else 1 :]:
                    db.execute(f"PRAGMA {pragma}")
                self._local.db = db
            with self._local.db as db:
                if begin:
                    db.execute(f"BEGIN {begin}")
                yield db
        except (sqlite3.Error, OSError, zlib.error, msgspec.DecodeError) as error:
            raise StoreError(f"{self.path}: {error}") from error

    def save(self, transaction: Transaction) -> None:
        """A second transaction under the same id, after a retry, replaces the first."""
        if not self.keeps_text:
            transaction = replace(transaction, messages=(), original=None, rewritten=None, expanded=None)
        record, caller = self._loggable(transaction.record), transaction.caller
        with self.db("IMMEDIATE") as db:
            blobs = Blobs(db, caller)
            pages, new = blobs.put([msgspec.json.encode(page) for page in chunks(transaction.rows, PAGE)])
            for page, messages in zip(pages, chunks(transaction.messages, PAGE), strict=False):
                if page in new:
                    _archive(db, caller, record, messages)
            original, rewritten, expanded = (
                blobs.put_body(b) if b else None
                for b in (transaction.original, transaction.rewritten, transaction.expanded)
            )
            changing = {
                "record": msgspec.json.encode(record),
                "manifest": msgspec.msgpack.encode(
                    Manifest(pages, original, rewritten, expanded, transaction.journal_key)
                ),
                **record.columns(),
            }
            values = {
                "id": record.id,
                "time": record.time,
                "caller": caller,
                "conversation": record.conversation,
                **changing,
            }
            db.execute(
                f"INSERT INTO requests ({', '.join(values)}) VALUES ({', '.join('?' * len(values))}) "
                f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in changing)}",
                list(values.values()),
            )
            self._audit.written(db, "request", [record.id])
            self._write_journal(db, record, transaction.journal)
            if transaction.policy:
                owner = f"{caller} {record.scope}" if record.scope else ""
                query = "INSERT INTO policies VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
                if db.execute(query, (*transaction.policy, owner)).rowcount:
                    self._audit.written(db, "policy", [transaction.policy[0]])

    def finish(self, record: Record, journal: Mapping[bytes, msgspec.Struct]) -> None:
        """Store what only the reply could tell: its status, usage and duration, and what it taught."""
        record = self._loggable(record)
        with self.db("IMMEDIATE") as db:
            values = {"record": msgspec.json.encode(record), **record.columns()}
            assignments = ", ".join(f"{name} = ?" for name in values)
            db.execute(f"UPDATE requests SET {assignments} WHERE id = ?", [*values.values(), record.id])
            self._audit.written(db, "request", [record.id])
            self._write_journal(db, record, journal)

    def note(self, record: Record, journal: Mapping[bytes, msgspec.Struct]) -> None:
        """Add to the journal of a request's conversation, unless that has been forgotten meanwhile."""
        with self.db("IMMEDIATE") as db:
            if db.execute("SELECT 1 FROM requests WHERE id = ?", (record.id,)).fetchone():
                self._write_journal(db, record, journal)

    def takes(self, entry: msgspec.Struct) -> bool:
        return self.keeps_text or not isinstance(entry, Splice | Summary)

    def _loggable(self, record: Record) -> Record:
        return record if self.keeps_text else record.without_text()

    def _write_journal(
        self, db: sqlite3.Connection, record: Record, entries: Mapping[bytes, msgspec.Struct]
    ) -> None:
        db.executemany(
            "INSERT INTO journal VALUES (?, ?, ?, ?) "
            "ON CONFLICT (prefix) DO UPDATE SET used = excluded.used, entry = excluded.entry",
            [
                (key, record.conversation, record.time, msgspec.json.encode(e))
                for key, e in entries.items()
                if self.takes(e)
            ],
        )

    def journal(self, keys: Sequence[bytes], kind: type[T]) -> dict[bytes, T]:
        query = f"SELECT prefix, entry FROM journal WHERE prefix IN ({','.join('?' * len(keys))})"
        with self.db() as db:
            return {key: msgspec.json.decode(entry, type=kind) for key, entry in db.execute(query, keys)}

    def policy(self, fingerprint: str) -> bytes | None:
        with self.db() as db:
            row = db.execute("SELECT policy FROM policies WHERE fingerprint = ?", (fingerprint,)).fetchone()
        return row[0] if row else None

    def records(self, *, after: int = 0, last: int = -1, conversation: str = "") -> list[tuple[int, Record]]:
        """In order of arrival, each with its sequence number."""
        query = "SELECT seq, record FROM requests WHERE seq > ? AND instr(conversation, ?) = 1 ORDER BY seq DESC LIMIT ?"
        with self.db() as db:
            rows = db.execute(query, (after, conversation, last)).fetchall()
            return [(seq, msgspec.json.decode(record, type=Record)) for seq, record in reversed(rows)]

    def find(self, prefix: str) -> list[Record]:
        """The requests whose id starts with this."""
        with self.db() as db:
            rows = db.execute(
                "SELECT record FROM requests WHERE id >= ?1 AND id < ?1 || '~' LIMIT 5", (prefix,)
            )
            return [msgspec.json.decode(record, type=Record) for (record,) in rows]

    def latest(self, name: str, caller: str | None = None) -> Record | None:
        """The request with this id, or the last of the conversation with this id."""
        query = (
            "SELECT record FROM requests WHERE (id = ? OR (conversation = ? AND parent IS NULL)) "
            "AND caller = coalesce(?, caller) AND conversation <> '' ORDER BY seq DESC LIMIT 1"
        )
        with self.db() as db:
            row = (
                db.execute(query, (name, name, caller)).fetchone()
                if name.isalnum() and name.isascii()
                else None
            )
            return msgspec.json.decode(row[0], type=Record) if row else None

    def rows(self, request_id: str) -> list[Row]:
        with self.db("DEFERRED") as db:
            blobs, manifest = _manifest(db, request_id)
            return [
                row for page in manifest.rows for row in msgspec.json.decode(blobs.get(page), type=list[Row])
            ]

    def bodies(self, request_id: str, *, expanded: bool = False) -> tuple[bytes | None, bytes | None]:
        """The original, with its inner rounds if `expanded`, and the rewritten request, byte for byte."""
        with self.db("DEFERRED") as db:
            blobs, manifest = _manifest(db, request_id)
            layout = (expanded and manifest.expanded) or manifest.original
            original = blobs.get_body(layout) if layout else None
            return original, blobs.get_body(manifest.rewritten) if manifest.rewritten else original

    def terms(self, request_id: str) -> JournalEntry | None:
        """Those under which this request's history was last folded."""
        with self.db() as db:
            key = _manifest(db, request_id)[1].journal_key
        return self.journal([key], JournalEntry).get(key) if key else None

    def recall(self, handle: str) -> list[Archived]:
        """The distinct messages whose handle starts with these hex digits."""
        bounds = [bytes.fromhex(handle.ljust(64, digit)) for digit in "0f"]
        with self.db() as db:
            query = f"SELECT {_MESSAGE} FROM messages WHERE key BETWEEN ? AND ? GROUP BY key LIMIT 5"
            return list(map(_archived, db.execute(query, bounds)))

    def search(self, text: str, limit: int) -> list[Archived]:
        """Messages with all these words, best first; failing that, with this text inside a word."""
        words = " ".join(f'"{word}"' for word in re.findall(r"[^\W_]+", text))
        by_word = (
            f"SELECT {_MESSAGE} FROM message_words JOIN messages ON id = message_words.rowid "
            "WHERE message_words MATCH ?1 ORDER BY instr(lower(messages.text), lower(?2)) = 0, rank LIMIT ?3"
        )
        by_part = (
            f"SELECT {_MESSAGE} FROM messages WHERE instr(lower(text), lower(?)) ORDER BY id DESC LIMIT ?"
        )
        with self.db() as db:
            db.execute("INSERT INTO message_words (rowid, text) SELECT * FROM unindexed")
            found = db.execute(by_word, (words, text, limit)).fetchall() if words else []
            return list(map(_archived, found or db.execute(by_part, (text, limit))))

    def size(self) -> int:
        with self.db() as db:
            return retention.used_bytes(db)

    def expire(self, *, before: float, max_bytes: int) -> int:
        """Remove the records older than `before`, then the oldest until the rest fit. Returns how many."""
        removed = 0
        while True:
            with self.db("IMMEDIATE") as db:
                removed += (more := retention.expire_some(db, self._audit, before, max_bytes))
            if not more:
                break
        if removed:
            with self.db() as db:
                db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
        return removed

    @contextmanager
    def scope(self, caller: str, name: str, *, writing: bool = False) -> Iterator[Scope]:
        with self.db("IMMEDIATE" if writing else "DEFERRED") as db:
            yield Scope(db, self._audit, caller, name)

    def scopes(self) -> list[tuple[str, str]]:
        """Each as its caller and its name."""
        with self.db() as db:
            return list(db.execute("SELECT DISTINCT caller, scope FROM memories"))

    def forget_conversation(self, conversation: str) -> int:
        with self.db("IMMEDIATE") as db:
            removed = retention.forget(db, self._audit, "conversation = ?", (conversation,))
        self._scrub()
        return removed

    def forget_scope(self, caller: str, name: str) -> int:
        """The requests that drew on it and their policies go too, since they quote it."""
        with self.db("IMMEDIATE") as db:
            scope = Scope(db, self._audit, caller, name)
            removed = scope.delete([memory.id for memory in scope.entries()])
            removed += retention.forget(db, self._audit, "caller = ? AND scope = ?", (caller, name))
            policies = db.execute(
                "DELETE FROM policies WHERE owner = ? RETURNING fingerprint", (f"{caller} {name}",)
            )
            self._audit.removed(db, "policy", [fingerprint for (fingerprint,) in policies.fetchall()])
        if removed:
            self._scrub()
        return removed

    def _scrub(self) -> None:
        """Deleted rows linger in free pages and in the write-ahead log until the file is rebuilt."""
        with self.db() as db:
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(
                    "the rows are deleted, but a reader keeps a copy in the write-ahead log until it ends"
                )

    def is_audited(self) -> bool:
        with self.db() as db:
            return checkpoint_in(db) is not None


def _archive(db: sqlite3.Connection, caller: str, record: Record, messages: Sequence[Message]) -> None:
    query = f"SELECT key FROM messages WHERE caller = ? AND key IN ({','.join('?' * len(messages))})"
    known = {key for (key,) in db.execute(query, (caller, *(message.key for message in messages)))}
    new = (message for message in messages if message.key not in known)
    db.executemany(
        "INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        [
            (caller, m.key, m.role.value, record.conversation, record.time, *spellings(m.readable))
            for m in new
        ],
    )


def _make_private(folder: Path, database: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that also holds other things is not ours to close. SQLite gives its side files this mode.
    if (
        all(path.name.startswith("graticule.") for path in folder.iterdir())
        and not folder.stat().st_mode & stat.S_ISVTX
    ):
        folder.chmod(0o700)
    database.touch(mode=0o600)


def _manifest(db: sqlite3.Connection, request_id: str) -> tuple[Blobs, Manifest]:
    row = db.execute("SELECT caller, manifest FROM requests WHERE id = ?", (request_id,)).fetchone()
    if row is None:
        raise StoreError(f"request {request_id} is no longer in the log")
    return Blobs(db, row[0]), manifests.decode(row[1])


def _archived(row: tuple[str, str, bytes, str, float]) -> Archived:
    handle, role, text, conversation, time = row
    return Archived(handle, role, text.decode("utf-8", "surrogatepass"), conversation, time)
