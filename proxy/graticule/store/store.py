"""The store, as the rest of the program sees it. Safe to use from several threads and processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from graticule.core.brief import BRIEF
from graticule.store import archive, masking, migrations, redaction, terms
from graticule.store.audit import Audit, checkpoint_in
from graticule.store.backends import Backend, Connection, Mode, marks
from graticule.store.backends.sqlite import SQLite, make_private
from graticule.store.blobs import Blobs, Manifest, decompressed, manifests
from graticule.store.masking import Origin
from graticule.store.memory import Scope
from graticule.store.pool import Pool
from graticule.store.records import (
    Archived,
    JournalEntry,
    Record,
    Row,
    Splice,
    StoreError,
    Summary,
    Transaction,
    Unavailable,
)
from graticule.store.retention import Sweep
from graticule.store.writing import Entries, Writer, add_to_journal, claim

T = TypeVar("T")
_ALL = 2**63 - 1
_NO_ORIGIN = Origin()


class Store:
    def __init__(
        self,
        folder: Path,
        url: str | None = None,
        *,
        create: bool = True,
        required: bool = True,
        text: bool = True,
        audit: bool = False,
        audit_key: Path | None = None,
        connections: int = 8,
        lock_timeout: float = 20,
    ) -> None:
        """With a `url`, the folder holds only the audit key. Unless `required`, the database may be out of order."""
        self.folder = folder
        self.backend = _postgres(url, lock_timeout) if url else SQLite(folder, lock_timeout, create=create)
        self.audit_key, self.keeps_text = audit_key or folder / "graticule.key", text
        self.problem: str | None = None
        """Why the database last failed, until it has been written to again."""
        self._audit, self._pool = Audit(self.audit_key, begin=audit), Pool(self.backend, connections)
        self._writer = Writer(self._audit)
        self._creates, self._is_prepared = create, False
        try:
            if url and create and audit and not audit_key:
                make_private(folder)
            self._prepare(urgent=not required)
        except StoreError as error:
            if required or not isinstance(error, Unavailable):
                self.close()
                raise
            self.problem = str(error)

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def db(self, mode: Mode = Mode.SINGLE, *, urgent: bool = False) -> Iterator[Connection]:
        """`urgent`: a request is waiting, and would rather do without the store than wait long."""
        try:
            if not self._is_prepared:
                self._prepare(urgent=urgent)
            with self._pool.session(mode, urgent=urgent) as db:
                yield db
        except Unavailable as error:
            # What comes back may be a new, empty database.
            self.problem, self._is_prepared = str(error), False
            raise
        if mode.writes:
            self.problem = None

    def _prepare(self, *, urgent: bool) -> None:
        """Takes the writers' lock only if there is something to change."""
        with self._pool.session(Mode.SNAPSHOT, urgent=urgent) as db:
            is_behind = bool(migrations.pending(db))
            if not (self._creates or db.version()):
                raise StoreError(f"nothing has been logged in {self.backend.name}")
            is_behind = is_behind or (self._creates and self._audit.is_due(db))
        if is_behind:
            with self._pool.session(Mode.EXCLUSIVE, urgent=False) as db:
                migrations.migrate(db, self.backend)
                if self._creates and self._audit.is_due(db):
                    self._audit.begin(db)
        self._is_prepared = True

    def save(self, transaction: Transaction) -> None:
        """A second transaction under the same id, after a retry, replaces the first."""
        if not self.keeps_text:
            transaction = redaction.without_text(transaction)
        transaction = redaction.masked(transaction, masker := masking.current())
        record, journal = self._loggable(transaction.record, transaction.journal)
        transaction = replace(transaction, record=record, journal=journal)
        with self.db(Mode.APPEND, urgent=True) as db:
            self._writer.save(db, transaction, masker)

    def finish(self, record: Record, journal: Entries, reply: bytes | None = None) -> None:
        """Store what only the reply could tell: its status, usage and duration, what it taught, and itself."""
        reply = masking.current().reply(reply) if reply and self.keeps_text else None
        record, journal = self._loggable(record, journal)
        with self.db(Mode.APPEND, urgent=True) as db:
            self._writer.finish(db, record, journal, reply)

    def note(self, record: Record, journal: Entries) -> None:
        """Add to the journal of a request's conversation, unless that has been forgotten meanwhile."""
        with self.db(Mode.APPEND, urgent=True) as db:
            if db.execute("SELECT 1 FROM requests WHERE id = ?", (record.id,)).fetchone():
                add_to_journal(db, *self._loggable(record, journal))

    def claim(self, key: bytes, record: Record) -> bool:
        """True for only the first to ask, in any process. The journal then has a `Claim` under this key."""
        with self.db(Mode.APPEND, urgent=True) as db:
            return claim(db, key, record)

    def takes(self, entry: msgspec.Struct) -> bool:
        if not self.keeps_text and isinstance(entry, JournalEntry):
            return not any(cue.kind == BRIEF for cue in entry.cues)
        return self.keeps_text or not isinstance(entry, Splice | Summary)

    def _loggable(self, record: Record, journal: Entries) -> tuple[Record, Entries]:
        masker, taken = masking.current(), {key: entry for key, entry in journal.items() if self.takes(entry)}
        record = record if self.keeps_text else record.without_text()
        return redaction.masked_record(record, masker), redaction.masked_entries(taken, masker)

    def journal(self, keys: Sequence[bytes], kind: type[T], origin: Origin = _NO_ORIGIN) -> dict[bytes, T]:
        query = f"SELECT prefix, entry FROM journal WHERE prefix IN ({marks(len(keys)) or 'NULL'})"
        found = {}
        with self.db(urgent=True) as db:
            for key, entry in db.execute(query, keys).fetchall():
                # Its pages go with its request, which may expire a moment before it does.
                with suppress(StoreError):
                    found[key] = terms.whole(db, entry)
        return {key: msgspec.json.decode(origin.restored(entry), type=kind) for key, entry in found.items()}

    def policy(self, fingerprint: str) -> bytes | None:
        with self.db(urgent=True) as db:
            row = db.execute("SELECT policy FROM policies WHERE fingerprint = ?", (fingerprint,)).fetchone()
        return row[0] if row else None

    def records(self, *, after: int = 0, last: int = -1, conversation: str = "") -> list[tuple[int, Record]]:
        """In order of arrival, each with its sequence number."""
        condition, values = (
            "seq > ? AND substr(conversation, 1, ?) = ?",
            (after, len(conversation), conversation),
        )
        return self._newest(condition, values, _ALL if last < 0 else last)[::-1]

    def find(self, prefix: str) -> list[Record]:
        """The requests whose id starts with this."""
        return [record for _, record in self._newest("id >= ? AND id < ?", (prefix, f"{prefix}~"), 5)]

    def latest(self, name: str, caller: str | None = None) -> Record | None:
        """The request with this id, or the last of the conversation with this id."""
        named = "(id = ? OR (conversation = ? AND parent IS NULL))"
        condition = f"{named} AND caller = coalesce(?, caller) AND conversation <> ''"
        found = self._newest(condition, (name, name, caller), 1) if name.isalnum() and name.isascii() else []
        return found[0][1] if found else None

    def _newest(self, condition: str, values: Sequence[object], limit: int) -> list[tuple[int, Record]]:
        query = f"SELECT seq, record FROM requests WHERE {condition} ORDER BY seq DESC LIMIT ?"
        with self.db() as db:
            rows = db.execute(query, (*values, limit))
            return [(seq, msgspec.json.decode(record, type=Record)) for seq, record in rows]

    def rows(self, request_id: str) -> list[Row]:
        with self.db(Mode.SNAPSHOT) as db:
            blobs, manifest = _manifest(db, request_id)
            return [
                row for page in blobs.each(manifest.rows) for row in msgspec.json.decode(page, type=list[Row])
            ]

    def bodies(self, request_id: str, *, expanded: bool = False) -> tuple[bytes | None, bytes | None]:
        """The original, with its inner rounds if `expanded`, and the rewritten request, byte for byte."""
        with self.db(Mode.SNAPSHOT) as db:
            blobs, manifest = _manifest(db, request_id)
            layout = (expanded and manifest.expanded) or manifest.original
            original = blobs.get_body(layout) if layout else None
            return original, blobs.get_body(manifest.rewritten) if manifest.rewritten else original

    def reply(self, request_id: str) -> bytes | None:
        """The upstream's answer. A stream is given as the one JSON object that it adds up to."""
        with self.db() as db:
            reply = _manifest(db, request_id)[1].reply
        return decompressed(reply) if reply else None

    def terms(self, request_id: str) -> JournalEntry | None:
        """Those under which this request was folded. For one of format 1, those of its history's last try."""
        with self.db(Mode.SNAPSHOT) as db:
            manifest = _manifest(db, request_id)[1]
            if manifest.terms:
                return msgspec.json.decode(terms.whole(db, manifest.terms), type=JournalEntry)
        key = manifest.journal_key
        return self.journal([key], JournalEntry).get(key) if key else None

    def policy_of(self, request_id: str) -> bytes | None:
        """The policy that applied to this request, as JSON."""
        with self.db() as db:
            fingerprint = _manifest(db, request_id)[1].policy
        if fingerprint is None and (entry := self.terms(request_id)):
            fingerprint = entry.spans[-1].policy
        return self.policy(fingerprint) if fingerprint else None

    def forks(self, conversation: str) -> list[Record]:
        """The first request of each conversation that left this one, oldest first."""
        return [record for _, record in self._newest("forked_from = ?", (conversation,), _ALL)][::-1]

    def recall(self, handle: str, caller: str | None = None) -> list[Archived]:
        """The distinct messages whose handle starts with these hex digits."""
        with self.db() as db:
            return archive.recall(db, handle, caller)

    def search(self, text: str, limit: int, caller: str | None = None) -> list[Archived]:
        """Messages with all these words, best first; failing that, with this text inside a word."""
        with self.db() as db:
            return archive.search(db, text, limit, caller)

    def size(self) -> int:
        with self.db() as db:
            return db.used_bytes()

    def expire(
        self, *, before: float, max_bytes: int, is_cancelled: Callable[[], bool] = lambda: False
    ) -> int:
        """Remove the records older than `before`, then the oldest until the rest fit. Returns how many."""
        sweep = Sweep(self.db, self._audit, is_cancelled)
        sweep.expire(before, max_bytes)
        return sweep.removed

    @contextmanager
    def scope(self, caller: str, name: str, *, writing: bool = False) -> Iterator[Scope]:
        with self.db(Mode.EXCLUSIVE if writing else Mode.SNAPSHOT, urgent=True) as db:
            yield Scope(db, self._audit, caller, name)

    def scopes(self) -> list[tuple[str, str]]:
        """Each as its caller and its name."""
        with self.db() as db:
            return list(db.execute("SELECT DISTINCT caller, scope FROM memories ORDER BY caller, scope"))

    def forget_conversation(self, conversation: str) -> int:
        """Its forks stay, and become the owners of the messages that they share with it."""
        for fork in self.forks(conversation):
            handles = [row.handle for row in self.rows(fork.id)]
            with self.db(Mode.EXCLUSIVE) as db:
                archive.hand_over(db, handles, conversation, fork.conversation)
        removed = self._forget("conversation = ?", (conversation,))
        self._scrub()
        return removed

    def forget_scope(self, caller: str, name: str) -> int:
        """The requests that drew on it and their policies go too, since they quote it."""
        with self.db(Mode.EXCLUSIVE) as db:
            scope = Scope(db, self._audit, caller, name)
            removed = scope.delete([memory.id for memory in scope.entries()])
            query = "DELETE FROM policies WHERE owner = ? RETURNING fingerprint"
            policies = db.execute(query, (f"{caller} {name}",)).fetchall()
            self._audit.removed(db, "policy", [fingerprint for (fingerprint,) in policies])
        if removed := removed + self._forget("caller = ? AND scope = ?", (caller, name)):
            self._scrub()
        return removed

    def _forget(self, condition: str, values: Sequence[object]) -> int:
        """Remove these requests, and the journal of each conversation that they were part of."""
        chosen = f"FROM requests WHERE {condition}"
        with self.db(Mode.EXCLUSIVE) as db:
            db.execute(f"DELETE FROM journal WHERE conversation IN (SELECT conversation {chosen})", values)
            ids = [name for (name,) in db.execute(f"SELECT id {chosen}", values)]
        sweep = Sweep(self.db, self._audit)
        if ids:
            sweep.forget(ids)
        return sweep.removed

    def _scrub(self) -> None:
        with self.db() as db:
            db.scrub()

    def is_audited(self) -> bool:
        with self.db() as db:
            return checkpoint_in(db) is not None


def _postgres(url: str, lock_timeout: float) -> Backend:
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError("a store's URL starts with postgresql://; for SQLite, name a data folder instead")
    try:
        from graticule.store.backends.postgres import PostgreSQL
    except ImportError:
        raise StoreError("PostgreSQL needs psycopg, which the `postgres` extra installs") from None
    return PostgreSQL(url, lock_timeout)


def _manifest(db: Connection, request_id: str) -> tuple[Blobs, Manifest]:
    row = db.execute("SELECT caller, manifest FROM requests WHERE id = ?", (request_id,)).fetchone()
    if row is None:
        raise StoreError(f"request {request_id} is no longer in the log")
    return Blobs(db, row[0]), manifests.decode(row[1])
